"""The feed of everyone's latest events, and the clock that it drives. See docs/live.md."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.data.dataset import Dataset
from shortlist_engine.data.durations import HOUR
from shortlist_engine.data.event_types import Action
from shortlist_engine.data.events import Events, Selection, Times
from shortlist_engine.data.histories import cleaned
from shortlist_engine.data.inference.poll import FEW
from shortlist_engine.data.meaning import Meaning
from shortlist_engine.data.strings import hashes
from shortlist_engine.kernels.arrays import Mask, Rows, kernel

Keys = NDArray[np.int64]

_WEEK = 168 * HOUR
_WITNESSES = 32  # the latest people, whose times the clock goes by
_SKEW = 300.0  # how far ahead a caller's own clock may be


class Interactions(NamedTuple):
    """Events that show interest, oldest first. All arrays are (events,)."""

    users: Keys  # a hash of the id, since most of these users have no row
    items: Rows
    actions: Rows  # an `Action`
    times: Times

    @classmethod
    def of(cls, users: Keys, events: Events, types: Sequence[str], meaning: Meaning) -> "Interactions":
        """From events in any order, with the key of each one's user. Those with no time are left out."""
        actions = meaning.table(types).actions[events.types]
        wanted = shows_interest(cleaned(events, types, meaning), actions, meaning)
        kept = np.flatnonzero(wanted & (events.items >= 0) & ~np.isnan(events.times))
        kept = kept[np.argsort(events.times[kept], kind="stable")]
        return cls(users[kept], events.items[kept], actions[kept], events.times[kept])

    @classmethod
    def latest(cls, data: Dataset, count: int) -> "Interactions":
        """The last `count` of a training's, for a generator to start from."""
        times = np.nan_to_num(data.events.times, nan=-np.inf)
        # Twice as many are looked at, since some show no interest.
        start = np.partition(times, -2 * count)[-2 * count] if len(times) > 2 * count else -np.inf
        return cls.among(data, data.events.select(times >= start)).select(slice(-count, None))

    @classmethod
    def among(cls, data: Dataset, events: Events) -> "Interactions":
        """From some of a training's events."""
        users, places = np.unique(events.users, return_inverse=True)
        return cls.of(hashes(data.user_ids.take(users))[places], events, data.types, data.meaning)

    def select(self, which: Selection) -> "Interactions":
        return Interactions(self.users[which], self.items[which], self.actions[which], self.times[which])


def shows_interest(events: Events, actions: Rows, meaning: Meaning) -> Mask:
    positive = (actions >= Action.VIEW) & (actions <= Action.PURCHASE)
    return positive & ~(events.values <= 0) & ~(events.ratings < meaning.dislike_below)


class Clock:
    """The time that the bulk of recent events has reached. It never goes back.

    One person can move it by an hour, or where events are sparse by up to a day. More than a few can move it
    by a week, and only most recent people by more.
    """

    def __init__(self, now: float) -> None:
        self.now = now  # NaN until an event has a time
        self._in_future = now > time.time() + 24 * HOUR
        self._users, self._times = np.zeros(_WITNESSES, np.int64), np.full(_WITNESSES, -np.inf)

    def dated(self, times: Times) -> Times:
        """Where the data lies in the future, what is recorded as happening today happens at its end."""
        if not self._in_future:
            return times
        return np.where(np.abs(times - time.time()) < _WEEK, self.now, times)

    def advance(self, events: Interactions) -> Interactions:
        """Move on by these events, and give them back with none dated after the time that it showed."""
        latest = np.inf if self._in_future else time.time() + _SKEW
        now = min(events.times[len(events.times) // 2], time.time()) if np.isnan(self.now) else self.now
        times, self.now = _advance(events.users, events.times, float(now), latest, self._users, self._times)
        return events._replace(times=times)


@kernel
def _advance(
    users: Keys, times: Times, now: float, latest: float, witnesses: Keys, seen_at: Times
) -> tuple[Times, float]:
    """`witnesses` and `seen_at` are the latest distinct users and their times, newest first."""
    believed = np.empty(len(times))
    for event, moment in enumerate(times):
        if moment <= latest:
            at = 0
            while at < len(witnesses) - 1 and witnesses[at] != users[event]:
                at += 1
            for place in range(at, 0, -1):
                witnesses[place], seen_at[place] = witnesses[place - 1], seen_at[place - 1]
            witnesses[0], seen_at[0] = users[event], moment
            # Twice as long as it took half of the witnesses to come, if that was lately.
            lull = now - seen_at[len(seen_at) // 2]
            step = min(max(2 * lull, HOUR), 24 * HOUR) if lull < _WEEK else HOUR
            if moment > now + step:
                reached = now
                for claim in seen_at:
                    backers = 0
                    for other in seen_at:
                        backers += other >= claim
                    if backers > (FEW if claim <= now + _WEEK else len(seen_at) // 2):
                        reached = max(reached, claim)
                now = reached
            if moment <= now + step:
                now = max(now, moment)
        believed[event] = min(moment, now)
    return believed, now
