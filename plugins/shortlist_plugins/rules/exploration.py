"""Slots for items that the models would not have picked."""

from random import Random
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from shortlist_engine.api import Candidates, Catalogue, Query, Rows, Rule, Ruling, Settings
from shortlist_plugins.shared.likeness import comparable_columns, likeness
from shortlist_plugins.shared.per_catalogue import per_catalogue
from shortlist_plugins.shared.reordering import placed, unchanged

_DRAWS = 8  # for each slot, since some will not be eligible
_COMPARED = 20  # of the latest liked items


class ExplorationParams(Settings):
    slots: list[Annotated[int, Field(ge=1, le=10_000)]] = Field([5], max_length=100)
    """The places to fill, counting from 1."""
    pick: Literal["new", "different", "random"] = "new"
    """One of the newest items, one whose attributes are unlike the history's, or any."""
    newest: int = Field(50, ge=1, le=1_000_000)
    """How many items count as new. Where events have no times, the least taken do."""


class Exploration(Rule[ExplorationParams, ExplorationParams]):
    """Fills fixed places with items drawn by the query's seed. A request's `seed` draws others."""

    name = "exploration"

    def propose(self, query: Query, catalogue: Catalogue, params: ExplorationParams) -> Rows:
        among = _newest(catalogue, params.newest) if params.pick == "new" else range(len(catalogue))
        draws = Random(query.seed).choices(among, k=_DRAWS * len(params.slots))
        return np.array(list(dict.fromkeys(draws)), np.int32)

    def apply(self, query: Query, candidates: Candidates, params: ExplorationParams) -> Ruling:
        order, catalogue = unchanged(candidates).order, candidates.catalogue
        places = sorted({slot - 1 for slot in params.slots if slot <= len(order)})
        if not places:
            return Ruling(order)
        # What is already above the first slot needs no help, and a pin or a burial is not ours to undo.
        free = order[places[0] :]
        if candidates.fixed is not None:
            free = free[~candidates.fixed[free]]
        position_of = dict(zip(candidates.items[free].tolist(), free.tolist(), strict=True))
        drawn = [item for item in self.propose(query, catalogue, params).tolist() if item in position_of]
        if len(drawn) < len(places):  # A filter has kept the draws out.
            others = Random(query.seed).sample(list(position_of), min(_DRAWS * len(places), len(free)))
            if params.pick == "new":
                others.sort(key=lambda item: np.nan_to_num(catalogue.ages[item], nan=np.inf))
            drawn = list(dict.fromkeys(drawn + others))
        if params.pick == "different":
            drawn = _least_alike_first(drawn, query, catalogue)
        chosen = dict(zip(map(position_of.__getitem__, drawn), places, strict=False))
        return Ruling(placed(order, chosen))


@per_catalogue
def _newest(catalogue: Catalogue, count: int) -> list[int]:
    """Of those on offer: by age, then the least taken, then the latest added."""
    items = np.flatnonzero(catalogue.select({"hidden": False}))[::-1]
    ages = np.nan_to_num(catalogue.ages[items], nan=np.inf)
    if len(items) > count:
        young = ages <= np.partition(ages, count)[count]
        items, ages = items[young], ages[young]
    return items[np.lexsort((catalogue.popularity[items], ages))[:count]].tolist() or [0]


def _least_alike_first(items: list[int], query: Query, catalogue: Catalogue) -> list[int]:
    both = np.array([*items, *query.items[-_COMPARED:]], np.int32)
    alike = likeness(comparable_columns(catalogue, None), both)[: len(items), len(items) :]
    return both[alike.sum(axis=1).argsort(kind="stable")].tolist()
