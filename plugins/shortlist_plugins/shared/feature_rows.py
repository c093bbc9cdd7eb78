"""Each item's sparse features, as fitted or as written since, and the kernels that read them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import (
    NO_ROWS,
    Appendable,
    Floats,
    Mask,
    Rows,
    empty_slots,
    find_slot,
    kernel,
    lanes,
)

Sparse = tuple[Rows, Rows, Floats]  # a CSR matrix: bounds, columns and values
# The fitted rows and the added ones; each item's place among the added, or -1; and a hash table of the
# latest writes, which overrule those places: its items, and their places.
Stack = tuple[Sparse, Sparse, Rows, Rows, Rows]


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """A write makes a new one, at the cost of the rows written."""

    fitted: sp.csr_array
    items: Appendable[np.int32]  # of the added rows. An item may come again, and its last row counts.
    bounds: Appendable[np.int32]
    columns: Appendable[np.int32]
    values: Appendable[np.float32]
    places: Rows
    settled: int  # how many of the added rows `places` covers

    @classmethod
    def of(cls, fitted: sp.csr_array, items: Rows = NO_ROWS, rows: sp.csr_array | None = None) -> Self:
        """With `rows` in place of those of `items`, which are distinct."""
        places = np.full(items.max(initial=-1) + 1, -1, np.int32)
        places[items] = np.arange(len(items))
        bounds, columns, values = arrays(fitted[:0] if rows is None else rows)
        added = Appendable(items), Appendable(bounds), Appendable(columns), Appendable(values)
        return cls(fitted, *added, places, len(items))

    @cached_property
    def stack(self) -> Stack:
        added = self.bounds.array, self.columns.array, self.values.array
        return arrays(self.fitted), added, self.places, *_latest(self.items.array, self.settled)

    def take(self, items: Rows) -> sp.csr_array:
        """(items, features)"""
        return sp.csr_array(entries(self.stack, items)[::-1], (len(items), self.fitted.shape[1]))

    def plus(self, items: Rows, rows: sp.csr_array) -> Self:
        bounds, columns, values = arrays(rows)
        return type(self)(
            self.fitted,
            self.items.plus(items),
            self.bounds.plus(bounds[1:] + self.bounds.array[-1]),
            self.columns.plus(columns),
            self.values.plus(values),
            self.places,
            self.settled,
        )


def arrays(matrix: sp.csr_array) -> Sparse:
    return (
        np.asarray(matrix.indptr, np.int32),
        np.asarray(matrix.indices, np.int32),
        np.asarray(matrix.data, np.float32),
    )


@kernel
def _latest(items: Rows, first: int) -> tuple[Rows, Rows]:
    written = empty_slots(len(items) - first)
    places = np.empty(len(written), np.int32)
    for place in range(first, len(items)):
        at = find_slot(written, items[place])
        written[at], places[at] = items[place], place
    return written, places


@kernel
def _spans(stack: Stack, items: Rows) -> tuple[Rows, Rows]:
    """Where each item's entries begin and end, among the fitted followed by the added.

    Finding them all before reading any lets the processor wait for many cache misses at once.
    """
    (bounds, columns, values), (new_bounds, _, _), places, written, written_places = stack
    starts, ends, last = np.empty(len(items), np.int32), np.empty(len(items), np.int32), len(bounds) - 1
    for i in range(len(items)):
        item, place = items[i], -1
        if len(new_bounds) > 1:
            at = find_slot(written, item)
            place = written_places[at] if written[at] >= 0 else places[item] if item < len(places) else -1
        if place >= 0:
            starts[i], ends[i] = len(values) + new_bounds[place], len(values) + new_bounds[place + 1]
        else:
            starts[i], ends[i] = bounds[min(item, last)], bounds[min(item + 1, last)]
            lanes.prefetch(columns, starts[i])
            lanes.prefetch(values, starts[i])
    return starts, ends


@lanes.inlined
def _entry(stack: Stack, at: int) -> tuple[np.uint32, np.float32]:
    (_, columns, values), (_, new_columns, new_values) = stack[0], stack[1]
    if at < len(values):
        return np.uint32(columns[np.uint32(at)]), values[np.uint32(at)]
    return np.uint32(new_columns[at - len(values)]), new_values[at - len(values)]


@kernel
def entries(stack: Stack, items: Rows) -> Sparse:
    """The items' rows; empty for one that is not known."""
    starts, ends = _spans(stack, items)
    bounds = np.zeros(len(items) + 1, np.int32)
    for i in range(len(items)):
        bounds[i + 1] = bounds[i] + ends[i] - starts[i]
    columns, values = np.empty(bounds[-1], np.int32), np.empty(bounds[-1], np.float32)
    for i in range(len(items)):
        for to in range(bounds[i], bounds[i + 1]):
            columns[to], values[to] = _entry(stack, starts[i] + to - bounds[i])
    return bounds, columns, values


@kernel
def profile(stack: Stack, items: Rows, shares: Floats, mean: bool, width: int) -> tuple[Floats, Rows]:
    """Σ share · the item's row, divided by Σ share if `mean`; and the columns that it touches."""
    starts, ends = _spans(stack, items)
    total, most = np.float32(0), 1
    for i in range(len(items)):
        total, most = total + shares[i], most + ends[i] - starts[i]
    scale = np.float32(1) / total if mean and total else np.float32(1)
    sums, seen, touched, count = (
        np.zeros(width, np.float32),
        np.zeros(width, np.bool_),
        np.empty(most, np.int32),
        0,
    )
    for i in range(len(items)):
        for at in range(starts[i], ends[i]):
            column, value = _entry(stack, at)
            touched[count] = column
            count += not seen[column]
            sums[column] += scale * shares[i] * value
            seen[column] = True
    return sums, touched[:count]


@kernel
def dots(stack: Stack, items: Rows, vector: Floats) -> Floats:
    """Each item's row · vector."""
    starts, ends = _spans(stack, items)
    found = np.empty(len(items), np.float32)
    for i in range(len(items)):
        total = np.float32(0)
        for at in range(starts[i], ends[i]):
            column, value = _entry(stack, at)
            total += vector[column] * value
        found[i] = total
    return found


@kernel
def products(stack: Stack, items: Rows, others: Rows, width: int) -> Floats:
    """(items, others) the products of their rows."""
    bounds, columns, values = entries(stack, items)
    found, spread = np.empty((len(items), len(others)), np.float32), np.zeros(width, np.float32)
    for i in range(len(items)):
        for at in range(bounds[i], bounds[i + 1]):
            spread[columns[at]] = values[at]
        for j, product in enumerate(dots(stack, others, spread)):
            found[i, j] = product
        for at in range(bounds[i], bounds[i + 1]):
            spread[columns[at]] = 0
    return found


@kernel
def differing(stack: Stack, items: Rows, rows: Sparse) -> Mask:
    """(items,) those whose row is other than the one given, beyond rounding. Columns must be sorted."""
    (bounds, columns, values), (new_bounds, new_columns, new_values) = entries(stack, items), rows
    differs = np.empty(len(items), np.bool_)
    for i in range(len(items)):
        differs[i] = bounds[i + 1] - bounds[i] != new_bounds[i + 1] - new_bounds[i]
        for at in range(bounds[i], bounds[i] if differs[i] else bounds[i + 1]):
            new = new_bounds[i] + at - bounds[i]
            differs[i] |= columns[at] != new_columns[new] or abs(values[at] - new_values[new]) > 1e-6
    return differs
