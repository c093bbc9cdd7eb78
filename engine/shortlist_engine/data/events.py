"""Events as arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # An import checks its data's health, and should not wait for numba.
    from shortlist_engine.kernels.arrays import Floats, Rows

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
