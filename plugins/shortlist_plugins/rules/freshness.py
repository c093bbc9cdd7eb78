"""A boost for new items."""

import numpy as np
from pydantic import Field

from shortlist_engine.api import Candidates, Catalogue, InvalidInput, Query, Rule, Ruling, Settings
from shortlist_plugins.shared.likeness import column_of
from shortlist_plugins.shared.per_catalogue import per_catalogue
from shortlist_plugins.shared.reordering import boosted


class FreshnessParams(Settings):
    weight: float = Field(0.5, ge=-1000, le=1000)
    """What a brand-new item gains, in standard deviations of the scores."""
    half_life_days: float = Field(7.0, ge=1e-3)
    """The boost halves with each so many days of age."""
    attribute: str | None = None
    """A date to measure age by, back from the catalogue's latest. By default, the item's first event."""


class Freshness(Rule[FreshnessParams, FreshnessParams]):
    """Boosts new items by weight · 2^(−age / half-life). An item of unknown age gains nothing."""

    name = "freshness"

    def apply(self, query: Query, candidates: Candidates, params: FreshnessParams) -> Ruling:
        catalogue = candidates.catalogue
        ages = catalogue.ages if params.attribute is None else _ages_by(catalogue, params.attribute)
        newness = np.exp2(ages[candidates.items] / (-86_400 * params.half_life_days))
        return boosted(candidates, params.weight * np.fmax(newness, 0))


@per_catalogue
def _ages_by(catalogue: Catalogue, attribute: str) -> np.ndarray:
    column = column_of(catalogue, attribute)
    if column.kind != "date":
        raise InvalidInput(f"attribute must name a date, and {attribute!r} is a {column.kind}")
    return np.fmax.reduce(column.values) - column.values
