"""Replays held-out events through the serving code, asking about each user just before they act."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import (
    Dataset,
    Eligible,
    Events,
    Floats,
    Interactions,
    Mask,
    Query,
    Rows,
    Run,
    entries,
)
from shortlist_engine.config import EventsConfig
from shortlist_engine.data import mapped
from shortlist_engine.data.build import with_events
from shortlist_engine.data.event_log import EventLog
from shortlist_engine.data.feed import shows_interest
from shortlist_engine.offline.accuracy import accuracy
from shortlist_engine.offline.training import holdout
from shortlist_engine.pipeline.history import Timeline, with_timeline
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.run import run

K = 20
_MOMENTS_A_USER = 100  # so that no bot teaches the rankers
_RELEASE_EVERY = 16  # moments
_Result = TypeVar("_Result")


class Case(NamedTuple):
    """One user at one moment, with a model and a plan that know only what had happened by then."""

    model: Model
    plan: Plan
    query: Query
    existing: Eligible  # the items that were known. Hidden ones are among them, as they were on offer then.
    next_items: Rows  # what the user liked next, each once
    strengths: Floats  # of those
    weight: float  # how much the moment counts, about 1
    number: int  # the same whenever this moment is replayed

    def eligible(self, repeats: bool) -> Eligible:
        history = self.query.history
        return self.existing.without(history.items[history.strengths < 0] if repeats else self.query.seen)

    def wanted(self, repeats: bool) -> Rows:
        """The right answers."""
        seen = self.query.seen
        return (
            self.next_items if repeats else self.next_items[~(self.next_items[:, None] == seen).any(axis=1)]
        )

    @property
    def hit_weight(self) -> float:
        """How much one right answer counts. A large basket tells more than a small one, but not much more."""
        return self.weight * max(len(self.next_items), 1) ** -0.85

    def labels(self, items: Rows) -> Floats:
        return ((items[:, None] == self.next_items) @ self.strengths).astype(np.float32)


@dataclass(frozen=True)
class Replay:
    """The moments are in random order, so a slice is a sample."""

    earlier: Dataset  # knows nothing of the held-out events
    events: Events  # of the users who have held-out ones, with those last
    moments: holdout.Moments
    feed: Interactions  # the held-out events that have times
    likes: sp.csr_array  # (users, items) strengths in the end, so that what was returned is no right answer
    threads: int

    @classmethod
    def of(cls, data: Dataset, held: Mask, config: EventsConfig, seed: int, threads: int) -> Self:
        config = config.model_copy(update={"ordered": data.ordered})
        earlier, later = with_events(data, data.events.kept(~held), config), data.events.select(held)
        events, moments = holdout.moments(data, held, seed)
        moments = moments.select(np.random.default_rng(seed).permutation(len(moments.users)))
        moments = moments.select(_occurrences(moments.users) < _MOMENTS_A_USER)
        feed = Interactions.among(data, later)
        feed = feed.select(slice(None) if earlier.now <= feed.times.min(initial=np.inf) else slice(0))
        return cls(earlier, events, moments, feed, data.likes, threads)

    def __getitem__(self, part: slice) -> Self:
        return replace(self, moments=self.moments.select(part))

    def __len__(self) -> int:
        return len(self.moments.users)

    def divided(self, most: int, share: float) -> tuple[Self, Self]:
        """About `share` of the moments, but at most `most`; and those of all the other users."""
        users = self.moments.users
        size = min(most, int(len(self) * share))
        order = np.random.default_rng(0).permutation(self.earlier.n_users)[users]
        apart = order < np.partition(order, size)[size] if size else np.zeros(len(self), bool)
        return replace(self, moments=self.moments.select(apart)), replace(
            self, moments=self.moments.select(~apart)
        )

    def each(self, model: Model, plan: Plan, ask: Callable[[Case], _Result]) -> list[_Result]:
        """Ask something at every moment. `model` is left as it is."""
        known = np.searchsorted(
            self.feed.times, self.moments.times
        )  # how much of the feed is strictly earlier
        blocks = np.array_split(np.argsort(known, kind="stable"), self.threads)
        by_user = (
            *self.events,
            *self.earlier.events,
            *self.earlier.histories,
            self.likes.data,
            self.likes.indices,
        )

        def replayed(numbers: np.ndarray) -> list[_Result]:
            own = model.restarted() if len(self.feed.times) else model
            own_plan, existing, done = plan.on(own), model.described_or_taken(), 0
            results: list[_Result] = []
            eligible = Eligible(existing)
            for number in numbers.tolist():
                if len(results) % _RELEASE_EVERY == 0:  # A user's pages are seldom read twice.
                    mapped.release_only(by_user)
                if known[number] > done:
                    news, done = self.feed.select(slice(done, known[number])), known[number]
                    own.follow(news)
                    if not existing[news.items].all():
                        existing[news.items] = True
                        eligible = Eligible(existing)
                results.append(ask(self._case(own, own_plan, eligible, number)))
            return results

        found = [each for part in Run(threads=self.threads).map(replayed, zip(blocks)) for each in part]
        mapped.release()
        return [found[place] for place in np.argsort(np.concatenate(blocks)).tolist()]

    def ndcg(self, model: Model, plan: Plan, repeats: bool = False) -> Floats:
        """NDCG@20 at each moment that has a right answer."""

        def ask(case: Case) -> tuple[Rows, Rows] | None:
            if not len(wanted := case.wanted(repeats)):
                return None
            return run(case.model, case.plan, case.query, case.eligible(repeats), K).top()[0], wanted

        found = [each for each in self.each(model, plan, ask) if each]
        return (
            accuracy([each[0] for each in found], [each[1] for each in found], K)["ndcg"].astype(np.float32)
            if found
            else np.empty(0, np.float32)
        )

    def _case(self, model: Model, plan: Plan, existing: Eligible, number: int) -> Case:
        user, first, start, end = (int(array[number]) for array in self.moments[:4])
        data = self.earlier
        query = model.histories.query(user)
        if not len(query.history.items) and not query.attributes:
            query.user = -1  # as in service, where a snapshot has no row for a newcomer
        if start - first > len(query.events.items):
            log = EventLog(self.events.select(slice(first, start)), data.types, data.meaning)
            with_timeline(query, Timeline.of(log), model)
        query.now = model.clock.now
        step = self.events.select(slice(start, end))
        items = np.unique(step.items[shows_interest(step, data.type_actions[step.types], data.meaning)])
        strengths = entries(self.likes, np.array([user], np.int32), items)[0]
        return Case(
            model,
            plan,
            query,
            existing,
            items[strengths > 0],
            strengths[strengths > 0],
            self.moments.weights[number],
            start,
        )


def _occurrences(values: Rows) -> np.ndarray:
    """How often each value has come before."""
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), int)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
