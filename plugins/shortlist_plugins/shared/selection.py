"""The k highest of many values, unsorted. Neighbours need no order, and sorting would take most of a fit."""

import numpy as np

from shortlist_engine.api import Floats, Rows, kernel, top_k

_BINS = 256
_SHIFT = 18  # A positive float's bits sort as it does, and those above this make 32 bins for each doubling.


@kernel
def strongest(rows: Rows, values: Floats, k: int) -> tuple[Rows, Floats]:
    """The k rows with the highest values above 0, ties to the lower row. It overwrites both arrays."""
    bits, top = values.view(np.int32), 0
    for i in range(len(bits)):
        top = max(top, bits[i])
    # The least value of the bin in which the k-th falls, and of the bin before it.
    low, high = 1, 1
    if len(bits) > k:
        counts, first = np.zeros(_BINS + 1, np.int32), top >> _SHIFT
        for i in range(len(bits)):
            counts[np.uint32(min(first - (bits[i] >> _SHIFT), _BINS))] += 1
        cut, above = 0, 0
        while above + counts[cut] <= k:
            cut, above = cut + 1, above + counts[cut]
        high = max((first - cut + 1) << _SHIFT, 1)
        low = max((first - cut) << _SHIFT, 1) if cut < _BINS else 1

    near = 0
    for i in range(len(bits)):
        value = bits[i]
        rows[np.uint32(near)], bits[np.uint32(near)] = rows[i], value
        near += value >= low
    best, weights = np.empty(min(k, near) + 1, np.int32), np.empty(min(k, near) + 1, np.float32)
    sure, unsure = 0, 0
    for i in range(near):
        row, value, clear = rows[i], values[i], bits[i] >= high
        best[sure], weights[sure], rows[unsure], values[unsure] = row, value, row, value
        sure, unsure = sure + clear, unsure + (not clear)
    rows, values = top_k(rows[:unsure], values[:unsure], np.empty(0, np.bool_), k - sure, 0.0)
    for i in range(len(rows)):
        best[sure + i], weights[sure + i] = rows[i], values[i]
    return best[: sure + len(rows)], weights[: sure + len(rows)]
