"""Ranking by expected value."""

import numpy as np
from pydantic import Field

from shortlist_engine.api import (
    Action,
    Candidates,
    Floats,
    InvalidInput,
    Query,
    Rows,
    Rule,
    Ruling,
    Settings,
    SparseScores,
)
from shortlist_plugins.shared.likeness import column_of
from shortlist_plugins.shared.reordering import scores_by_position, unchanged

_OUTLIER = 10  # no value counts for more than so many times the candidates' 95th percentile
_FLAT = 5  # with no probabilities, the chance at a place from 0 goes as 1 / (_FLAT + place)


class ObjectiveParams(Settings):
    attribute: str = "price"
    """The number that taking an item is worth, such as its price or its margin."""
    weight: float = Field(1.0, ge=0, le=1)
    """0 ranks by relevance alone, and 1 by expected value."""
    quantity: bool = True
    """Whether the attribute is for one unit, and is multiplied by how many this user usually buys."""


class Objective(Rule[ObjectiveParams, ObjectiveParams]):
    """Ranks by expected value: the chance that an item is taken, times its price or any other number.

    The order is by chance · value^weight. An item with no value counts as a typical one, and those worth
    nothing or less come last.
    """

    name = "objective"
    leads = True  # so that it does not undo the spacing that other rules make

    def apply(self, query: Query, candidates: Candidates, params: ObjectiveParams) -> Ruling:
        column = column_of(candidates.catalogue, params.attribute)
        if column.kind != "number":
            raise InvalidInput(f"attribute must name a number, and {params.attribute!r} is a {column.kind}")
        values = column.values[candidates.items]
        known = values[values > 0]
        if not params.weight or not len(known):
            return unchanged(candidates)
        highest = _OUTLIER * np.quantile(known, 0.95, method="lower")
        values = np.nan_to_num(values, nan=np.median(known)).clip(0, highest)
        if params.quantity:
            values *= _usual_quantities(query, candidates.items)

        scores = scores_by_position(candidates)
        chances = candidates.probability(scores)
        if chances is None:
            chances = np.reciprocal(np.arange(_FLAT, _FLAT + len(scores), dtype=np.float32))
        order = np.argsort(-chances * values**params.weight, kind="stable")
        # Each item takes the score of its new place, so scores keep their scale for the rules that follow.
        return Ruling(order, scores[order.argsort()] - candidates.scores)


def _usual_quantities(query: Query, items: Rows) -> Floats:
    """(items,) the user's mean quantity of each; of one that they never bought, their lower quartile."""
    events = query.events
    # Where nothing is typed as a purchase, as in a file of order lines, any value is taken for a quantity.
    typed = query.log is not None and query.log.meaning.has_purchases
    bought = (events.values > 0) & ((query.actions == Action.PURCHASE) | (not typed))
    rows, quantities = events.items[bought], events.values[bought]
    if not len(rows):
        return np.ones(len(items), np.float32)
    low, high = np.quantile(quantities, [0.25, 0.95], method="lower")
    totals = SparseScores.of(rows, np.minimum(quantities, _OUTLIER * high)).at(items)
    times = SparseScores.of(rows, np.ones(len(rows))).at(items)
    return np.divide(totals, times, out=np.full(len(items), low, np.float32), where=times > 0)
