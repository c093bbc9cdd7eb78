"""How events are read: what their types, ratings and values mean. See docs/events.md."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.data.event_types import EventType, event_type

if TYPE_CHECKING:
    from shortlist_engine.kernels.arrays import Rows


class TypeTable(NamedTuple):
    """What some event types mean. All arrays are (types,)."""

    actions: Rows  # an `Action`
    undoes: Rows  # the `Action` that it takes back, or -1
    weights: NDArray[np.float64]
    usual_values: NDArray[np.float64]  # NaN where the type's events give no amounts


@dataclass(frozen=True)
class Meaning:
    """What the config and `inference` have settled. The defaults are for snapshots that lack a field."""

    weights: dict[str, float]  # by type, as the config has them
    usual_weight: float  # an event of this weight has strength 1
    usual_values: dict[str, float]  # for the types whose events give amounts
    dislike_below: float
    top_rating: float
    mean_ratings: bool
    bottom_rating: float = -1e30
    zero_is_unrated: bool = False
    negative_is_unrated: bool = False
    ratings_are_amounts: bool = False
    synonyms: dict[str, str] = field(default_factory=dict)  # the config's types → the vocabulary's
    has_purchases: bool = False
    has_catalogue: bool = False  # if so, an item that only events name is hidden

    def of(self, name: str) -> EventType:
        """What an event type is taken for."""
        return event_type(name, self.weights, self.synonyms)

    def table(self, types: Sequence[str]) -> TypeTable:
        """`of` for each of `types`, as arrays. They are cached, so do not change them."""
        key = tuple(types)
        if (table := self._tables.get(key)) is None:
            if len(self._tables) >= 64:
                self._tables.clear()
            found = [self.of(name) for name in key]
            table = self._tables[key] = TypeTable(
                np.array([each.action for each in found], np.int32),
                np.array([each.undoes or -1 for each in found], np.int32),
                np.array([each.weight for each in found], np.float64),
                np.array([self.usual_values.get(name, np.nan) for name in key], np.float64),
            )
        return table

    @cached_property
    def _tables(self) -> dict[tuple[str, ...], TypeTable]:
        return {}
