"""A generator's scores of all items for one query, held in whichever form is cheapest."""

from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from shortlist_engine.data.catalogue import Eligible
from shortlist_engine.kernels import sparse
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS, Floats, Rows, kernel, top_k
from shortlist_engine.kernels.scratch import scratch

_FIRST, _ONE = np.zeros(1, np.int32), np.ones(1, np.float32)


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
    """A weighted sum of some rows of a CSR matrix. Only the items above 0 are proposed.

    It describes the work and does none: one kernel sums, filters and selects for `top`, and `at` adds up
    only the items that it is asked for.
    """

    def __init__(
        self, indptr: Rows, indices: Rows, data: Floats, rows: Rows, weights: Floats, width: int
    ) -> None:
        """Every one of `indices` must be below `width`."""
        self._terms, self._width = (indptr, indices, data, rows, weights), width

    @staticmethod
    def of(items: ArrayLike, values: ArrayLike) -> "SparseScores":
        """Scores for a few items. The values of an item that is named twice add up."""
        rows, floats = np.ascontiguousarray(items, np.int32), np.ascontiguousarray(values, np.float32)
        if rows.shape != floats.shape or rows.ndim != 1:
            raise ValueError("give one value for each item")
        bounds, width = _one_row(rows)
        return SparseScores(bounds, rows, floats, _FIRST, _ONE, width)

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        return sparse.top_of_sum(*self._terms, scratch.floats(self._width), eligible.mask, k)

    def at(self, items: Rows) -> Floats:
        return sparse.sum_at(*self._terms, scratch.integers(self._width), items)


NO_SCORES: Scores = DenseScores(NO_FLOATS)


def sum_rows(matrix: sp.csr_array, rows: Rows, weights: Floats) -> Scores:
    """Σ weights[i] · matrix[rows[i]], at the cost of those rows' entries. Rows past the end add nothing."""
    return SparseScores(matrix.indptr, matrix.indices, matrix.data, rows, weights, matrix.shape[1])


def entries(matrix: sp.csr_array, rows: Rows, columns: Rows) -> Floats:
    """The dense block (rows, columns) of a CSR matrix, zero past its edges. `columns` must be distinct."""
    places = scratch.integers(matrix.shape[1])
    return sparse.block(matrix.indptr, matrix.indices, matrix.data, rows, places, columns)


@kernel
def _one_row(items: Rows) -> tuple[Rows, int]:
    """The `indptr` and the width of a matrix whose one row holds the items."""
    least, most = 0, -1
    for item in items:
        least, most = min(least, item), max(most, item)
    if least < 0:
        raise ValueError("give no negative row")
    return np.array([0, len(items)], np.int32), most + 1


@kernel
def _gather(values: Floats, items: Rows) -> Floats:
    found = np.empty(len(items), np.float32)
    for i, item in enumerate(items):
        found[i] = values[item] if item < len(values) else 0
    return found
