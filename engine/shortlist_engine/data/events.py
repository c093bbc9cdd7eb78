"""Events as arrays."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.data import mapped

if TYPE_CHECKING:  # An import checks its data's health, and should not wait for numba.
    from shortlist_engine.kernels.arrays import Floats, Mask, Rows

Times = NDArray[np.float64]  # seconds since 1970, or NaN
Selection = slice | NDArray[np.bool_] | NDArray[np.integer]


class Events(NamedTuple):
    """Events, by user and then oldest first. All arrays are (events,)."""

    users: Rows
    items: Rows
    types: Rows  # rows of `Dataset.types`
    ratings: Floats  # or NaN
    values: Floats  # or NaN
    times: Times
    groups: Rows  # a basket or session, numbered from 0; or -1

    def select(self, which: Selection) -> Events:
        """The events at a slice, mask or list of positions."""
        return Events._make([array[which] for array in self])

    def shards(self) -> Iterator[tuple[slice, Events]]:
        """The places and the events of a run of users at a time: about two million events, or all."""
        cuts = self.users.searchsorted(self.users[mapped.SHARD :: mapped.SHARD])
        for first, end in pairwise([0, *sorted({*cuts[cuts > 0].tolist(), len(self.users)})]):
            yield slice(first, end), self.select(slice(first, end))
            mapped.release()

    def kept(self, which: Mask) -> Events:
        """Like `select`, but a shard at a time, and into scratch files."""
        if which.all():
            return self
        return Events._make(mapped.joined(shard.select(which[at]) for at, shard in self.shards()))
