"""A generator's scores of all items for one query, held in whichever form is cheapest."""

from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from shortlist_engine.data.catalogue import Eligible
from shortlist_engine.kernels.arrays import (
    NO_FLOATS,
    NO_ROWS,
    Floats,
    Rows,
    empty_slots,
    find_slot,
    kernel,
    top_k,
)
from shortlist_engine.kernels.prefetch import prefetch_row


class Scores(ABC):
    """The engine calls `top` to draw candidates and `at` to make the rankers' features."""

    @abstractmethod
    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        """Up to k distinct eligible items and their scores, best first."""

    @abstractmethod
    def at(self, items: Rows) -> Floats:
        """The score of each given item; 0 for one that the generator knows nothing of."""


class DenseScores(Scores):
    """A score for each row of the catalogue. Only those above `floor` are proposed."""

    def __init__(self, values: ArrayLike, floor: float = -np.inf) -> None:
        self.values: Floats = np.ascontiguousarray(values, np.float32)
        self.floor = float(floor)

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        return top_k(NO_ROWS, self.values[: len(eligible.mask)], eligible.mask, k, self.floor)

    def at(self, items: Rows) -> Floats:
        return _gather(self.values, items)


class SparseScores(Scores):
    """Scores for a few items, in a hash table. Only those above 0 are proposed."""

    def __init__(self, slots: Rows, values: Floats) -> None:
        self._slots, self._values = slots, values

    @classmethod
    def of(cls, items: ArrayLike, values: ArrayLike) -> "SparseScores":
        """The values of an item that is named twice add up."""
        rows, floats = np.ascontiguousarray(items, np.int32), np.ascontiguousarray(values, np.float32)
        if rows.shape != floats.shape or rows.min(initial=0) < 0:
            raise ValueError("give one value for each item, and no negative row")
        bounds, first, one = np.array([0, len(rows)], np.int32), np.zeros(1, np.int32), np.ones(1, np.float32)
        return cls(*_sum_rows(bounds, rows, floats, first, one, 2**31 - 1))

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        if self._slots.max(initial=-1) >= len(eligible.mask):
            raise ValueError("an item is not in the catalogue")
        return top_k(self._slots, self._values, eligible.mask, k, 0.0)

    def at(self, items: Rows) -> Floats:
        return _look_up(self._slots, self._values, items)


NO_SCORES: Scores = DenseScores(NO_FLOATS)


def sum_rows(matrix: sp.csr_array, rows: Rows, weights: Floats) -> Scores:
    """Σ weights[i] · matrix[rows[i]], at the cost of those rows' entries. Rows past the end add nothing."""
    slots, values = _sum_rows(matrix.indptr, matrix.indices, matrix.data, rows, weights, matrix.shape[1])
    return SparseScores(slots, values) if len(slots) else DenseScores(values, floor=0)


def entries(matrix: sp.csr_array, rows: Rows, columns: Rows) -> Floats:
    """The dense block (rows, columns) of a CSR matrix, zero past its edges. `columns` must be distinct."""
    return _entries(matrix.indptr, matrix.indices, matrix.data, rows, columns)


@kernel
def _sum_rows(
    indptr: Rows, indices: Rows, data: Floats, rows: Rows, weights: Floats, width: int
) -> tuple[Rows, Floats]:
    """The sum as a hash table; or, if it touches a good part of the width, as a plain array with no slots."""
    touched = 0
    for row in rows:
        if row < len(indptr) - 1:
            touched += indptr[row + 1] - indptr[row]
    dense = touched * 48 > width
    slots = np.empty(0, np.int32) if dense else empty_slots(touched)
    values = np.zeros(width if dense else len(slots), np.float32)
    for i, row in enumerate(rows):
        prefetch_row(indptr, indices, data, rows, i)
        if row >= len(indptr) - 1:
            continue
        items, shares, weight = indices[indptr[row] : indptr[row + 1]], data[indptr[row] :], weights[i]
        if dense:
            for j in range(len(items)):
                values[np.uint32(items[j])] += weight * shares[j]
        else:
            for j in range(len(items)):
                at = find_slot(slots, items[j])
                slots[at] = items[j]
                values[at] += weight * shares[j]
    return slots, values


@kernel
def _look_up(slots: Rows, values: Floats, items: Rows) -> Floats:
    found = np.empty(len(items), np.float32)
    for i, item in enumerate(items):
        found[i] = values[find_slot(slots, item)]
    return found


@kernel
def _gather(values: Floats, items: Rows) -> Floats:
    found = np.empty(len(items), np.float32)
    for i, item in enumerate(items):
        found[i] = values[item] if item < len(values) else 0
    return found


@kernel
def _entries(indptr: Rows, indices: Rows, data: Floats, rows: Rows, columns: Rows) -> Floats:
    slots = empty_slots(4 * len(columns))
    places = np.empty(len(slots), np.int32)
    for place, column in enumerate(columns):
        at = find_slot(slots, column)
        slots[at], places[at] = column, place
    block = np.zeros((len(rows), len(columns)), np.float32)
    for i, row in enumerate(rows):
        prefetch_row(indptr, indices, data, rows, i)
        if row < len(indptr) - 1:
            for j in range(indptr[row], indptr[row + 1]):
                at = find_slot(slots, indices[j])
                if slots[at] >= 0:
                    block[i, places[at]] = data[j]
    return block
