"""The kernels that score stored vectors exactly and pick the best."""

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.index.cells import Scan, walk
from shortlist_engine.kernels.arrays import Floats, Mask, Rows, kernel, top_k
from shortlist_engine.kernels.prefetch import prefetch_vector

Stored = tuple[Floats, Floats, Rows]  # the built vectors, the added ones, and each item's slot


@kernel
def dots(
    built: Floats, added: Floats, slots: Rows, items: Rows, query: Floats, allowed: Mask, missing: float
) -> Floats:
    """query · each item's vector; `missing` if it has none or is not allowed. An empty mask allows all."""
    values = np.empty(len(items), np.float32)
    for i in range(len(items)):
        prefetch_vector(built, items, i)
        item = items[i]
        slot = slots[item] if item < len(slots) else -1
        if slot < 0 or (len(allowed) and not (item < len(allowed) and allowed[item])):
            values[i] = missing
            continue
        total = np.float32(0)
        if slot < len(built):
            for j in range(len(query)):
                total += built[slot, j] * query[j]
        else:
            for j in range(len(query)):
                total += added[slot - len(built), j] * query[j]
        values[i] = total
    return values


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
        values = dots(*stored, items, query, allowed, -np.inf)
    if scan is not None:
        cells, depth = scan
        found = walk(cells, query, depth, allowed, stored[2], 0, len(stored[0]))[0]
        items = np.concatenate((found, items))
        values = np.concatenate((dots(*stored, found, query, allowed, -np.inf), values))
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


@kernel
def take(built: Floats, added: Floats, slots: Rows, items: Rows) -> Floats:
    taken = np.empty((len(items), built.shape[1]), np.float32)
    for i in range(len(items)):
        prefetch_vector(built, items, i)
        slot = slots[items[i]] if items[i] < len(slots) else -1
        if 0 <= slot < len(built):
            for j in range(built.shape[1]):
                taken[i, j] = built[slot, j]
        else:
            for j in range(built.shape[1]):
                taken[i, j] = added[slot - len(built), j] if slot >= 0 else 0
    return taken
