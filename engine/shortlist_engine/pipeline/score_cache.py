"""The generators' scores for one query. Each is worked out once, and a generator that fails is left out."""

from collections.abc import Mapping, Sequence
from time import perf_counter

import numpy as np

from shortlist_engine.api import NO_SCORES, Eligible, Floats, Generator, Mask, Query, Ranker, Rows, Scores
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS, kernel
from shortlist_engine.pipeline.signals import LATEST, Reading, Signal
from shortlist_engine.pipeline.stage import ContractError, Stage, Timing, checked_top, finite

_Scored = tuple[Stage[Generator], Query, Scores]  # the query is as the generator saw it
_TRAINED = -1  # in place of the number of items that a generator knows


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
        self._known_items, self._length = known_items, len(query.items)
        self._scored: dict[tuple[str, int], _Scored] = {}  # by generator and number of latest items
        self._queries: dict[tuple[int, int | None], Query] = {(0, None): query}
        self._narrowed: dict[Eligible, Eligible] = {}

    def top(self, name: str, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        started = perf_counter()
        try:
            stage, _, scores = self._of(name, 0)
            if self._trained is not None and stage.slow:
                if eligible not in self._narrowed:
                    self._narrowed[eligible] = eligible.among(self._trained)
                eligible = self._narrowed[eligible]
            return checked_top(*scores.top(k, eligible), eligible.mask, k)
        except Exception as error:
            self._failed(name, 0, error)
            return NO_ROWS, NO_FLOATS
        finally:
            self.timings.append(Timing("generate", name, perf_counter() - started))

    def at(self, signal: Signal, items: Rows) -> Floats:
        """(items,) the scores of a signal other than details."""
        return self.table([Reading(signal.generator, LATEST.get(signal.view, 0), slice(0, 1), False)], items)[
            0
        ]

    def table(self, readings: Sequence[Reading], items: Rows) -> Floats:
        """(rows, items) the scores of several signals. Those of a generator that fails are zeros."""
        table = np.zeros((readings[-1].rows.stop if readings else 0, len(items)), np.float32)
        for name, latest, rows, details in readings:
            try:
                stage, query, scores = self._of(name, latest)
                if scores is NO_SCORES:
                    continue
                found = np.asarray(
                    stage.component.detail(query, scores, items, stage.params)
                    if details
                    else scores.at(items)
                )
                if found.shape != ((rows.stop - rows.start, len(items)) if details else items.shape):
                    raise ContractError(f"it gave scores of shape {found.shape} for {len(items)} items")
                table[rows] = found
            except Exception as error:
                self._failed(name, latest, error)
        for name, latest, rows, _ in () if finite(table) else readings:
            if not finite(table[rows]):
                self._failed(name, latest, ContractError("it gave a score that is not finite"))
                table[rows] = 0
        if self._trained is not None and not _all_in(items, self._trained):
            for name, _, rows, _ in readings:
                if self.generators[name].slow:
                    table[rows] *= self._trained[items]
        return table

    def credit(self, signal: Signal, items: Rows) -> tuple[Rows, Floats]:
        """The history items that a signal saw, and (items, history) how much each added."""
        latest = LATEST.get(signal.view, 0)
        try:
            stage, query, scores = self._of(signal.generator, latest)
            if scores is not NO_SCORES:
                credit = np.asarray(stage.component.explain(query, scores, items, stage.params), np.float32)
                if credit.shape != (len(items), len(query.items)) or not np.isfinite(credit).all():
                    raise ContractError("its explanation is not a finite array of (items, history)")
                return query.items, credit
        except Exception as error:
            self._failed(signal.generator, latest, error)
        return NO_ROWS, np.zeros((len(items), 0), np.float32)

    def leave_out(self, stage: Stage[Generator] | Stage[Ranker], error: Exception) -> None:
        if (warning := f"{stage.failure(error)}; it was left out") not in self.warnings:
            self.warnings.append(warning)

    def _of(self, name: str, latest: int) -> _Scored:
        """A generator's scores on so many of the latest items, or on all with 0."""
        key = name, latest if latest < self._length else 0
        if (found := self._scored.get(key)) is None:
            stage = self.generators[name]
            known = _TRAINED if self._trained is not None and stage.slow else self._known_items.get(name)
            query = self._queries.get((key[1], known)) or self._shortened(key[1], known)
            found = self._scored[key] = stage, query, stage.component.score(query, stage.params)
        return found

    def _shortened(self, latest: int, known: int | None) -> Query:
        """The query with its `latest` items, and of those only the first `known` rows or the trained ones."""
        query = self.query
        if latest:
            query = query.with_items(query.items[-latest:], query.weights[-latest:])
        if known is not None:
            trained = self._trained if known == _TRAINED else None
            kept = query.items < known if trained is None else trained[query.items]
            if np.count_nonzero(kept) < len(kept):
                query = query.with_items(query.items[kept], query.weights[kept])
        self._queries[latest, known] = query
        return query

    def _failed(self, name: str, latest: int, error: Exception) -> None:
        stage = self.generators[name]
        self.leave_out(stage, error)
        self._scored[name, latest if latest < self._length else 0] = stage, self.query, NO_SCORES


@kernel
def _all_in(items: Rows, mask: Mask) -> bool:
    return bool(mask[items].all())
