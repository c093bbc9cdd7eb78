"""Chooses the events to replay, and the moments among them at which a user is asked about.

Dated events are cut at one point in time. For a user with no dates, position stands in for time, and with no
order either, events are held out at random.
"""

from typing import NamedTuple

import numpy as np

from shortlist_engine.api import Action, Dataset, Events, Floats, Mask, Rows
from shortlist_engine.data import splits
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
    dated = _dated(events)
    if dated.any():
        steps = int((_steps(data, events, seed) & dated).sum())
        share = min(np.clip(_STEPS / max(steps, 1), *_SHARES), _MOST_EVENTS / np.count_nonzero(dated))
        times = events.times[dated]
        # A bot's flood at the end must leave room for the people before it.
        cut = min(
            float(np.quantile(times, 1 - share, method="higher")),
            Poll.of(events.times, events.users).quantile(1 - share / 2),
        )
        held = events.times >= max(cut, times[times > times.min()].min())
        ways.append("after one point in time")
    undated = (np.bincount(events.users[dated], minlength=data.n_users) == 0)[events.users]
    if undated.any():
        held |= undated & (_latest_steps(data, seed) if data.ordered else splits.at_random(data, 0.1, seed))
        ways.insert(int(undated.mean() < 0.5), "each user's latest" if data.ordered else "at random")
    return ways[0], held


def moments(data: Dataset, held: Mask, seed: int) -> tuple[Events, Moments]:
    """The events with each user's held-out ones last, and every step among those that has a history."""
    order = np.lexsort((held, data.events.users))
    events, held = data.events.select(order), held[order]
    first = np.searchsorted(events.users, events.users).astype(np.int32)
    begins = _steps(data, events, seed)
    if not data.ordered:  # What was held out at random is one step.
        begins &= _dated(events) | ~held
    begins[1:] |= held[1:] != held[:-1]
    starts = np.flatnonzero(begins | (first == np.arange(len(first)))).astype(np.int32)
    ends = np.append(starts[1:], np.int32(len(first)))[: len(starts)]
    wanted = np.logical_or.reduceat(_interest(data, events), starts) if len(starts) else held
    kept = held[starts] & wanted & (first[starts] < starts)
    starts, ends = starts[kept], ends[kept]
    times, weights = _asked(
        events.times, starts, ends - starts, np.fmin.reduce(events.times[held], initial=np.inf), seed
    )
    return events, Moments(events.users[starts], first[starts], starts, ends, times, weights)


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


def _dated(events: Events) -> Mask:
    """One time for all says nothing."""
    dated = ~np.isnan(events.times)
    return dated & (
        np.fmax.reduce(events.times, initial=-np.inf) > np.fmin.reduce(events.times, initial=np.inf)
    )


def _interest(data: Dataset, events: Events) -> Mask:
    return shows_interest(events, data.type_actions[events.types], data.meaning)


def _steps(data: Dataset, events: Events, seed: int) -> Mask:
    """Where each step begins. A step is a click, or a whole basket: what has one time, or is one order."""
    bought = data.type_actions[events.types] == Action.PURCHASE
    dated, gaps = _dated(events), np.diff(events.times)
    grouped = (events.groups[1:] == events.groups[:-1]) & (events.groups[1:] >= 0)
    one_order = bought[1:] & bought[:-1] & (grouped | ((events.groups[1:] < 0) & (gaps <= _ORDER_SECONDS)))
    together = np.where(dated[1:], (gaps == 0) | one_order, grouped) & (events.users[1:] == events.users[:-1])
    begins = np.append(True, ~together)[: len(bought)]

    # A user with only one step is asked at a point inside it: the session or the cart so far.
    bounds = np.searchsorted(events.users, np.arange(data.n_users + 1))
    lone = np.flatnonzero(
        (np.bincount(events.users[begins], minlength=data.n_users) == 1) & (np.diff(bounds) > 1)
    )
    cuts = np.random.default_rng(seed).integers(bounds[lone] + 1, bounds[lone + 1])
    begins[cuts] = True
    if data.ordered:
        begins[cuts[~bought[cuts] & (cuts + 1 < bounds[lone + 1])] + 1] = True
    return begins


def _latest_steps(data: Dataset, seed: int) -> Mask:
    """Each user's latest steps that show interest: up to a fifth of them, and never the only one."""
    events = data.events
    begins = _steps(data, events, seed)
    starts = np.flatnonzero(begins)
    liked, users = np.logical_or.reduceat(_interest(data, events), starts), events.users[starts]
    lengths = np.bincount(users[liked], minlength=data.n_users)
    most = max(_LABELS // max(int((lengths > 1).sum()), 1), 1)
    counts = np.minimum(np.clip(lengths // 5, 1, most), lengths - 1)
    to_come = np.cumsum(lengths)[users] - np.cumsum(liked)  # liked steps after this one
    return (to_come < counts[users])[np.cumsum(begins) - 1]
