"""How much effort a search needs to reach its recall."""

from __future__ import annotations

from bisect import bisect_left
from functools import cache, partial
from typing import TypeVar

import numpy as np

from shortlist_engine.data.catalogue import Eligible
from shortlist_engine.index.cells import Cells
from shortlist_engine.index.graph import Graph
from shortlist_engine.kernels.arrays import NO_ROWS, Floats, Mask, Rows, top_k

_Search = TypeVar("_Search", Cells, Graph)

_QUERIES = 256
# (k, the share of the items that is eligible). The filters also stand for a user's history, which takes
# away the items that are easiest to find.
_RANDOM_FILTERS = ((10, 1.0), (20, 0.3), (100, 1.0), (100, 0.5), (100, 0.05), (100, 0.01))


class RecallTest:
    """The exact answers to sample queries, short and long, with and without filters."""

    def __init__(self, vectors: Floats, present: Mask, queries: Floats, target: float, seed: int) -> None:
        random = np.random.default_rng(seed)
        self._target = target
        self._queries = random.permutation(queries)[:_QUERIES]
        draws = random.random(len(vectors))
        self._cases = [(k, Eligible(draws < share)) for k, share in _RANDOM_FILTERS]
        squares = np.einsum("ij,ij->i", vectors, vectors)
        self._cases.insert(0, (10, Eligible(squares <= np.median(squares[present]))))  # only the long tail
        masks = [(k, eligible.mask & present) for k, eligible in self._cases]
        self._answers = [
            [top_k(NO_ROWS, scores, mask, k, -np.inf) for k, mask in masks]
            for at in range(0, len(self._queries), 32)
            for scores in self._queries[at : at + 32] @ vectors.T
        ]
        self._vectors = vectors

    def tune(self, search: _Search, slots: Rows) -> tuple[_Search, float]:
        """The search at the least effort that passes, or else at the most; and its worst case's recall."""
        ladder = search.efforts()

        @cache
        def recalls(case: int, rung: int) -> list[float]:
            return self._recalls(ladder[rung], case, slots)

        def passes(case: int, rung: int) -> bool:
            """With a margin for the luck of the sample, and for queries that differ from it."""
            error = np.std(recalls(case, rung)) / len(self._queries) ** 0.5
            return bool(np.mean(recalls(case, rung)) - 2 * error >= 1 - 0.8 * (1 - self._target))

        rung, cases = 0, range(len(self._cases))
        for case in cases:
            if not passes(case, rung):
                rung = bisect_left(range(len(ladder) - 1), True, lo=rung, key=partial(passes, case))
        return ladder[rung], float(min(np.mean(recalls(case, rung)) for case in cases))

    def _recalls(self, search: Cells | Graph, case: int, slots: Rows) -> list[float]:
        """For each query. An item that ties with the last of the exact answer is as good as it."""
        k, eligible = self._cases[case]
        recalls = []
        for query, answers in zip(self._queries, self._answers, strict=True):
            best, found = answers[case][1], search.search(query, k, eligible, slots)
            if found is None or not len(best):  # the graph leaves such a query to the scan
                recalls.append(1.0)
            else:
                hits = np.count_nonzero(self._vectors[found] @ query >= best[-1] - 1e-5 * abs(best[-1]))
                recalls.append(min(int(hits) / len(best), 1.0))
        return recalls
