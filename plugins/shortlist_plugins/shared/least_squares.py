"""Weighted least squares for the rows of a sparse matrix, alone and in alternation.

The loss of factors U and V is Σ_entries (a·x² − 2·b·x) + w0 · Σ_all x² + λ(‖U‖² + ‖V‖²), where x = u·v.
An entry's `a` is its weight beyond w0, and its `b` is its whole weight times its target.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from shortlist_engine.api import Floats, Rows, Run, kernel, lanes
from shortlist_plugins.shared.conjugate_gradients import descend

Square = NDArray[np.float64]

_AT_ONCE = 2**17  # numbers that go through a matrix product together, and stay in the cache


class Descent(NamedTuple):
    """The settings of the conjugate-gradient solver."""

    steps: int  # at most
    tolerance: float  # they stop at this share of the first residual
    overshoot: float = 1.0  # the move is multiplied by this; any value below 2 still lowers the loss


class Entries(NamedTuple):
    """A CSR matrix with two values an entry."""

    indptr: Rows
    indices: Rows
    a: Floats
    b: Floats

    def rows(self, block: slice) -> "Entries":
        span = slice(self.indptr[block.start], self.indptr[block.stop])
        indptr = self.indptr[block.start : block.stop + 1] - span.start
        return Entries(indptr, self.indices[span], self.a[span], self.b[span])

    def matrix(self, values: NDArray[np.number], width: int) -> sp.csr_array:
        return sp.csr_array((values, self.indices, self.indptr), (len(self.indptr) - 1, width))

    def transposed(self, width: int) -> "Entries":
        return Entries(*_transposed(*self, width))


def whitening(gram: Square, w0: float, regularization: float) -> Square:
    """W such that Wᵀ(w0·gram + λI)W = I."""
    identity = np.eye(len(gram))
    return solve_triangular(np.linalg.cholesky(w0 * gram + regularization * identity), identity, lower=True).T


def solve_rows(entries: Entries, vectors: Floats, start: Floats, descent: Descent, run: Run) -> Floats:
    """Move each row of `start` towards the fold-in of its entries."""
    side = _Side(entries, _padded(np.array(start, np.float32)), run)
    side.descend(_padded(vectors), np.eye(side.rows.shape[1]), descent)
    return side.rows[:, : start.shape[1]]


def transform(vectors: Floats, matrix: Square | Floats, run: Run) -> None:
    """vectors = vectors @ matrix, in place. It is too little work to send to a cluster."""
    step, square = _AT_ONCE // len(matrix), matrix.astype(np.float32)

    def change(starts: range) -> None:
        for start in starts:
            vectors[start : start + step] = vectors[start : start + step] @ square

    starts = range(0, len(vectors), step)
    with ThreadPoolExecutor(run.threads) as pool:
        list(pool.map(change, (starts[first :: run.threads] for first in range(run.threads))))


def influence(vectors: Floats, a: Floats, targets: Floats) -> Floats:
    """(targets, vectors) t · (I + Σ a_j z_j z_jᵀ)⁻¹ z: what a unit of each b adds to each score."""
    z = vectors.astype(np.float64)
    if len(z) < z.shape[1]:  # the dual form, history by history
        return np.linalg.solve(np.eye(len(z)) + z @ z.T * a, z @ targets.T).T.astype(np.float32)
    return (z @ np.linalg.solve(np.eye(z.shape[1]) + z.T * a @ z, targets.T)).T.astype(np.float32)


class _Side:
    """The users or the items. Their factors are `rows @ basis`, so changes of basis can be merged."""

    def __init__(self, entries: Entries, rows: Floats, run: Run) -> None:
        self.rows, self.basis, self._run = rows, np.eye(rows.shape[1]), run
        self.gram = np.zeros_like(self.basis)  # of the factors
        self._blocks = [(entries.rows(block), rows[block]) for block in _blocks(entries, rows.shape[1], run)]

    def descend(self, fixed: Floats, into: Square, descent: Descent) -> Square:
        """Take the rows into another basis, and improve them there. Returns their Gram matrix."""
        solved = self._run.map(_solve_block, self._blocks, into.astype(np.float32), fixed, descent)
        for (_, rows), (moved, _) in zip(self._blocks, solved, strict=True):
            if moved is not rows:  # it came from another machine
                rows[:] = moved
        return np.sum([gram for _, gram in solved], axis=0)

    def solve(self, other: "_Side", w0: float, regularization: float, descent: Descent) -> None:
        """In the basis where the rows' shared matrix is the identity, a step costs only a row's entries."""
        white = whitening(other.gram, w0, regularization)
        unwhite = w0 * other.gram @ white + regularization * white  # the inverse, transposed
        transform(other.rows, other.basis @ white, self._run)
        gram = self.descend(other.rows, self.basis @ unwhite, descent)
        self.basis, self.gram, other.basis = white.T, white @ gram @ white.T, unwhite.T

    def factors(self, size: int) -> Floats:
        transform(self.rows, self.basis, self._run)
        return np.ascontiguousarray(self.rows[:, :size])


def alternate(
    entries: Entries, users: Floats, items: Floats, w0: float, regularization: float, sweeps: int, run: Run
) -> tuple[Floats, Floats]:
    """Improve the factors by alternating least squares. The arrays given may be overwritten."""
    by_user = _Side(entries, _padded(users), run)
    by_item = _Side(entries.transposed(len(items)), _padded(items), run)
    by_item.gram += by_item.rows.T @ by_item.rows
    # Without the shared part the change of basis gains nothing, and two steps are too few.
    descent = Descent(2, 1e-4) if w0 else Descent(50, 1e-3)
    for sweep in range(sweeps):
        # Each side holds the other back, so going past the optimum saves a third of the sweeps.
        eager = descent._replace(overshoot=1.5 if sweep else 1.0)
        by_user.solve(by_item, w0, regularization, eager)
        by_item.solve(by_user, w0, regularization, eager if sweep < sweeps - 1 else descent)
        run.progress((sweep + 1) / sweeps)
    return by_user.factors(users.shape[1]), by_item.factors(items.shape[1])


def _padded(vectors: Floats) -> Floats:
    """With columns of zeros up to the width that the solver takes. They stay zeros."""
    missing = -vectors.shape[1] % lanes.LANES
    return np.ascontiguousarray(np.pad(vectors, ((0, 0), (0, missing))) if missing else vectors, np.float32)


def _blocks(entries: Entries, factors: int, run: Run) -> list[slice]:
    """Runs of rows with equal work, each worth a thread's while. They do not depend on the threads."""
    # A row's changes of basis cost about as much as factors / 10 entries.
    work = entries.indptr + np.arange(len(entries.indptr)) * (factors // 10)
    count = run.shards or int(np.clip(work[-1] * factors // 2**21, 1, max(8, work[-1] // 2**19)))
    cuts = np.searchsorted(work, np.linspace(0, work[-1], count + 1)[1:-1]).tolist()
    return [slice(start, stop) for start, stop in pairwise(sorted({0, *cuts, len(work) - 1}))]


def _solve_block(
    entries: Entries, rows: Floats, into: Floats, fixed: Floats, descent: Descent
) -> tuple[Floats, Square]:
    """It works in place, since a copy of each block would double the memory of a side."""
    gram, step = np.zeros(into.shape), _AT_ONCE // len(into)
    for start in range(0, len(rows), step):
        solved = rows[start : start + step] @ into
        descend(entries.indptr[start : start + step + 1], *entries[1:], fixed, solved, *descent)
        rows[start : start + step] = solved
        gram += solved.T @ solved
    return rows, gram


@kernel
def _transposed(
    indptr: Rows, indices: Rows, a: Floats, b: Floats, width: int
) -> tuple[Rows, Rows, Floats, Floats]:
    bounds = np.zeros(width + 2, np.int32)
    for column in indices:
        bounds[column + 2] += 1
    for column in range(width):
        bounds[column + 2] += bounds[column + 1]
    rows, moved_a, moved_b = np.empty_like(indices), np.empty_like(a), np.empty_like(b)
    for row in range(len(indptr) - 1):
        for at in range(indptr[row], indptr[row + 1]):
            to = bounds[indices[at] + 1]
            rows[to], moved_a[to], moved_b[to] = row, a[at], b[at]
            bounds[indices[at] + 1] += 1
    return bounds[:-1], rows, moved_a, moved_b
