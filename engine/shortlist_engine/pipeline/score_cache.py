"""The generators' scores for one query. Each is worked out once, and a generator that fails is left out."""

from collections.abc import Mapping
from time import perf_counter
from typing import NamedTuple

import numpy as np

from shortlist_engine.api import NO_SCORES, Eligible, Floats, Generator, Mask, Query, Ranker, Rows, Scores
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS
from shortlist_engine.pipeline.signals import LATEST, Signal, View
from shortlist_engine.pipeline.stage import ContractError, Stage, Timing, checked_rows, checked_scores


class _Scored(NamedTuple):
    stage: Stage[Generator]
    query: Query  # as the generator saw it
    scores: Scores


class ScoreCache:
    def __init__(
        self,
        generators: Mapping[str, Stage[Generator]],
        known_items: Mapping[str, int],
        query: Query,
        trained: Mask | None = None,
    ) -> None:
        """If `trained` is given, generators that wait for a training are held to those items."""
        self._trained = trained
        self.generators, self.query = generators, query
        self.warnings: list[str] = []
        self.timings: list[Timing] = []
        self._known_items = known_items
        self._scored: dict[tuple[str, int], _Scored] = {}  # by generator and number of latest items
        self._queries = {0: query}

    def top(self, name: str, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        started = perf_counter()
        try:
            if (trained := self._held_to(name)) is not None:
                eligible = Eligible(eligible.mask & trained)
            items, scores = self._of(name, 0).scores.top(k, eligible)
            return checked_rows(items, eligible.mask, k), checked_scores(scores, len(items))
        except Exception as error:
            self._failed(Signal(name), error)
            return NO_ROWS, NO_FLOATS
        finally:
            self.timings.append(Timing("generate", name, perf_counter() - started))

    def at(self, signal: Signal, items: Rows) -> Floats:
        """(items,), or (details, items)."""
        try:
            stage, query, scores = self._of(signal.generator, self._latest(signal))
            if scores is NO_SCORES or signal.view is not View.DETAILS:
                found = checked_scores(scores.at(items), len(items))
            else:
                rows = len(stage.component.details)
                found = np.ravel(stage.component.detail(query, scores, items, stage.params))
                found = checked_scores(found, rows * len(items)).reshape(rows, len(items))
            return found if (trained := self._held_to(signal.generator)) is None else found * trained[items]
        except Exception as error:
            self._failed(signal, error)
            return np.zeros(len(items), np.float32)

    def credit(self, signal: Signal, items: Rows) -> tuple[Rows, Floats]:
        """The history items that a signal saw, and (items, history) how much each added."""
        try:
            stage, query, scores = self._of(signal.generator, self._latest(signal))
            if scores is not NO_SCORES:
                credit = np.asarray(stage.component.explain(query, scores, items, stage.params), np.float32)
                if credit.shape != (len(items), len(query.items)) or not np.isfinite(credit).all():
                    raise ContractError("its explanation is not a finite array of (items, history)")
                return query.items, credit
        except Exception as error:
            self._failed(signal, error)
        return NO_ROWS, np.zeros((len(items), 0), np.float32)

    def leave_out(self, stage: Stage[Generator] | Stage[Ranker], error: Exception) -> None:
        if (warning := f"{stage.failure(error)}; it was left out") not in self.warnings:
            self.warnings.append(warning)

    def _held_to(self, name: str) -> Mask | None:
        return self._trained if self._trained is not None and self.generators[name].slow else None

    def _latest(self, signal: Signal) -> int:
        """How many of the latest items the signal sees, or 0 if that is all of them."""
        count = LATEST.get(signal.view, 0)
        return count if count < len(self.query.items) else 0

    def _of(self, name: str, latest: int) -> _Scored:
        if found := self._scored.get((name, latest)):
            return found
        if (query := self._queries.get(latest)) is None:
            whole = self.query
            query = self._queries[latest] = whole.with_items(whole.items[-latest:], whole.weights[-latest:])
        trained, count = self._held_to(name), self._known_items.get(name)
        known = (
            trained[query.items] if trained is not None else None if count is None else query.items < count
        )
        if known is not None and not known.all():
            query = query.with_items(query.items[known], query.weights[known])
        stage = self.generators[name]
        found = self._scored[name, latest] = _Scored(stage, query, stage.component.score(query, stage.params))
        return found

    def _failed(self, signal: Signal, error: Exception) -> None:
        stage = self.generators[signal.generator]
        self.leave_out(stage, error)
        self._scored[signal.generator, self._latest(signal)] = _Scored(stage, self.query, NO_SCORES)
