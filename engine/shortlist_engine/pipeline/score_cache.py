"""The generators' scores for one query. Each is worked out once, and a generator that fails is left out."""

from collections.abc import Mapping
from time import perf_counter

import numpy as np

from shortlist_engine.api import NO_SCORES, Eligible, Floats, Generator, Query, Rows, Scores
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS
from shortlist_engine.pipeline.stage import Breach, Stage, checked_rows, checked_scores

# A signal is a generator's name, for its score on the whole history. After a dot may come one of these, for
# its score on so many latest items; or DETAILS, for what its `detail` gives.
LATEST = {"recent": 5, "last": 1}
DETAILS = "details"


class ScoreCache:
    def __init__(
        self, generators: Mapping[str, Stage[Generator]], horizons: Mapping[str, int], query: Query
    ) -> None:
        self.generators, self.query = generators, query
        self.warnings: list[str] = []
        self.timings: list[tuple[str, str, float]] = []
        self._horizons = horizons
        self._scores: dict[str, tuple[Stage[Generator], Query, Scores]] = {}
        self._queries = {"": query}

    def top(self, name: str, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        started = perf_counter()
        try:
            items, scores = self._of(name)[2].top(k, eligible)
            return checked_rows(items, eligible.mask, k), checked_scores(scores, len(items))
        except Exception as error:
            self._leave_out(name, error)
            return NO_ROWS, NO_FLOATS
        finally:
            self.timings.append(("generate", name, perf_counter() - started))

    def at(self, signal: str, items: Rows) -> Floats:
        """(items,), or (details, items)."""
        try:
            stage, query, scores = self._of(signal)
            if scores is NO_SCORES or not signal.endswith(f".{DETAILS}"):
                return checked_scores(scores.at(items), len(items))
            rows = len(stage.component.details)
            found = np.ravel(stage.component.detail(query, scores, items, stage.params))
            return checked_scores(found, rows * len(items)).reshape(rows, len(items))
        except Exception as error:
            self._leave_out(signal, error)
            return np.zeros(len(items), np.float32)

    def credit(self, signal: str, items: Rows) -> tuple[Rows, Floats]:
        """The history items that a signal saw, and (items, history) how much each added."""
        try:
            stage, query, scores = self._of(signal)
            if scores is NO_SCORES:
                return NO_ROWS, np.zeros((len(items), 0), np.float32)
            credit = np.asarray(stage.component.explain(query, scores, items, stage.params), np.float32)
            if credit.shape != (len(items), len(query.items)) or not np.isfinite(credit).all():
                raise Breach("its explanation is not a finite array of (items, history)")
            return query.items, credit
        except Exception as error:
            self._leave_out(signal, error)
            return NO_ROWS, np.zeros((len(items), 0), np.float32)

    def _of(self, signal: str) -> tuple[Stage[Generator], Query, Scores]:
        if found := self._scores.get(signal):
            return found
        name, _, view = signal.partition(".")
        latest = LATEST.get(view)
        if view and len(self.query.items) <= (latest or np.inf):
            found = self._of(name)
        else:
            stage, query = self.generators[name], self._view(view, latest)
            if name in self._horizons and not (known := query.items < self._horizons[name]).all():
                query = query.with_items(query.items[known], query.weights[known])
            found = stage, query, stage.component.score(query, stage.params)
        self._scores[signal] = found
        return found

    def _view(self, view: str, latest: int | None) -> Query:
        if latest and view not in self._queries:
            self._queries[view] = self.query.with_items(
                self.query.items[-latest:], self.query.weights[-latest:]
            )
        return self._queries[view]

    def _leave_out(self, signal: str, error: Exception) -> None:
        stage = self.generators[signal.partition(".")[0]]
        warning = f"generator {stage.failure(error)}; it was left out"
        if warning not in self.warnings:
            self.warnings.append(warning)
        self._scores[signal] = stage, self.query, NO_SCORES
