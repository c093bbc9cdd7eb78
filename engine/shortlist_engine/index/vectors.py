"""The items whose vectors have the highest inner product with a query. See docs/vector-search.md."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from shortlist_engine.config.settings import Settings
from shortlist_engine.data.catalogue import Eligible
from shortlist_engine.data.scores import Scores
from shortlist_engine.index import scoring
from shortlist_engine.index.cells import LONG, Cells
from shortlist_engine.index.graph import Graph
from shortlist_engine.index.recall import RecallTest
from shortlist_engine.index.stored import Stored, dots, latest_writes, slots_of, take
from shortlist_engine.index.walk import Scan
from shortlist_engine.kernels.appending import Appendable
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS, Floats, Mask, Rows
from shortlist_engine.kernels.run import Run, State

_EXACT_NUMBERS = 2**17  # so many (items · dimensions) are scored in the time that a search takes to set out
_GRAPH_STEP = 200  # one unit of the graph's effort takes as long as scanning so many items
_GRAPH_FROM = 200 * _GRAPH_STEP  # no graph beats a scan of fewer items
# Harder vectors cost both methods more, so mostly the catalogue's size decides. They tie at 500,000.
_GRAPH_ITEMS = 750_000
# A scan that scores so many items for each cell is built again with more cells, if the catalogue is small
# enough for that to be quick.
_CROWDED, _FINER, _FINER_ITEMS = 4, 3, 200_000
_FEW = 256  # eligible items, which are cheaper to score than to search among
_AT_ONCE = 2**21  # scores
_LOOSE = 2**16  # numbers in the vectors added since the build, from which they get cells of their own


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
    # Each item's row in `_built` followed by `_added`, or -1 if it has no vector. Writes since the last
    # compaction overrule it, so that a write need not copy it.
    _slots: Rows
    _added: Floats
    _added_items: Rows = field(default_factory=lambda: NO_ROWS)  # an item may come again, with a new vector
    _cells: Cells | None = None
    _graph: Graph | None = None
    _recall: float = 1.0
    _settled: int = 0  # how many of the added vectors the last compaction left
    _added_cells: Cells | None = None  # of those, if they are many. The rest are scored at every search.
    _room: tuple[Appendable[np.float32], Appendable[np.int32]] | None = None  # to extend the added arrays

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
        target = 1.0 if settings.method == "exact" else settings.recall
        index, items = cls(built, slots, built[:0], _recall=target), slots[present]
        small = settings.method == "auto" and len(items) * built.shape[1] <= _EXACT_NUMBERS
        needless = settings.method == "exact" or small or not len(items)
        queries = [] if needless else [query for query in sample_queries if np.any(query)]
        if not queries:
            run.notes["index"] = "exact"
            return index

        sample = _checked(np.array(queries).reshape(len(queries), built.shape[1]))
        test = RecallTest(index._stored, sample, settings.recall, run.seed)
        everything = Eligible(np.ones(len(built), bool))

        def tuned(fineness: int) -> tuple[Cells, float, float]:
            cells, recall = test.tune_scan(Cells.build(built, items, sample, run, fineness))
            reads = [cells.reads(query, LONG, everything, index._stored) for query in sample[:64]]
            return cells, recall, float(np.mean(reads))

        cells, recall, scanned = tuned(1)
        if scanned > _CROWDED * len(cells.centres) and len(items) <= _FINER_ITEMS and not run.trial:
            cells, recall, scanned = tuned(_FINER)
        index = replace(index, _cells=cells)
        run.notes["index"] = f"scan of {scanned:,.0f} items a query, recall {recall:.3f}"
        forced = settings.method == "graph"
        pays = settings.method == "auto" and scanned > _GRAPH_FROM and len(items) >= _GRAPH_ITEMS
        if not run.trial and (forced or pays):
            most = len(items) if forced else int(scanned / _GRAPH_STEP)
            graph, recall = test.tune_graph(Graph.build(built, items, most, run))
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
        return self.take(np.arange(self._size, dtype=np.int32)) if len(self._added) else self._built

    def take(self, items: Rows) -> Floats:
        """(n, dimensions) a copy of some items' vectors; zeros for those that the index does not know."""
        return take(self._stored, items)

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
        if self._graph or self._added_cells:
            yield from (
                self.scores(q).top(k, eligible.without(rows)) for q, rows in zip(queries, barred, strict=True)
            )
            return
        scan, shared = self._route(k, eligible) or (None, eligible.rows)
        # Items that every query scores take one matrix product.
        shared = shared[shared < len(allowed)]
        shared = shared[allowed[shared] & (slots_of(self._stored, shared) >= 0)]
        vectors, step = self.take(shared).T, _AT_ONCE // (len(shared) + 1) + 1
        for at in range(0, len(queries), step):
            some, rows = queries[at : at + step], barred[at : at + step]
            bars = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)
            items, values, counts = scoring.tops(
                self._stored, scan, some, shared, some @ vectors, k, allowed, *bars
            )
            yield from ((items[i, :count], values[i, :count]) for i, count in enumerate(counts.tolist()))

    def with_vectors(self, rows: ArrayLike, vectors: ArrayLike) -> VectorIndex:
        """A copy in which items, old or new, have these vectors."""
        items, new = np.asarray(rows, np.int32), _checked(np.reshape(vectors, (-1, self._built.shape[1])))
        if len(items) != len(new) or items.min(initial=0) < 0:
            raise ValueError("give one vector for each item, and no negative row")
        room = self._room or (Appendable(self._added), Appendable(self._added_items))
        room = room[0].plus(new), room[1].plus(items)
        index = replace(self, _added=room[0].array, _added_items=room[1].array, _room=room)
        loose = len(index._added) - self._settled
        many = loose * self.dimensions > _LOOSE and loose > self._settled / 16
        return index._compacted() if many else index

    def _compacted(self) -> VectorIndex:
        """Without the added vectors that were replaced, and with cells for the others if recall allows."""
        first = len(self._built)
        kept = slots_of(self._stored, self._added_items) == first + np.arange(len(self._added))
        items, added = self._added_items[kept], self._added[kept]
        slots = np.pad(self._slots, (0, self._size - len(self._slots)), constant_values=-1)
        slots[self._added_items] = -1
        slots[items] = first + np.arange(len(items))
        worth = added.size > _LOOSE / 2 and (self._cells or self._recall < 1)
        cells = Cells.like(self._cells, added, items) if worth else None
        if cells:  # so that no request waits for the kernel to compile
            cells.search(added[0], 1, Eligible(np.ones(len(slots), bool)), self._stored)
        return replace(
            self,
            _slots=slots,
            _added=added,
            _added_items=items,
            _settled=len(items),
            _added_cells=cells,
            _room=None,
        )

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

    def _route(self, k: int, eligible: Eligible) -> tuple[Scan | None, Rows] | None:
        """The scan of the built vectors and the items to score beside it; or None if few are eligible."""
        if eligible.count <= (2 * k + _FEW if self._cells or self._added_cells else len(self._slots) // 8):
            return None
        return self._cells.scan(eligible, k) if self._cells else None, self._unindexed

    def _top(self, query: Floats, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        route = self._route(k, eligible)
        scan, listed = route or (None, eligible.rows)
        found = self._graph.search(query, k, eligible, self._stored) if scan and self._graph else None
        if found is not None:
            scan, listed = None, np.concatenate([found, listed])
        if route and self._added_cells:
            held = range(len(self._built), len(self._built) + self._settled)
            listed = np.concatenate(
                [self._added_cells.search(query, k, eligible, self._stored, held), listed]
            )
        return scoring.top(self._stored, scan, query, listed, NO_FLOATS, k, eligible.mask)

    @property
    def _size(self) -> int:
        return max(len(self._slots), int(self._added_items.max(initial=-1)) + 1)

    @cached_property
    def _stored(self) -> Stored:
        loose, first = slice(self._settled, None), len(self._built) + self._settled
        writes = latest_writes(self._added_items[loose], self._added[loose], first)
        return self._built, self._added, self._slots, *writes

    @cached_property
    def _unindexed(self) -> Rows:
        """The items that have a vector and are in no cell."""
        built, indexed = len(self._built), self._settled if self._added_cells else 0
        items = self._added_items[indexed:]
        loose = items[slots_of(self._stored, items) == built + np.arange(indexed, len(self._added))]
        if self._cells:
            return loose
        rows = np.arange(built, dtype=np.int32)
        return np.concatenate([rows[slots_of(self._stored, rows) == rows], loose])


class VectorScores(Scores):
    def __init__(self, index: VectorIndex, query: Floats) -> None:
        self._index, self._query = index, query

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        return self._index._top(self._query, k, eligible)

    def at(self, items: Rows) -> Floats:
        return dots(self._index._stored, items, self._query, _ALL, 0.0)


_ALL: Mask = np.empty(0, np.bool_)


def _checked(vectors: ArrayLike) -> Floats:
    array: Floats = np.require(vectors, np.float32, ["C", "W", "E"])
    if array.ndim != 2 or not array.shape[1] or not np.isfinite(array).all():
        raise ValueError("vectors must be the rows of a matrix of finite numbers")
    return array
