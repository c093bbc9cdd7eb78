"""Chooses the events to replay, and the moments among them at which a user is asked about.

Dated events are cut at one point in time. For a user with no dates, position stands in for time, and with no
order either, events are held out at random.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shortlist_engine.api import Action, Dataset, Events, Floats, Mask, Rows
from shortlist_engine.data import mapped, splits
from shortlist_engine.data.events import Times
from shortlist_engine.data.feed import shows_interest
from shortlist_engine.data.inference.poll import Poll

_SHARES = 0.15, 0.3  # of the dated events: the more, the further they fall short of giving `_STEPS`
_STEPS = 5000
_MOST_EVENTS = 300_000  # or the slow models would be far staler than in service
_LABELS = 10_000  # where undated users are few, each gives several
_ORDER_SECONDS = 600  # the lines of one order may be dated so far apart


class Moments(NamedTuple):
    """Users at moments. Each has done `events[first:start]`, and next does `events[start:end]`."""

    users: Rows
    firsts: Rows
    starts: Rows
    ends: Rows
    times: Times  # when the user is asked, or -∞ with no dates
    weights: Floats  # about 1

    def select(self, which: slice | np.ndarray) -> "Moments":
        return Moments._make(array[which] for array in self)


def hold_out(data: Dataset, seed: int) -> tuple[str, Mask]:
    """How, in words, and which events."""
    events, held, ways = data.events, np.zeros(len(data.events.users), bool), []
    timed = _timed(events)
    dated = ~np.isnan(events.times) & timed
    begins = np.concatenate([_steps(data, shard, timed, seed) for _, shard in events.shards()])
    if dated.any():
        steps = int(np.count_nonzero(begins & dated))
        share = min(np.clip(_STEPS / max(steps, 1), *_SHARES), _MOST_EVENTS / np.count_nonzero(dated))
        times = events.times[dated]
        # A bot's flood at the end must leave room for the people before it.
        cut = min(
            float(np.quantile(times, 1 - share, method="higher")),
            Poll.of(events.times, events.users).quantile(1 - share / 2),
        )
        held = events.times >= max(cut, times.min(where=times > times.min(), initial=np.inf))
        ways.append("after one point in time")
    undated = (np.bincount(events.users[dated], minlength=data.n_users) == 0)[events.users]
    if undated.any():
        own = undated & (_latest_steps(data, begins) if data.ordered else splits.at_random(data, 0.1, seed))
        if (count := np.count_nonzero(own)) > _MOST_EVENTS:
            own &= (np.random.default_rng(seed).random(data.n_users) < _MOST_EVENTS / count)[events.users]
        held |= own
        ways.insert(int(undated.mean() < 0.5), "each user's latest" if data.ordered else "at random")
    return ways[0], held


def moments(data: Dataset, held: Mask, seed: int) -> tuple[Events, Moments]:
    """The events of users who have held-out ones, with those last; and each such step that has a history."""
    *columns, starts, ends = mapped.joined(_held_steps(data, held, seed))
    events, cut = Events._make(columns), np.fmin.reduce(data.events.times[held], initial=np.inf)
    users = events.users[starts]
    times, weights = _asked(events.times, starts, ends - starts, cut, seed)
    return events, Moments(
        users, events.users.searchsorted(users).astype(np.int32), starts, ends, times, weights
    )


def _held_steps(data: Dataset, all_held: Mask, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
    """For each shard, its part of the events of `moments`, and where in those the steps start and end."""
    timed, done = _timed(data.events), 0
    asked = np.bincount(data.events.users[all_held], minlength=data.n_users) > 0
    for at, shard in data.events.shards():
        order = np.argsort(2 * shard.users.astype(np.int64) + all_held[at], kind="stable")
        events, held = shard.select(order), all_held[at][order]
        begins = _steps(data, events, timed, seed)
        if not data.ordered:  # What was held out at random is one step.
            begins &= (~np.isnan(events.times) & timed) | ~held
        begins[1:] |= held[1:] != held[:-1]
        own = asked[events.users]
        events, held, begins = events.select(own), held[own], begins[own]
        first = np.diff(events.users, prepend=-1) > 0
        starts = np.flatnonzero(begins | first).astype(np.int32)
        ends = np.append(starts[1:], np.int32(len(first)))[: len(starts)]
        wanted = np.logical_or.reduceat(_interest(data, events), starts) if len(starts) else held
        kept = held[starts] & wanted & ~first[starts]
        yield *events, starts[kept] + done, ends[kept] + done
        done += len(first)


def _asked(times: Times, starts: Rows, sizes: Rows, cut: float, seed: int) -> tuple[Times, Floats]:
    """When each step is asked for, and how much it counts.

    The next click is asked for just before it. The next basket is asked for at any time since the last one,
    so one that follows within the hour is seldom the answer, and counts for little.
    """
    rng = np.random.default_rng(seed)
    gaps = np.nan_to_num(times[starts] - times[starts - 1])
    # Steps are baskets as far as the data is made of them. A lone item may be one, and two clicks may not.
    basket = rng.random(len(sizes)) < (sizes[sizes > 1].sum() / max(sizes.sum(), 1)) ** 2
    usual = np.median(gaps[basket]) if basket.any() else 0
    weights = np.where(basket & (usual > 0), 2 * (gaps + usual / 20) / (gaps + usual + 1e-9), 1)
    waits = np.fmin(gaps, times[starts] - cut) * basket * rng.random(len(starts))
    return np.nan_to_num(times[starts] - waits, nan=-np.inf), weights.astype(np.float32)


def _timed(events: Events) -> bool:
    """Whether the times say anything. One time for all does not."""
    return bool(np.fmax.reduce(events.times, initial=-np.inf) > np.fmin.reduce(events.times, initial=np.inf))


def _interest(data: Dataset, events: Events) -> Mask:
    return shows_interest(events, data.type_actions[events.types], data.meaning)


def _steps(data: Dataset, events: Events, timed: bool, seed: int) -> Mask:
    """Where each step begins. A step is a click, or a whole basket: what has one time, or is one order."""
    bought = data.type_actions[events.types] == Action.PURCHASE
    dated, gaps = ~np.isnan(events.times) & timed, np.diff(events.times)
    grouped = (events.groups[1:] == events.groups[:-1]) & (events.groups[1:] >= 0)
    one_order = bought[1:] & bought[:-1] & (grouped | ((events.groups[1:] < 0) & (gaps <= _ORDER_SECONDS)))
    together = np.where(dated[1:], (gaps == 0) | one_order, grouped) & (events.users[1:] == events.users[:-1])
    begins = np.append(True, ~together)[: len(bought)]

    # A user with only one step is asked at a point inside it: the session or the cart so far.
    bounds = np.flatnonzero(np.diff(events.users, prepend=-1, append=-1))
    steps = np.diff(np.append(0, np.cumsum(begins))[bounds])
    lone = np.flatnonzero((steps == 1) & (np.diff(bounds) > 1))
    cuts = np.random.default_rng(seed).integers(bounds[lone] + 1, bounds[lone + 1])
    begins[cuts] = True
    if data.ordered:
        begins[cuts[~bought[cuts] & (cuts + 1 < bounds[lone + 1])] + 1] = True
    return begins


def _latest_steps(data: Dataset, begins: Mask) -> Mask:
    """Each user's latest steps that show interest: up to a fifth of them, and never the only one."""
    events = data.events
    starts = np.flatnonzero(begins)
    liked, users = np.logical_or.reduceat(_interest(data, events), starts), events.users[starts]
    lengths = np.bincount(users[liked], minlength=data.n_users)
    most = max(_LABELS // max(int((lengths > 1).sum()), 1), 1)
    counts = np.minimum(np.clip(lengths // 5, 1, most), lengths - 1)
    to_come = np.cumsum(lengths)[users] - np.cumsum(liked)  # liked steps after this one
    return (to_come < counts[users])[np.cumsum(begins) - 1]
