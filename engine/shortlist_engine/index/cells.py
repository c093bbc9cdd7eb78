"""An inverted-file (IVF) index of 8-bit vectors, scanned with a bound that skips hopeless items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from shortlist_engine.data.catalogue import Eligible
from shortlist_engine.index.stored import Stored
from shortlist_engine.index.walk import CellArrays, Codes, Scan, walk
from shortlist_engine.kernels.arrays import NO_FLOATS, Floats, Mask, Rows
from shortlist_engine.kernels.run import Run

_BLOCK = 8192  # rows that are handled at once while building
_FEW = 1 / 32  # a filter that passes no more of the items gets its own copy of them
_OPEN = 0.9  # a filter that passes this share of the items is next to none
SHORT, LONG = 10, 100  # the answers that `open_efforts` are for
_AMPLE = 6  # standard deviations of chance: as much effort as any trained vectors have been seen to need
_ANY = range(2**31)
# The items of a cell near the query also differ more in their scores, so its centre counts for more than 1.
_GAIN = 1.75


@dataclass(frozen=True, eq=False)
class Cells:
    """Items grouped by direction, and longest first within a cell.

    For a unit query q, an item of length n is expected to score at most
    n · (gain · q · centre + effort · spread).
    The scan leaves a cell at the first item for which that falls short of the k-th best so far, so it goes
    deeper by itself for a larger k or a stricter filter.
    """

    basis: Floats  # (dimensions, dimensions) lower triangular: takes a query into the cells' space
    centres: Floats  # (cells, dimensions) the mean of each cell's unit vectors
    spreads: Floats  # (cells,) their root mean square distance from it
    starts: Rows  # (cells + 1,) where each cell begins in the arrays below
    items: Rows  # (n,)
    lengths: Floats  # (n,) at most 1
    codes: Codes  # (n, dimensions)
    scales: Floats  # (n,) vector ≈ code · scale
    effort: float = 0.0  # under any filter
    # With next to no filter, the efforts for a short answer and for a long one. They are far less.
    open_efforts: Floats = field(default_factory=lambda: NO_FLOATS)
    gain: float = 1.0

    @classmethod
    def build(cls, vectors: Floats, items: Rows, queries: Floats, run: Run, fineness: int = 1) -> Cells:
        """Cells of `items`, which are rows of `vectors`. `fineness` multiplies their number."""
        # Neither a shift nor a change of basis alters a ranking. In the basis where the queries spread
        # evenly, vectors that lie close score alike, and no one dimension takes up the 8 bits.
        directions = _unit(queries).astype(np.float64)
        moments = directions.T @ directions / len(queries)
        root = np.linalg.cholesky(moments + 2 * np.eye(len(moments)) / len(moments)).astype(np.float32)
        return replace(cls._in_basis(root, vectors, items, run, fineness), gain=_GAIN)

    @classmethod
    def like(cls, tuned: Cells | None, points: Floats, items: Rows) -> Cells:
        """Cells for `items`, whose vectors are `points`, with the basis and the effort of `tuned`."""
        size = points.shape[1]
        root = np.linalg.inv(tuned.basis) if tuned else np.eye(size, dtype=np.float32)
        cells = cls._in_basis(root, points, np.arange(len(items), dtype=np.int32), Run(threads=1))
        effort, gain = (tuned.effort, tuned.gain) if tuned else (_AMPLE / size**0.5, 1.0)
        return replace(cells, items=items[cells.items], effort=effort, gain=gain)

    @classmethod
    def _in_basis(cls, root: Floats, vectors: Floats, items: Rows, run: Run, fineness: int = 1) -> Cells:
        """It works on a block of the vectors at a time, and so holds little beside their codes."""
        blocks = [slice(at, at + _BLOCK) for at in range(0, len(items), _BLOCK)]
        sums = [vectors[items[each]].sum(axis=0, dtype=float) for each in blocks]
        mean = (np.sum(sums, axis=0) / len(items)).astype(np.float32)
        codes, scales = np.empty((len(items), len(root)), np.int8), np.empty(len(items), np.float32)
        lengths = np.empty(len(items), np.float32)
        for block in blocks:
            points = (vectors[items[block]] - mean) @ root
            lengths[block] = np.sqrt(np.einsum("ij,ij->i", points, points))
            codes[block], scales[block] = _encoded(points)
        to_unit = np.asarray(scales / np.maximum(lengths, 1e-30), np.float32)
        longest = max(lengths.max(), 1e-30)

        groups = _group(codes, to_unit, lengths / longest, fineness, run)
        cell = np.unique(groups).searchsorted(groups)
        sizes = np.bincount(cell)
        shares = (to_unit / sizes[cell]).astype(np.float32)
        centres = np.zeros((len(sizes), len(root)), np.float32)
        for block in blocks:
            centres += _sums(codes[block], cell[block], shares[block], len(sizes))
        order = np.lexsort((-lengths, cell))
        return cls(
            np.ascontiguousarray(np.linalg.inv(root)),
            centres,
            np.sqrt(np.maximum(1 - (centres**2).sum(axis=1), 1e-4)),
            np.cumsum([0, *sizes], dtype=np.int32),
            items[order],
            lengths[order] / longest,
            codes[order],
            scales[order] / longest,
        )

    def efforts(self, filtered: bool = True) -> Sequence[Cells]:
        """Copies with rising efforts.

        Under a filter the least covers chance, two standard deviations of it, which is all that sets the
        winners apart when the filter refuses every item near the query.
        """
        least = (2 if filtered else 0.5) / len(self.basis) ** 0.5
        return [replace(self, effort=effort) for effort in np.geomspace(least, 200, 120).tolist()]

    def search(self, query: Floats, k: int, eligible: Eligible, stored: Stored, held: range = _ANY) -> Rows:
        """A few more than k eligible items, to make up for the rounding. Their slots must be in `held`."""
        return walk(self.scan(eligible, k), query, eligible.mask, stored, held.start, held.stop)[0]

    def reads(self, query: Floats, k: int, eligible: Eligible, stored: Stored) -> int:
        """How many items a search scores."""
        return walk(self.scan(eligible, k), query, eligible.mask, stored, _ANY.start, _ANY.stop)[1]

    def scan(self, eligible: Eligible, k: int) -> Scan:
        """What `walk` needs to find the best k of these items."""
        cells, whole = self, eligible._wider or eligible
        if self._open and eligible.count >= _OPEN * len(eligible.mask):
            effort = self._open[(k > SHORT) + (k >= LONG // 2)]
        else:
            if whole.count <= len(self.items) * _FEW:
                copies = _NARROWED.setdefault(whole, WeakKeyDictionary())
                cells = copies.get(self) or copies.setdefault(self, self._narrowed(whole.mask))
            effort = cells.effort
        depth = k + int((4 + k // 16) * max(1, 2 * effort))
        return cells._arrays, effort, max(min(depth, len(cells.items)), 1)

    @cached_property
    def _arrays(self) -> CellArrays:
        centres, scales = _encoded(self.centres)
        cells = np.stack([scales * self.gain, self.spreads, self.lengths[self.starts[:-1]]], dtype=np.float32)
        return self.basis, centres, cells, self.starts, self.items, self.lengths, self.codes, self.scales

    @cached_property
    def _open(self) -> list[float]:
        """The efforts for answers from short to long. Those in between take the greater, to be safe."""
        efforts = self.open_efforts.tolist()
        return efforts and [efforts[0], max(efforts), efforts[1]]

    def _narrowed(self, mask: Mask) -> Cells:
        """A copy with only some items, side by side in memory. They are few, so it can afford more effort."""
        kept = np.flatnonzero(mask.take(self.items, mode="clip"))
        starts = np.searchsorted(kept, self.starts).astype(np.int32)
        filled = np.diff(starts) > 0
        return replace(
            self,
            centres=self.centres[filled],
            spreads=self.spreads[filled],
            starts=np.unique(starts),
            items=self.items[kept],
            lengths=self.lengths[kept],
            codes=self.codes[kept],
            scales=self.scales[kept],
            effort=3 * self.effort,
        )


# A copy lives only as long as both the filter's items and the cells do.
_NARROWED: WeakKeyDictionary[Eligible, WeakKeyDictionary[Cells, Cells]] = WeakKeyDictionary()


def _unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-30))


def _encoded(vectors: Floats) -> tuple[Codes, Floats]:
    """Codes and scales, such that vector ≈ code · scale."""
    scales = np.maximum(np.abs(vectors).max(axis=1), np.float32(1e-30)) / 127
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales


def _sums(codes: Codes, cell: NDArray[np.intp], weights: Floats, count: int) -> Floats:
    return sp.csr_array((weights, (cell, np.arange(len(cell)))), (count, len(cell))) @ codes


def _nearest(codes: Codes, centres: Floats) -> NDArray[np.intp]:
    return (codes.astype(np.float32) @ centres.T).argmax(axis=1)


def _group(codes: Codes, to_unit: Floats, lengths: Floats, fineness: int, run: Run) -> NDArray[np.intp]:
    """A cell for each vector, by spherical k-means on a sample that favours the long ones."""

    def assign(some: Codes, centres: Floats) -> NDArray[np.intp]:
        blocks = ((some[at : at + _BLOCK],) for at in range(0, len(some), _BLOCK))
        return np.concatenate(run.map(_nearest, blocks, centres))

    count = fineness * int(min(4 * len(codes) ** 0.5, 1.5 * len(codes) ** 0.5 + 250))
    draws = np.random.default_rng(run.seed).exponential(size=len(codes)) / (lengths + 1e-9)
    chosen = np.argsort(draws)[: 48 * count]
    sample, weights = codes[chosen], to_unit[chosen]
    centres = sample[:count] * weights[:count, None]
    for _ in range(5):
        centres = _unit(_sums(sample, assign(sample, centres), weights, len(centres)))
    return assign(codes, centres)
