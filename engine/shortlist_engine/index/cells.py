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
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS, Floats, Mask, Rows, _sift, kernel, top_k
from shortlist_engine.kernels.run import Run

_BLOCK = 8192  # rows that are handled at once while building
_FEW = 1 / 32  # a filter that passes no more of the items gets its own copy of them
_OPEN = 0.9  # a filter that passes this share of the items is next to none
SHORT, LONG = 10, 100  # the answers that `open_efforts` are for
_AMPLE = 6  # standard deviations of chance: as much effort as any trained vectors have been seen to need
_ANY = range(2**31)
_UNIT = 2.0**30  # scores lie within ±1, and are kept as integers

CellArrays = tuple[Floats, Floats, Floats, Rows, Rows, Floats, NDArray[np.int8], Floats, float]
Scan = tuple[CellArrays, int]  # and how many items to find


@dataclass(frozen=True, eq=False)
class Cells:
    """Items grouped by direction, and longest first within a cell.

    For a unit query q, an item of length n is expected to score at most n · (q · centre + effort · spread).
    The scan leaves a cell at the first item for which that falls short of the k-th best so far, so it goes
    deeper by itself for a larger k or a stricter filter.
    """

    basis: Floats  # (dimensions, dimensions) takes a query into the space of the rest
    centres: Floats  # (cells, dimensions) the mean of each cell's unit vectors
    spreads: Floats  # (cells,) their root mean square distance from it
    starts: Rows  # (cells + 1,) where each cell begins in the arrays below
    items: Rows  # (n,)
    lengths: Floats  # (n,) at most 1
    codes: NDArray[np.int8]  # (n, dimensions)
    scales: Floats  # (n,) vector ≈ code · scale
    effort: float = 0.0  # under any filter
    # With next to no filter, the efforts for a short answer and for a long one. They are far less.
    open_efforts: Floats = field(default_factory=lambda: NO_FLOATS)

    @classmethod
    def build(cls, points: Floats, items: Rows, queries: Floats, run: Run) -> Cells:
        """`points` are the vectors of `items`."""
        # Neither a shift nor a change of basis alters a ranking. In the basis where the queries spread
        # evenly, vectors that lie close score alike, and no one dimension takes up the 8 bits.
        directions = _unit(queries).astype(np.float64)
        moments = directions.T @ directions / len(queries)
        root = np.linalg.cholesky(moments + 0.5 * np.eye(len(moments)) / len(moments)).astype(np.float32)
        return cls._in_basis(root, points, items, run)

    @classmethod
    def like(cls, tuned: Cells | None, points: Floats, items: Rows) -> Cells:
        """Cells for more items, with no queries to tune on: with the basis and the effort of `tuned`."""
        if tuned is None:
            cells = cls._in_basis(np.eye(points.shape[1], dtype=np.float32), points, items, Run(threads=1))
            return replace(cells, effort=_AMPLE / points.shape[1] ** 0.5)
        cells = cls._in_basis(np.linalg.inv(tuned.basis), points, items, Run(threads=1))
        return replace(cells, effort=tuned.effort)

    @classmethod
    def _in_basis(cls, root: Floats, points: Floats, items: Rows, run: Run) -> Cells:
        points = points @ root
        points -= points.mean(axis=0, dtype=np.float64).astype(np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
        points /= np.maximum(lengths, 1e-30)[:, None]
        lengths /= max(lengths.max(), 1e-30)

        cell = np.unique(_group(points, lengths, run), return_inverse=True)[1]
        sizes = np.bincount(cell)
        centres = _sums(points, cell, (1 / sizes[cell]).astype(np.float32))
        spreads = np.sqrt(np.maximum(1 - (centres**2).sum(axis=1), 1e-4))
        order = np.lexsort((-lengths, cell))
        steps = np.maximum(np.maximum(points.max(axis=1), -points.min(axis=1)), 1e-30) / 127
        points /= steps[:, None]
        return cls(
            np.ascontiguousarray(np.linalg.inv(root)),
            centres,
            spreads,
            np.cumsum([0, *sizes], dtype=np.int32),
            items[order],
            lengths[order],
            np.rint(points, out=points).astype(np.int8)[order],
            (steps * lengths)[order],
        )

    def efforts(self, filtered: bool = True) -> Sequence[Cells]:
        """Copies with rising efforts.

        Under a filter the least covers chance, two standard deviations of it, which is all that sets the
        winners apart when the filter refuses every item near the query.
        """
        least = (2 if filtered else 1) / len(self.basis) ** 0.5
        return [replace(self, effort=effort) for effort in np.geomspace(least, 200, 120).tolist()]

    def search(self, query: Floats, k: int, eligible: Eligible, slots: Rows, held: range = _ANY) -> Rows:
        """A few more than k eligible items, to make up for the rounding. Their slots must be in `held`."""
        arrays, depth = self.scan(eligible, k)
        return walk(arrays, query, depth, eligible.mask, slots, held.start, held.stop)[0]

    def reads(self, query: Floats, k: int, eligible: Eligible, slots: Rows) -> int:
        """How many items a search scores."""
        arrays, depth = self.scan(eligible, k)
        return walk(arrays, query, depth, eligible.mask, slots, _ANY.start, _ANY.stop)[1]

    def scan(self, eligible: Eligible, k: int) -> Scan:
        """What `walk` needs to find the best k of these items."""
        cells = self.within(eligible, k)
        return cells.arrays, cells.depth(k)

    def within(self, eligible: Eligible, k: int) -> Cells:
        """The cells to search for the best k of these items, with the effort that it takes."""
        if len(self.open_efforts) and eligible.count >= _OPEN * len(eligible.mask):
            return self._open[(k > SHORT) + (k >= LONG // 2)]
        whole = eligible._wider or eligible
        if whole.count > len(self.items) * _FEW:
            return self
        copies = _NARROWED.setdefault(whole, WeakKeyDictionary())
        return copies.get(self) or copies.setdefault(self, self._narrowed(whole.mask))

    def depth(self, k: int) -> int:
        return max(min(k + int((8 + k // 8) * max(1, self.effort)), len(self.items)), 1)

    @cached_property
    def arrays(self) -> CellArrays:
        """The fields, as kernels take them."""
        cells = self.basis, self.centres, self.spreads, self.starts
        return *cells, self.items, self.lengths, self.codes, self.scales, self.effort

    @cached_property
    def _open(self) -> list[Cells]:
        """Copies for answers from short to long. Those in between take the greater effort, to be safe."""
        short, long = self.open_efforts.tolist()
        return [replace(self, effort=effort) for effort in (short, max(short, long), long)]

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


def _sums(points: Floats, cell: NDArray[np.intp], weights: Floats) -> Floats:
    return sp.csr_array((weights, (cell, np.arange(len(cell))))) @ points


def _nearest(points: Floats, centres: Floats) -> NDArray[np.intp]:
    return (points @ centres.T).argmax(axis=1)


def _group(points: Floats, lengths: Floats, run: Run) -> NDArray[np.intp]:
    """A cell for each unit vector, by spherical k-means on a sample that favours the long ones."""

    def assign(some: Floats, centres: Floats) -> NDArray[np.intp]:
        blocks = [(some[at : at + _BLOCK],) for at in range(0, len(some), _BLOCK)]
        return np.concatenate(run.map(_nearest, blocks, centres))

    count = int(min(4 * len(points) ** 0.5, 1.5 * len(points) ** 0.5 + 250))
    draws = np.random.default_rng(run.seed).exponential(size=len(points)) / (lengths + 1e-9)
    sample = points[np.argsort(draws)[: 48 * count]]
    centres = sample[:count]
    for _ in range(5):
        centres = _unit(_sums(sample, assign(sample, centres), np.ones(len(sample), np.float32)))
    return assign(points, centres)


@kernel
def _times(matrix: Floats, vector: Floats) -> Floats:
    product = np.empty(len(matrix), np.float32)
    for i in range(len(matrix)):
        total = np.float32(0)
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        product[i] = total
    return product


@kernel
def _encode(basis: Floats, query: Floats) -> tuple[Floats, NDArray[np.int16], float]:
    """The query in the cells' space at length 1, its 12-bit code, and the code's scale."""
    unit = _times(basis, query)
    square, peak = 1e-80, 1e-40
    for value in unit:
        square += np.float64(value) * value
        peak = max(peak, abs(value))
    code = np.empty(len(unit), np.int16)
    for j in range(len(unit)):
        code[j] = np.rint(unit[j] * (2047 / peak))
        unit[j] *= 1 / square**0.5
    return unit, code, peak / 2047 / square**0.5


@kernel
def walk(
    cells: CellArrays, vector: Floats, k: int, allowed: Mask, slots: Rows, low: int, high: int
) -> tuple[Rows, int]:
    """About the k best allowed items. One whose slot is not from low to high has since got a new vector."""
    basis, centres, spreads, starts, items, lengths, codes, scales, effort = cells
    query, code, scale = _encode(basis, vector)
    to_units = np.float32(scale * _UNIT)
    reach = _times(centres, query)
    promise = np.empty(len(reach), np.float32)
    for cell in range(len(reach)):
        reach[cell] = max(reach[cell] + effort * spreads[cell], 0) * _UNIT
        promise[cell] = reach[cell] * lengths[starts[cell]]
    # The best cells go first, to raise the bar; after them the order hardly matters.
    first = top_k(NO_ROWS.copy(), promise, allowed[:0], min(12, len(reach)), -np.inf)[0]

    unused = np.iinfo(np.int64).min
    heap = np.full(k, unused)  # keys: the score above the item
    bar, scored = np.float32(-2 * _UNIT), 0
    for turn in range(len(first) + len(reach)):
        cell = first[turn] if turn < len(first) else turn - len(first)
        if promise[cell] < bar:
            continue
        promise[cell], most = -np.inf, reach[cell]
        # Unsigned indexes need no check for counting from the end.
        for at in range(np.uint32(starts[cell]), np.uint32(starts[cell + 1])):
            if lengths[at] * most < bar:
                break
            item = np.uint32(items[at])
            if item >= len(allowed) or not allowed[item]:
                continue
            scored += 1
            total = np.int32(0)
            for j in range(len(code)):
                # The casts keep the sum in 32 bits, which the processor does many at a time.
                total = np.int32(total + np.int32(codes[at, j]) * np.int32(code[j]))
            score = np.float32(total) * scales[at] * to_units
            if score > bar and low <= slots[item] < high:
                _sift(heap, k, np.int64(score) << 32 | np.int64(item))
                bar = np.float32(heap[0] >> 32)
    found, count = np.empty(k, np.int32), 0
    for key in heap:
        found[count] = key & 0x7FFFFFFF
        count += key != unused
    return found[:count], scored
