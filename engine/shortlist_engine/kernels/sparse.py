"""Kernels on some rows of a CSR matrix. Rows past its end are empty, and a row may hold a column twice.

They cost what those rows hold, whatever the matrix's width. `sums` and `places` are zeros from `scratch`, at
least one for each column, and are left so.
"""

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.kernels.arrays import Floats, Mask, Rows, kernel, top_k
from shortlist_engine.kernels.lanes import inlined, prefetch_span

_AHEAD = 4  # rows


@inlined
def _prefetch_row(indptr: Rows, indices: Rows, data: Floats, rows: Rows, at: int) -> None:
    """For a kernel that reads `rows` in turn, and is at `rows[at]`. It would otherwise wait for each."""
    for ahead in range(at + _AHEAD if at else 0, min(at + _AHEAD + 1, len(rows))):
        row = rows[ahead]
        if row < len(indptr) - 1:
            prefetch_span(indices, indptr[row], indptr[row + 1])
            prefetch_span(data, indptr[row], indptr[row + 1])


@kernel
def count_entries(indptr: Rows, rows: Rows) -> tuple[int, int]:
    """How many entries the rows have in all, and the longest."""
    count, longest = 0, 0
    for row in rows:
        if row < len(indptr) - 1:
            length = indptr[row + 1] - indptr[row]
            count, longest = count + length, max(longest, length)
    return count, longest


@kernel
def mark(places: Rows, columns: Rows, step: int) -> None:
    """With `step` 1, write each column's place, from 1. With 0, take the marks away."""
    for place, column in enumerate(columns):
        if np.uint32(column) < len(places):
            places[np.uint32(column)] = step * (place + 1)


@inlined
def marked(
    indptr: Rows, indices: Rows, data: Floats, rows: Rows, at: int, places: Rows, hits: NDArray[np.uint32]
) -> int:
    """Write to `hits` those entries of `rows[at]` whose columns are marked, and count them.

    `hits` must be longer than their number.
    """
    _prefetch_row(indptr, indices, data, rows, at)
    found, row = 0, rows[at]
    if row < len(indptr) - 1:
        for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            hits[np.uint32(found)] = entry
            found += places[np.uint32(indices[entry])] != 0
    return found


@kernel
def top_of_sum(
    indptr: Rows,
    indices: Rows,
    data: Floats,
    rows: Rows,
    weights: Floats,
    sums: Floats,
    allowed: Mask,
    k: int,
) -> tuple[Rows, Floats]:
    """The k allowed columns that are highest, and above 0, in Σ weights[i] · matrix[rows[i]]."""
    touched, count = np.empty(count_entries(indptr, rows)[0] + 1, np.int32), 0
    for i, row in enumerate(rows):
        _prefetch_row(indptr, indices, data, rows, i)
        if row < len(indptr) - 1:
            weight = weights[i]
            for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                column = np.uint32(indices[entry])
                before = sums[column]
                sums[column] = before + weight * data[entry]
                touched[np.uint32(count)] = column
                count += before == 0
    values = np.empty(count, np.float32)
    for i in range(count):
        column = np.uint32(touched[i])
        # A live generator may have heard of newer items than the request has.
        values[i], sums[column] = sums[column] if column < len(allowed) else 0, 0
    return top_k(touched[:count], values, allowed, k, 0.0)


@kernel
def sum_at(
    indptr: Rows, indices: Rows, data: Floats, rows: Rows, weights: Floats, places: Rows, columns: Rows
) -> Floats:
    """Those columns of Σ weights[i] · matrix[rows[i]]."""
    hits = np.empty(count_entries(indptr, rows)[1] + 1, np.uint32)
    sums, found = np.zeros(len(columns) + 1, np.float32), np.zeros(len(columns), np.float32)
    mark(places, columns, 1)
    for i in range(len(rows)):
        weight = weights[i]
        for hit in range(marked(indptr, indices, data, rows, i, places, hits)):
            sums[np.uint32(places[np.uint32(indices[hits[hit]])])] += weight * data[hits[hit]]
    for i, column in enumerate(columns):
        if np.uint32(column) < len(places):
            found[i] = sums[np.uint32(places[np.uint32(column)])]
    mark(places, columns, 0)
    return found


@kernel
def block(indptr: Rows, indices: Rows, data: Floats, rows: Rows, places: Rows, columns: Rows) -> Floats:
    """The dense block (rows, columns). The columns must be distinct."""
    hits = np.empty(count_entries(indptr, rows)[1] + 1, np.uint32)
    found = np.zeros((len(rows), len(columns)), np.float32)
    mark(places, columns, 1)
    for i in range(len(rows)):
        for hit in range(marked(indptr, indices, data, rows, i, places, hits)):
            found[i, places[indices[hits[hit]]] - 1] += data[hits[hit]]
    mark(places, columns, 0)
    return found
