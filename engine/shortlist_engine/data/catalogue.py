"""The items, and which of them a request may be given."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.data.attributes import Attributes
from shortlist_engine.data.filters import matching
from shortlist_engine.data.strings import Strings
from shortlist_engine.kernels.appending import Appendable
from shortlist_engine.kernels.arrays import NO_ROWS, Floats, Mask, Rows, kernel

if TYPE_CHECKING:
    from shortlist_engine.data.query import Query


class Catalogue:
    """Every item, by row. It never changes: a write makes a new catalogue, with new items at the end."""

    def __init__(
        self, ids: Strings, attributes: Attributes, popularity: Floats, ages: NDArray[np.float64]
    ) -> None:
        self.ids = ids
        self.attributes = attributes
        self.popularity = popularity  # (items,) how many users liked it, as of training
        # (items,) seconds from its first event to the data's newest: 0 with no event yet, NaN with no time
        self.ages = ages
        self._selections: Callable[[str], Mask] | None = None
        self._room: tuple[Appendable, ...] = Appendable(popularity), Appendable(ages)

    def __len__(self) -> int:
        return len(self.popularity)

    def with_attributes(self, ids: Strings, attributes: Attributes) -> Catalogue:
        """A later catalogue. Its new items have had no events."""
        room, added = self._room, np.zeros(len(ids) - len(self))
        room = tuple(each.plus(added) for each in room) if len(added) else room
        later = Catalogue(ids, attributes, room[0].array, room[1].array)
        later._room = room
        return later

    def select(self, condition: Mapping[str, object]) -> Mask:
        """The items that pass a filter. The mask is cached, so do not change it."""
        if self._selections is None:
            attributes = self.attributes
            self._selections = lru_cache(64)(lambda text: matching(attributes, json.loads(text)))
        return self._selections(json.dumps(condition, default=str))


@dataclass(frozen=True)
class CatalogueUpdate:
    """A change to the catalogue after training."""

    catalogue: Catalogue  # as it now stands
    items: Rows  # the rows that are new, or whose attributes or first users changed
    first_users: Mapping[int, list[Query]]  # for an item newer than the training: who took it first
    changed: frozenset[str] | None = None  # the attributes that differ; None if there are new rows

    def affects(self, attributes: Iterable[str]) -> bool:
        """False if what is worked out from only these attributes still holds, as after a change of stock."""
        return self.changed is None or not self.changed.isdisjoint(attributes)


class Eligible:
    """The items that a request may be given."""

    def __init__(self, mask: Mask, wider: Eligible | None = None, count: int | None = None) -> None:
        self.mask = mask  # (items,)
        self.count = int(np.count_nonzero(mask)) if count is None else count
        self._wider = wider  # the same for many requests, before any left items out of it
        self._narrowed: tuple[Mask, Eligible] | None = None

    @cached_property
    def rows(self) -> Rows:
        """The eligible rows, ascending. Cheap when they are few, since a filter's rows are kept."""
        if self._wider is None:
            return np.flatnonzero(self.mask).astype(np.int32)
        return self._wider.rows[self.mask[self._wider.rows]]

    def without(self, items: Rows = NO_ROWS) -> Eligible:
        """Leave out `items`."""
        mask, removed = _without(self.mask, items) if len(items) else (self.mask, 0)
        return Eligible(mask, self._wider or self, self.count - removed) if removed else self

    def among(self, mask: Mask) -> Eligible:
        """Only those in a mask that many requests share."""
        if self._wider is not None:
            return Eligible(self.mask & mask, self._wider.among(mask))
        known = self._narrowed
        if known is None or known[0] is not mask:
            known = self._narrowed = mask, Eligible(self.mask & mask)
        return known[1]


@kernel
def _without(mask: Mask, items: Rows) -> tuple[Mask, int]:
    """A copy without the items, and how many that took out. If none, the copy is not filled in."""
    left, removed = np.empty_like(mask), 0
    for item in items:
        if not 0 <= item < len(mask):
            raise IndexError("an item is not in the catalogue")
        if mask[item] and not removed:
            for row in range(len(mask)):
                left[row] = mask[row]
        if mask[item]:
            removed += left[item]
            left[item] = False
    return left, removed
