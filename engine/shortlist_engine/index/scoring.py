"""The kernels that search, score what they found exactly, and pick the best."""

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.index.stored import Stored, dots
from shortlist_engine.index.walk import Scan, walk
from shortlist_engine.kernels.arrays import Floats, Mask, Rows, kernel, top_k


@kernel
def top(
    stored: Stored,
    scan: Scan | None,
    query: Floats,
    items: Rows,
    values: Floats,
    k: int,
    allowed: Mask,
) -> tuple[Rows, Floats]:
    """The best k among `items` and those that the scan finds. `values` are the items' scores, or empty."""
    if len(values) < len(items):
        values = dots(stored, items, query, allowed, -np.inf)
    if scan is not None:
        found = walk(scan, query, allowed, stored, 0, len(stored[0]))[0]
        items = np.concatenate((found, items))
        values = np.concatenate((dots(stored, found, query, allowed, -np.inf), values))
    return top_k(items, values, allowed, k, -np.inf)


@kernel
def tops(
    stored: Stored,
    scan: Scan | None,
    queries: Floats,
    shared: Rows,
    shared_values: Floats,
    k: int,
    allowed: Mask,
    bounds: NDArray[np.int64],
    barred: Rows,
) -> tuple[Rows, Floats, Rows]:
    """`top` of each query without its barred items, and how many items each found."""
    best, scores = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)
    counts = np.empty(len(queries), np.int32)
    for i in range(len(queries)):
        query, own = queries[i], barred[bounds[i] : bounds[i + 1]]
        before = allowed[own]
        allowed[own] = False
        items, values = top(stored, scan, query, shared, shared_values[i], k, allowed)
        allowed[own], counts[i] = before, len(items)
        for j in range(len(items)):
            best[i, j], scores[i, j] = items[j], values[j]
    return best, scores, counts
