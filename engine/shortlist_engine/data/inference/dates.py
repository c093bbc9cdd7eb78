"""When "now" is, and which dates are strays."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shortlist_engine.data.durations import DAY
from shortlist_engine.data.events import Events, Times
from shortlist_engine.data.inference.poll import FEW, MINORITY, Poll

if TYPE_CHECKING:
    from shortlist_engine.kernels.arrays import Rows

_WEEK, _YEAR = 7 * DAY, 365 * DAY
_CROWD = 100  # so many people are never all strays


class Period(NamedTuple):
    """A time outside `first` to `last` is a stray. All are NaN where no event has a time."""

    first: float
    now: float
    last: float


def redated(times: Times, covered: Period) -> Times:
    """The times with none after "now": one just past it becomes it, and a stray becomes NaN."""
    first, now, last = covered
    return np.where((times >= first) & (times <= last), np.minimum(times, now), np.nan)


def time_scale(times: Times, users: Rows, now: float) -> float:
    """The age of the median event in seconds, from which half-lives are chosen; 0 if none has a time."""
    dated = Poll.of(times, users)
    return now - dated.median() if dated else 0.0


def first_seen(events: Events, n_items: int) -> Times:
    """(items,) the time of each item's first event: infinite with no event, and NaN if it is unknown."""
    first = np.full(n_items, np.inf)
    first[events.items] = np.nan
    np.fmin.at(first, events.items, events.times)
    undated = np.isnan(events.times)
    # Where much of the history has no dates, an item that appears in that part may be of any age.
    poll = Poll.of(undated.astype(np.int8), events.users)
    if poll.share(poll.values > 0) > MINORITY:
        first[events.items[undated]] = np.nan
    return first


def period(times: Times, users: Rows) -> Period:
    """The stretch of time that the events cover, strays aside. Without any, "now" is the latest time.

    `times` and `users` (rows from 0) are (events,), in any order.
    """
    dated = Poll.of(times, users)
    if not dated:
        return Period(np.nan, np.nan, np.nan)
    # Among real dates, those at the start of 1970 stand for "unknown", however many they are.
    real = dated.values > 10 * _YEAR
    if dated.share(real) > MINORITY and dated.people(real) > FEW:
        dated = dated.where(np.abs(dated.values) > DAY)
    ahead = _far_future(times, dated)
    dated = dated.where(dated.values < ahead)
    start, end = dated.quantile(MINORITY), dated.quantile(1 - MINORITY)
    now = _reached(np.where(times < ahead, times, np.nan), users)
    return Period(start - max(10 * (end - start), 5 * _YEAR), now, now + max((end - start) / 4, _WEEK))


def _far_future(times: Times, dated: Poll) -> float:
    """What has yet to happen is believed only up to the first long gap. This is the time after that gap."""
    clock, middle = time.time(), dated.median()
    span = middle - dated.quantile(MINORITY)
    longest = max(span / 2, _WEEK) if middle <= clock else max(2 * span, _YEAR)
    ahead = np.unique(times[times > max(middle, clock)])
    return ahead[np.diff(ahead, prepend=max(middle, clock)) > longest].min(initial=np.inf)


def _reached(times: Times, users: Rows) -> float:
    """The latest time, unless a few people are far ahead of the pace at which the others were last seen."""
    latest = np.full(users.max() + 1, np.nan)
    np.fmax.at(latest, users, times)
    latest = np.sort(latest[~np.isnan(latest)])[::-1]
    few = min(max(FEW, len(latest) // 100), _CROWD, len(latest) // 10)
    pause = 2 * (latest[few] - latest[min(3 * few + 2, len(latest) - 1)])  # the longest that is no gap
    while few and latest[few - 1] - latest[few] <= pause:
        few -= 1
    return float(np.max(times, where=times <= latest[few] + pause, initial=-np.inf))
