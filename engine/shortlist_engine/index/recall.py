"""How much effort a search needs to reach its recall."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from shortlist_engine.data.catalogue import Eligible
from shortlist_engine.index.cells import LONG, SHORT, Cells
from shortlist_engine.index.graph import Graph
from shortlist_engine.index.stored import Stored
from shortlist_engine.kernels.arrays import NO_ROWS, Floats, Mask, top_k

_Search = TypeVar("_Search", Cells, Graph)

_QUERIES = 256
_RANDOM_FILTERS = ((20, 0.3), (100, 0.5), (100, 0.05), (100, 0.01))  # (k, the share that is eligible)
_HISTORY = 10  # the best items are the easiest to find, and are often left out as the user's own


class _Case(NamedTuple):
    k: int
    eligible: Eligible
    skipped: int = 0  # of each query's best items


class RecallTest:
    """The exact answers to sample queries, short and long, with and without filters."""

    def __init__(self, stored: Stored, queries: Floats, target: float, seed: int) -> None:
        vectors, _, slots, *_ = stored
        random, present = np.random.default_rng(seed), slots >= 0
        self._vectors, self._stored, self._target = vectors, stored, target
        self._queries = random.permutation(queries)[:_QUERIES]
        draws, squares = random.random(len(vectors)), np.einsum("ij,ij->i", vectors, vectors)
        everything = Eligible(np.ones(len(vectors), bool))
        self._short, self._long = (
            [_Case(k, everything, skipped) for skipped in (_HISTORY, 0)] for k in (SHORT, LONG)
        )
        long_tail = _Case(SHORT, Eligible(squares <= np.median(squares[present])))
        self._filtered = [long_tail, *(_Case(k, Eligible(draws < share)) for k, share in _RANDOM_FILTERS)]

        masks: dict[Eligible, Mask] = {
            case.eligible: case.eligible.mask & present for case in (*self._long, *self._filtered)
        }
        self._answers = [
            {each: top_k(NO_ROWS, scores, mask, LONG + _HISTORY, -np.inf) for each, mask in masks.items()}
            for at in range(0, len(self._queries), 32)
            for scores in self._queries[at : at + 32] @ vectors.T
        ]

    def tune_scan(self, cells: Cells) -> tuple[Cells, float]:
        """The cells with the least efforts that pass, and the worst case's recall."""
        ladder = cells.efforts(filtered=False)
        (short, short_recall), (long, long_recall) = (
            self._least(ladder, self._short),
            self._least(ladder, self._long),
        )
        ladder = [each for each in cells.efforts() if each.effort >= max(short.effort, long.effort)]
        tuned, recall = self._least(ladder, self._filtered)
        efforts = np.array([short.effort, long.effort], np.float32)
        return replace(tuned, open_efforts=efforts), min(recall, short_recall, long_recall)

    def tune_graph(self, graph: Graph) -> tuple[Graph, float]:
        return self._least(graph.efforts(), [*self._long, *self._short, *self._filtered])

    def _least(self, ladder: Sequence[_Search], cases: list[_Case]) -> tuple[_Search, float]:
        """The first search that passes every case, or else the last; and its worst case's recall."""

        @cache
        def recalls(case: _Case, rung: int) -> list[float]:
            return self._recalls(ladder[rung], case)

        def passes(case: _Case, rung: int) -> bool:
            """With a margin for the luck of the sample, and for queries that differ from it."""
            error = np.std(recalls(case, rung)) / len(self._queries) ** 0.5
            return bool(np.mean(recalls(case, rung)) - 2 * error >= 1 - 0.8 * (1 - self._target))

        rung = 0
        for case in cases:
            # The dearest rungs read every item, so go up in growing steps before halving.
            failed, step = rung - 1, 1
            while rung < len(ladder) - 1 and not passes(case, rung):
                failed, rung, step = rung, min(rung + 4 * step, len(ladder) - 1), 2 * step
            rung = bisect_left(range(rung), True, lo=failed + 1, key=partial(passes, case))
        return ladder[rung], float(min(np.mean(recalls(case, rung)) for case in cases))

    def _recalls(self, search: Cells | Graph, case: _Case) -> list[float]:
        """For each query. An item that ties with the last of the exact answer is as good as it."""
        recalls = []
        for query, answers in zip(self._queries, self._answers, strict=True):
            items, scores = answers[case.eligible]
            best = scores[case.skipped :][: case.k]
            found = search.search(query, case.k, case.eligible.without(items[: case.skipped]), self._stored)
            if found is None or not len(best):  # the graph leaves such a query to the scan
                recalls.append(1.0)
            else:
                hits = np.count_nonzero(self._vectors[found] @ query >= best[-1] - 1e-5 * abs(best[-1]))
                recalls.append(min(int(hits) / len(best), 1.0))
        return recalls
