"""Weighted least squares for the rows of a sparse matrix, alone and in alternation.

The loss of factors U and V is Σ_entries (a·x² − 2·b·x) + w0 · Σ_all x² + λ(‖U‖² + ‖V‖²), where x = u·v.
An entry's `a` is its weight beyond w0, and its `b` is its whole weight times its target.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from shortlist_engine.api import Floats, Rows, Run, kernel

Square = NDArray[np.float64]


class Descent(NamedTuple):
    """The settings of the conjugate-gradient solver."""

    steps: int  # at most
    tolerance: float  # they stop at this share of the first residual
    overshoot: float = 1.0  # the move is multiplied by this; any value below 2 still lowers the loss


_CONVERGED = Descent(200, 1e-6)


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
        moved = self.matrix(np.arange(len(self.a), dtype=np.int32), width).tocsc()
        return Entries(moved.indptr, moved.indices, self.a[moved.data], self.b[moved.data])


def whitening(gram: Square, w0: float, regularization: float) -> Square:
    """W such that Wᵀ(w0·gram + λI)W = I."""
    identity = np.eye(len(gram))
    return solve_triangular(np.linalg.cholesky(w0 * gram + regularization * identity), identity, lower=True).T


def fold_in(vectors: Floats, a: Floats, b: Floats) -> Floats:
    """(I + Σ a_j z_j z_jᵀ)⁻¹ Σ b_j z_j for whitened vectors z, solved to convergence."""
    return fold_in_each(np.array([0, len(a)], np.int32), vectors, a, b)[0]


def fold_in_each(starts: Rows, vectors: Floats, a: Floats, b: Floats) -> Floats:
    """`fold_in` for several histories, end to end."""
    solved = np.zeros((len(starts) - 1, vectors.shape[1]), np.float32)
    _descend(starts, np.arange(len(a), dtype=np.int32), a, b, vectors, solved, *_CONVERGED)
    return solved


def solve_rows(entries: Entries, vectors: Floats, start: Floats, descent: Descent, run: Run) -> Floats:
    """Move each row of `start` towards the fold-in of its entries."""
    blocks = [(entries.rows(block), start[block]) for block in _blocks(entries, start.shape[1])]
    same, fixed = np.eye(start.shape[1], dtype=np.float32), np.ascontiguousarray(vectors, np.float32)
    return np.concatenate([part for part, _ in run.map(_solve_block, blocks, same, fixed, descent)])


def influence(vectors: Floats, a: Floats, targets: Floats) -> Floats:
    """(targets, vectors) t · (I + Σ a_j z_j z_jᵀ)⁻¹ z: what a unit of each b adds to each score."""
    z = vectors.astype(np.float64)
    if len(z) < z.shape[1]:  # the dual form, history by history
        return np.linalg.solve(np.eye(len(z)) + z @ z.T * a, z @ targets.T).T.astype(np.float32)
    return (z @ np.linalg.solve(np.eye(z.shape[1]) + z.T * a @ z, targets.T)).T.astype(np.float32)


class _Side:
    """The users or the items. Their factors are `parts @ basis`, so changes of basis can be merged."""

    def __init__(self, entries: Entries, factors: Floats, run: Run) -> None:
        blocks = _blocks(entries, factors.shape[1])
        self.entries = [entries.rows(block) for block in blocks]
        self.parts = [factors[block] for block in blocks]
        self.basis = np.eye(factors.shape[1])
        self._run = run

    @cached_property
    def gram(self) -> Square:
        """Until `solve` sets it. The side that is solved first never needs this."""
        return np.sum([part.T @ part for part in self.parts], axis=0, dtype=np.float64)

    def factors(self, change: Square | None = None) -> Floats:
        basis = (self.basis if change is None else self.basis @ change).astype(np.float32)
        whole = np.empty((sum(map(len, self.parts)), len(basis)), np.float32)
        places = np.split(whole, np.cumsum([len(part) for part in self.parts[:-1]], dtype=int))
        with ThreadPoolExecutor(self._run.threads) as pool:  # too little work to send to a cluster
            list(pool.map(lambda part, place: np.matmul(part, basis, out=place), self.parts, places))
        return whole

    def solve(self, other: "_Side", w0: float, regularization: float, descent: Descent) -> None:
        """In the basis where the rows' shared matrix is the identity, a step costs only a row's entries."""
        white = whitening(other.gram, w0, regularization)
        into = (self.basis @ (w0 * other.gram @ white + regularization * white)).astype(np.float32)
        blocks = zip(self.entries, self.parts, strict=True)
        solved = self._run.map(_solve_block, blocks, into, other.factors(white), descent)
        self.parts = [part for part, _ in solved]
        self.basis, self.gram = white.T, white @ sum(gram for _, gram in solved) @ white.T


def alternate(
    entries: Entries, users: Floats, items: Floats, w0: float, regularization: float, sweeps: int, run: Run
) -> tuple[Floats, Floats]:
    """Improve the factors by alternating least squares."""
    by_user = _Side(entries, users, run)
    by_item = _Side(entries.transposed(len(items)), items, run)
    # Without the shared part the change of basis gains nothing, and two steps are too few.
    descent = Descent(2, 1e-4) if w0 else Descent(50, 1e-3)
    for sweep in range(sweeps):
        # Each side holds the other back, so going past the optimum saves a third of the sweeps.
        eager = descent._replace(overshoot=1.5 if sweep else 1.0)
        by_user.solve(by_item, w0, regularization, eager)
        by_item.solve(by_user, w0, regularization, eager if sweep < sweeps - 1 else descent)
        run.progress((sweep + 1) / sweeps)
    return by_user.factors(), by_item.factors()


def _blocks(entries: Entries, factors: int) -> list[slice]:
    """Runs of rows with equal work, each worth a thread's while. They do not depend on the threads."""
    # A row's changes of basis cost about as much as factors / 10 entries.
    work = entries.indptr + np.arange(len(entries.indptr)) * (factors // 10)
    count = int(np.clip(work[-1] * factors // 2**21, 1, max(8, work[-1] // 2**19)))
    cuts = np.searchsorted(work, np.linspace(0, work[-1], count + 1)[1:-1]).tolist()
    return [slice(start, stop) for start, stop in pairwise(sorted({0, *cuts, len(work) - 1}))]


def _solve_block(
    entries: Entries, start: Floats, into: Floats, fixed: Floats, descent: Descent
) -> tuple[Floats, Square]:
    solved = start @ into
    _descend(*entries, fixed, solved, *descent)
    return solved, (solved.T @ solved).astype(np.float64)


@kernel
def _descend(
    indptr: Rows,
    indices: Rows,
    a: Floats,
    b: Floats,
    z: Floats,
    x: Floats,
    steps: int,
    tolerance: float,
    overshoot: float,
) -> None:
    """Move each row of x towards (I + Σ a_j z_j z_jᵀ)⁻¹ Σ b_j z_j, by conjugate gradients."""
    size, zero = x.shape[1], np.float32(0)
    residual, direction = np.empty(size, np.float32), np.empty(size, np.float32)
    image = np.empty(size, np.float32)
    for row in range(len(x)):
        start, last = indptr[row], indptr[row + 1] - 1
        for f in range(size):
            direction[f] = x[row, f] if last >= start else zero
            x[row, f] = direction[f]
        square = goal = zero
        for step in range(steps + 1):
            # image = A · direction, less the right-hand side at first. Four entries at a time share loads
            # and stores; past the row's end the last entry stands in, with no weight.
            pull, curve = np.float32(step == 0), zero
            for f in range(size):
                image[f] = direction[f]
            for e0 in range(start, last + 1, 4):
                e1, e2, e3 = min(e0 + 1, last), min(e0 + 2, last), min(e0 + 3, last)
                j0, j1 = np.uint32(indices[e0]), np.uint32(indices[e1])
                j2, j3 = np.uint32(indices[e2]), np.uint32(indices[e3])
                s0 = s1 = s2 = s3 = zero
                for f in range(size):
                    s0 += z[j0, f] * direction[f]
                    s1 += z[j1, f] * direction[f]
                    s2 += z[j2, f] * direction[f]
                    s3 += z[j3, f] * direction[f]
                if step == steps:  # The last step needs only direction · image, which is half the work.
                    curve += a[e0] * s0 * s0 + a[e1] * s1 * s1 * np.float32(e1 > e0)
                    curve += a[e2] * s2 * s2 * np.float32(e2 > e1) + a[e3] * s3 * s3 * np.float32(e3 > e2)
                    continue
                s0 = a[e0] * s0 - pull * b[e0]
                s1 = (a[e1] * s1 - pull * b[e1]) * np.float32(e1 > e0)
                s2 = (a[e2] * s2 - pull * b[e2]) * np.float32(e2 > e1)
                s3 = (a[e3] * s3 - pull * b[e3]) * np.float32(e3 > e2)
                for f in range(size):
                    image[f] += s0 * z[j0, f] + s1 * z[j1, f] + s2 * z[j2, f] + s3 * z[j3, f]
            before, square = square, zero
            if step == 0:
                for f in range(size):
                    residual[f] = -image[f]
                    square += image[f] * image[f]
                goal, keep = np.float32(tolerance * tolerance * square + 1e-30), zero
            else:
                for f in range(size):
                    curve += direction[f] * image[f]
                stride = before / curve
                move = np.float32(overshoot) * stride
                for f in range(size):
                    x[row, f] += move * direction[f]
                    residual[f] -= stride * image[f]
                    square += residual[f] * residual[f]
                keep = square / before
            if square <= goal or step == steps:
                break
            for f in range(size):
                direction[f] = residual[f] + keep * direction[f]
