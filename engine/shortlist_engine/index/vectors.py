"""The items whose vectors have the highest inner product with a query. See docs/vector-search.md."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from shortlist_engine.config.settings import Settings
from shortlist_engine.data.catalogue import Eligible
from shortlist_engine.data.scores import Scores
from shortlist_engine.index.cells import CellArrays, Cells, walk
from shortlist_engine.index.graph import Graph
from shortlist_engine.index.recall import RecallTest
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS, Floats, Mask, Rows, kernel, top_k
from shortlist_engine.kernels.prefetch import prefetch_vector
from shortlist_engine.kernels.run import Run, State

_EXACT_NUMBERS = 2**18  # so many (items · dimensions) are scored in the time that a search takes to set out
_GRAPH_STEP = 100  # one unit of the graph's effort takes as long as scanning so many items
_GRAPH_FROM = 400 * _GRAPH_STEP  # no graph beats a scan of fewer items
_FEW = 256  # eligible items, which are cheaper to score than to search among
_AT_ONCE = 2**21  # scores

_Stored = tuple[Floats, Floats, Rows]  # the built vectors, the added ones, and each item's slot
_Scan = tuple[CellArrays, int]  # and how many items to find


class IndexSettings(Settings):
    method: Literal["auto", "exact", "scan", "graph"] = "auto"
    """`exact` scores every item, `scan` the promising ones, and `graph` walks an HNSW graph. `auto` takes
    the one that does the least work at the recall."""
    recall: float = Field(default=0.95, gt=0, lt=1)
    """The share of the exact answer that `scan` and `graph` must find."""


@dataclass(frozen=True, eq=False)
class VectorIndex:
    """A vector for each item. One that is all zeros is never proposed. Scores are always exact."""

    _built: Floats  # (items, dimensions) as of the build
    # Each item's row in `_built` followed by `_added`, or -1 if it has no vector.
    _slots: Rows
    _added: Floats
    _added_items: Rows = field(default_factory=lambda: NO_ROWS)
    _cells: Cells | None = None
    _graph: Graph | None = None

    @classmethod
    def build(
        cls, vectors: ArrayLike, sample_queries: Iterable[ArrayLike], settings: IndexSettings, run: Run
    ) -> VectorIndex:
        """Index `vectors` (items, dimensions), with the effort that reaches the recall on `sample_queries`.

        Give some 500 queries like those that will be served. With none, the search is exact.
        """
        built = _checked(vectors)
        present = np.asarray(built.any(axis=1))
        slots = np.where(present, np.arange(len(built)), -1).astype(np.int32)
        index, items = cls(built, slots, built[:0]), slots[present]
        small = settings.method == "auto" and len(items) * built.shape[1] <= 2 * _EXACT_NUMBERS
        needless = settings.method == "exact" or small or not len(items)
        queries = [] if needless else [query for query in sample_queries if np.any(query)]
        if not queries:
            run.notes["index"] = "exact"
            return index

        sample = _checked(np.array(queries).reshape(len(queries), built.shape[1]))
        test = RecallTest(built, present, sample, settings.recall, run.seed)
        cells, recall = test.tune(Cells.build(built, items, sample, run), slots)
        index = replace(index, _cells=cells)
        scanned = float(np.mean([cells.walk(query, 100, present, slots)[1] for query in sample[:64]]))
        run.notes["index"] = f"scan of {scanned:,.0f} items a query, recall {recall:.3f}"
        forced = settings.method == "graph"
        if not run.trial and (forced or (settings.method == "auto" and scanned > _GRAPH_FROM)):
            most = len(items) if forced else int(scanned / _GRAPH_STEP)
            graph, recall = test.tune(Graph.build(built, items, most, run), slots)
            if recall >= settings.recall:
                run.notes["index"] = f"graph at ef {graph.effort}, recall {recall:.3f}"
                return replace(index, _graph=graph)
            run.notes["index"] = f"{run.notes['index']}; a graph reached only {recall:.3f}"
        return index

    @property
    def method(self) -> str:
        return "graph" if self._graph else "scan" if self._cells else "exact"

    @property
    def dimensions(self) -> int:
        return int(self._built.shape[1])

    @cached_property
    def vectors(self) -> Floats:
        """(items, dimensions). After `with_vectors` this is a copy of them all, which `take` avoids."""
        return self.take(np.arange(len(self._slots), dtype=np.int32)) if len(self._added) else self._built

    def take(self, items: Rows) -> Floats:
        """(n, dimensions) a copy of some items' vectors; zeros for those that the index does not know."""
        return _take(self._built, self._added, self._slots, items)

    def scores(self, query_vector: ArrayLike) -> Scores:
        query = np.ascontiguousarray(query_vector, np.float32)
        if query.shape != self._built.shape[1:] or not math.isfinite(query.dot(query)):
            raise ValueError(f"a query must be {self._built.shape[1]} finite numbers")
        return VectorScores(self, query)

    def tops(
        self, queries: Floats, k: int, eligible: Eligible, barred: Sequence[Rows]
    ) -> Iterator[tuple[Rows, Floats]]:
        """`scores(query).top(k, eligible.without(rows))` for many queries, each with its barred rows."""
        queries, allowed = _checked(queries), eligible.mask.copy()
        if self._graph:
            yield from (
                self.scores(q).top(k, eligible.without(rows)) for q, rows in zip(queries, barred, strict=True)
            )
            return
        scan, shared = self._route(k, eligible)
        # Items that every query scores take one matrix product.
        shared = shared[shared < min(len(self._slots), len(allowed))]
        shared = shared[allowed[shared] & (self._slots[shared] >= 0)]
        vectors, step = self.take(shared).T, _AT_ONCE // (len(shared) + 1) + 1
        for at in range(0, len(queries), step):
            some, rows = queries[at : at + step], barred[at : at + step]
            bars = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)
            items, values, counts = _tops(self._stored, scan, some, shared, some @ vectors, k, allowed, *bars)
            yield from ((items[i, :count], values[i, :count]) for i, count in enumerate(counts.tolist()))

    def with_vectors(self, rows: ArrayLike, vectors: ArrayLike) -> VectorIndex:
        """A copy in which items, old or new, have these vectors. They are scored beside the index."""
        items = np.concatenate([self._added_items, rows]).astype(np.int32)
        added = np.concatenate([self._added, _checked(np.reshape(vectors, (-1, self._built.shape[1])))])
        if len(items) != len(added) or items.min(initial=0) < 0:
            raise ValueError("give one vector for each item, and no negative row")
        items, latest = np.unique(items[::-1], return_index=True)
        added = added[::-1][latest]
        slots = np.full(max(len(self._slots), items.max(initial=-1) + 1), -1, np.int32)
        slots[: len(self._slots)] = self._slots
        slots[items] = np.where(added.any(axis=1), len(self._built) + np.arange(len(items)), -1)
        return replace(self, _slots=slots, _added=added, _added_items=items)

    def save(self, folder: Path) -> None:
        """Write files into `folder`, which is made if need be."""
        folder.mkdir(parents=True, exist_ok=True)
        for prefix, part in (("index", self), ("cells", self._cells)):
            for name in (each.name for each in fields(part)) if part else ():
                if isinstance(value := getattr(part, name), np.ndarray | float):
                    np.save(folder / f"{prefix}.{name}.npy", value, allow_pickle=False)
        if self._graph:
            self._graph.save(folder)

    @classmethod
    def load(cls, folder: Path) -> VectorIndex:
        def arrays(prefix: str) -> State:
            found = {p.name.split(".")[1]: np.load(p, mmap_mode="c") for p in folder.glob(f"{prefix}.*.npy")}
            return {name: np.asarray(array) if array.ndim else float(array) for name, array in found.items()}

        cells = arrays("cells")
        return cls(**arrays("index"), _cells=Cells(**cells) if cells else None, _graph=Graph.load(folder))

    def _route(self, k: int, eligible: Eligible) -> tuple[_Scan | None, Rows]:
        """The scan to run, if one pays, and the items to score beside what it finds."""
        if self._cells is None:
            return None, eligible.rows if eligible.count <= len(self._slots) // 8 else self._everything
        if eligible.count <= 2 * k + _FEW:
            return None, eligible.rows
        cells = self._cells.within(eligible)
        return (cells.arrays, cells.depth(k)), self._added_items

    def _top(self, query: Floats, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        scan, listed = self._route(k, eligible)
        if (
            scan
            and self._graph
            and (found := self._graph.search(query, k, eligible, self._slots)) is not None
        ):
            scan, listed = None, np.concatenate([found, listed])
        return _top(self._stored, scan, query, listed, NO_FLOATS, k, eligible.mask)

    @cached_property
    def _stored(self) -> _Stored:
        return self._built, self._added, self._slots

    @cached_property
    def _everything(self) -> Rows:
        return np.flatnonzero(self._slots >= 0).astype(np.int32)


class VectorScores(Scores):
    def __init__(self, index: VectorIndex, query: Floats) -> None:
        self._index, self._query = index, query

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        return self._index._top(self._query, k, eligible)

    def at(self, items: Rows) -> Floats:
        return _dots(*self._index._stored, items, self._query, _ALL, 0.0)


_ALL: Mask = np.empty(0, np.bool_)


def _checked(vectors: ArrayLike) -> Floats:
    array: Floats = np.require(vectors, np.float32, ["C", "W", "E"])
    if array.ndim != 2 or not array.shape[1] or not np.isfinite(array).all():
        raise ValueError("vectors must be the rows of a matrix of finite numbers")
    return array


@kernel
def _dots(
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
def _top(
    stored: _Stored, scan: _Scan | None, query: Floats, items: Rows, values: Floats, k: int, allowed: Mask
) -> tuple[Rows, Floats]:
    """The best k among `items` and those that the scan finds. `values` are the items' scores, or empty."""
    if len(values) < len(items):
        values = _dots(*stored, items, query, allowed, -np.inf)
    if scan is not None:
        found = walk(scan[0], query, scan[1], allowed, stored[2])[0]
        items = np.concatenate((found, items))
        values = np.concatenate((_dots(*stored, found, query, allowed, -np.inf), values))
    return top_k(items, values, allowed, k, -np.inf)


@kernel
def _tops(
    stored: _Stored,
    scan: _Scan | None,
    queries: Floats,
    shared: Rows,
    shared_values: Floats,
    k: int,
    allowed: Mask,
    bounds: NDArray[np.int64],
    barred: Rows,
) -> tuple[Rows, Floats, Rows]:
    """`_top` of each query without its barred items, and how many items each found."""
    best, scores = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)
    counts = np.empty(len(queries), np.int32)
    for i in range(len(queries)):
        query, own = queries[i], barred[bounds[i] : bounds[i + 1]]
        before = allowed[own]
        allowed[own] = False
        items, values = _top(stored, scan, query, shared, shared_values[i], k, allowed)
        allowed[own], counts[i] = before, len(items)
        for j in range(len(items)):
            best[i, j], scores[i, j] = items[j], values[j]
    return best, scores, counts


@kernel
def _take(built: Floats, added: Floats, slots: Rows, items: Rows) -> Floats:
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
