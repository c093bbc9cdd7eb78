"""The moments that every row of the table is scored on, with their right answers."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from shortlist_engine.api import Dataset, Floats, Query, Rows
from shortlist_engine.data.event_log import EventLog
from shortlist_engine.offline.evaluation.trials import Trial
from shortlist_engine.offline.training.replay import Case
from shortlist_engine.pipeline.history import Timeline, with_timeline
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.snapshots import Defaults

_Result = TypeVar("_Result")


class Questions:
    """A sample of a trial's moments, among those that have a right answer."""

    def __init__(self, trial: Trial, most: int, repeats: bool) -> None:
        self.trial, self.repeats = trial, repeats
        whole = self.replay = trial.replay
        self._firsts = dict(zip(whole.moments.starts.tolist(), whole.moments.firsts.tolist(), strict=True))
        untrained, truths = Model.of(whole.earlier, {}, Defaults(candidates={}, fast="")), list[Rows]()
        while len(truths) < len(whole) and (
            short := (most or len(whole)) - sum(len(each) > 0 for each in truths)
        ):
            self.replay = whole[len(truths) : len(truths) + short]
            truths += self.each(untrained, Plan({}, {}), lambda case: case.wanted(repeats))
        answerable = np.flatnonzero([len(truth) for truth in truths])
        self.replay = replace(whole, moments=whole.moments.select(answerable))
        self.truths, self.users = [truths[at] for at in answerable], self.replay.moments.users
        self.skipped = self._skipped(looked_at=whole.moments.users[: len(truths)])

        raters = np.flatnonzero(_rates(whole.earlier) & _rates(trial.later))
        raters = np.random.default_rng(trial.config.training.seed).permutation(raters)[: most or None]
        self.ratings = {user: _ratings(trial.later, user) for user in sorted(raters.tolist())}

    def each(self, model: Model, plan: Plan, ask: Callable[[Case], _Result]) -> list[_Result]:
        return self.replay.each(
            model, plan, lambda case: ask(self._as_guest(case) if self.trial.as_guests else case)
        )

    def _as_guest(self, case: Case) -> Case:
        data, first, query = self.replay.earlier, self._firsts[case.number], Query(now=case.query.now)
        session = self.replay.events.select(slice(first, case.number))
        session = session._replace(times=np.full(len(session.times), query.now))  # as a request's are
        log = EventLog(session, data.types, data.meaning, inline=len(session.items))
        with_timeline(query, Timeline.of(log), case.model)
        return case._replace(query=query)

    def _skipped(self, looked_at: Rows) -> dict[str, int]:
        """How many users are not scored, by the reason."""
        earlier, asked = self.replay.earlier, np.unique(self.trial.replay.moments.users)
        new = (np.diff(earlier.sequences.indptr) == 0) & (np.diff(self.trial.later.sequences.indptr) > 0)
        new[asked] = False
        unsampled, scored = len(asked) - len(np.unique(looked_at)), len(np.unique(self.users))
        counts = {
            f"they liked no{'' if self.repeats else ' new'} item in the held-out events": earlier.n_users
            - scored
            - unsampled
            - new.sum(),
            "they liked nothing in the training events": new.sum() + self.trial.strangers,
            "they are not in the sample": unsampled,
        }
        return {why: int(count) for why, count in counts.items() if count}


def _rates(data: Dataset) -> np.ndarray:
    return np.diff(data.ratings.indptr) > 0


def _ratings(data: Dataset, user: int) -> tuple[Rows, Floats]:
    own = slice(data.ratings.indptr[user], data.ratings.indptr[user + 1])
    return data.ratings.indices[own], data.ratings.data[own]
