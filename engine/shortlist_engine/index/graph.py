"""Approximate search in an HNSW graph, by hnswlib, which is imported only once a graph is needed."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from shortlist_engine.data.catalogue import Eligible
from shortlist_engine.index.stored import Stored, slots_of
from shortlist_engine.kernels.arrays import Floats, Rows
from shortlist_engine.kernels.run import Run

if TYPE_CHECKING:
    import hnswlib

_ONE_THREAD_UP_TO = 100_000  # items; a graph built on several threads differs from run to run
_BLOCK = 65_536
_DEPTH = 128  # the effort is for answers of up to so many items


@dataclass(frozen=True, eq=False)
class Graph:
    """An HNSW graph by distance, over vectors with one more dimension that makes them equally long.

    The nearest is then the one with the highest inner product. hnswlib's own inner-product graph loses
    the short vectors.
    """

    hnsw: hnswlib.Index
    effort: int  # hnswlib's ef

    @classmethod
    def build(cls, vectors: Floats, items: Rows, effort: int, run: Run) -> Graph:
        squares = np.einsum("ij,ij->i", vectors, vectors)
        longest = np.sqrt(squares.max())
        lift = np.sqrt(squares.max() - squares)
        hnsw = _empty_graph(vectors.shape[1] + 1)
        hnsw.init_index(len(items), M=16, ef_construction=100, random_seed=run.seed)
        threads = run.threads if len(items) > _ONE_THREAD_UP_TO else 1
        # The long vectors win most searches. Put in first, they link to each other.
        order = items[np.argsort(lift[items], kind="stable")]
        for at in range(0, len(order), _BLOCK):
            block = order[at : at + _BLOCK]
            hnsw.add_items(np.column_stack([vectors[block], lift[block]]) / longest, block, threads)
        return cls(hnsw, effort)

    def efforts(self) -> Sequence[Graph]:
        """Copies with efforts that rise to this one's."""
        efforts = np.unique(np.geomspace(min(_DEPTH, self.effort), self.effort, 32).round())
        return [replace(self, effort=int(effort)) for effort in efforts]

    def search(self, query: Floats, k: int, eligible: Eligible, stored: Stored) -> Rows | None:
        """At least k eligible items; or None if the graph cannot tell them, as under a strict filter."""
        # The effort is asked for as a number of results, since hnswlib's own ef is shared by all threads.
        depth = k * len(eligible.mask) / max(eligible.count, 1)
        if depth > 2 * _DEPTH:
            return None
        asked = min(int(self.effort * max(1, depth / _DEPTH)), self.hnsw.element_count)
        try:
            found = self.hnsw.knn_query(np.append(query / (np.linalg.norm(query) or 1), 0), asked, 1)[0][0]
        except RuntimeError:  # fewer are reachable
            return None
        found = found[found < len(eligible.mask)].astype(np.int32)
        # The filter may refuse just the items near this query; the last of the results are the least sure.
        sure = found[: max(int(2 * depth), 2 * _DEPTH)]
        sure = sure[eligible.mask[sure] & (slots_of(stored, sure) == sure)]
        return sure[: k + 8] if len(sure) >= k else None

    def save(self, folder: Path) -> None:
        path = folder / "graph.hnsw"
        self.hnsw.save_index(str(path))
        if path.stat().st_size != self.hnsw.index_file_size():  # hnswlib ignores write errors
            raise OSError(f"{path} was not written in full; is the disk full?")
        (folder / "graph.json").write_text(json.dumps({"dimensions": self.hnsw.dim, "effort": self.effort}))

    @classmethod
    def load(cls, folder: Path) -> Graph | None:
        if not (folder / "graph.json").exists():
            return None
        saved = json.loads((folder / "graph.json").read_text())
        hnsw = _empty_graph(saved["dimensions"])
        hnsw.load_index(str(folder / "graph.hnsw"))
        return cls(hnsw, saved["effort"])


def _empty_graph(dimensions: int) -> hnswlib.Index:
    # By default hnswlib is compiled for the CPU that installs it, and importing it on an older one crashes.
    import hnswlib

    return hnswlib.Index("l2", dimensions)
