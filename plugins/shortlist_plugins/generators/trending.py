"""What many people are taking right now."""

from functools import cached_property
from typing import ClassVar, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from shortlist_engine.api import (
    DAY,
    HOUR,
    Choices,
    Cost,
    Dataset,
    DenseScores,
    Eligible,
    Floats,
    Generator,
    Interactions,
    Mask,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    exp2,
    kernel,
    log,
    top_k,
)

Doubles = NDArray[np.float64]

_SCALES = {"minutes": 600, "hour": HOUR, "hours": 6 * HOUR, "day": DAY, "week": 7 * DAY}
_NONE = -1e18  # the logarithm of a count of nothing, since a state must be finite
_PAIRS = 2**18  # of a user and an item, remembered so that each person counts once
_LEADERS = 512  # the items whose order is kept up to date
_CROWD = 100  # a share of fewer people than this says little


class TrendingParams(Settings):
    mode: Literal["recent", "rising"] = "recent"
    """Count people with one half-life, or add up an item's shares of the last minutes, hours and days."""


class TrendingConfig(TrendingParams):
    half_life_hours: float = Field(720.0, gt=0)
    """In the mode `recent`, a person counts half as much after this long."""


class TrendingState(TypedDict):
    # (half-lives, items + 1) log2 Σ 2^((time − origin) / half-life) over people; the last column sums.
    logs: Doubles
    seen: Doubles  # (2, items) the first and last times after the origin; the first is later if never
    origin: float | None  # the time of the training's newest event


class Trending(Generator[TrendingConfig, TrendingParams, TrendingState]):
    """Live counts of people, decayed at several half-lives. It is also the fallback.

    count(i) = Σ 2^(−age / half-life) over the people who took i, each by their latest event.
    """

    name = "trending"
    default = True
    personal = False
    reason = "Popular right now."
    cost = Cost(top=6, at=2, detail=10)
    details = (*_SCALES, "blend", "age", "idle", "since_visit")
    space: ClassVar = {"half_life_hours": (0.5, 10_000.0)}

    def __init__(self, state: TrendingState, config: TrendingConfig) -> None:
        super().__init__(state, config)
        origin = np.nan if state["origin"] is None else state["origin"]
        logs = state["logs"][-1, :-1]
        least = np.partition(logs, -_LEADERS)[-_LEADERS] if len(logs) > _LEADERS else _NONE
        leaders = np.flatnonzero((logs >= least) & (logs > _NONE)).astype(np.int32)
        leaders = leaders[np.argsort(-logs[leaders], kind="stable")][:_LEADERS]
        self._counts = _Counts(state["logs"], state["seen"], leaders, _half_lives(config), origin, 0.0)
        self._pairs: tuple[NDArray[np.int64], Doubles] | None = None  # hashes and latest times

    @classmethod
    def choices(cls, data: Dataset, config: TrendingConfig) -> Choices:
        if not data.time_scale:
            return {}
        long = max(round(data.time_scale / 2 / HOUR), 168)
        return {"half_life_hours": [long, *(hours for hours in (168, 24, 6, 1) if hours < long)]}

    @classmethod
    def fit(cls, data: Dataset, config: TrendingConfig, run: Run) -> TrendingState:
        liked = data.histories.strengths > 0
        items, times = data.histories.items[liked], data.histories.times[liked] - data.now
        undated = np.isnan(times)
        times[undated] = np.fmin.reduce(times, initial=0)
        logs = np.full((len(_SCALES) + 1, data.n_items + 1), _NONE)
        for row, half_life in enumerate(_half_lives(config)):
            # What has no date is no news: it counts only in the last row, as the oldest.
            weights = np.exp2(times / half_life) * (~undated | (row == len(_SCALES)))
            counts = np.append(np.bincount(items, weights, data.n_items), weights.sum())
            np.log2(counts, out=logs[row], where=counts > 0)
        seen = _never(data.n_items)
        np.minimum.at(seen[0], items, times)
        np.maximum.at(seen[1], items, times)
        return {"logs": logs, "seen": seen, "origin": None if np.isnan(data.now) else data.now}

    def follow(self, events: Interactions) -> None:
        old = self._counts
        logs, seen, size = old.logs, old.seen, int(events.items.max()) + 1
        if self._pairs is None or size > seen.shape[1]:  # which also leaves the state as it is
            more = max(size - seen.shape[1], 0) and size + size // 64 - seen.shape[1]
            logs = np.hstack([logs[:, :-1], np.full((len(logs), more), _NONE), logs[:, -1:]])
            seen = np.hstack([seen, _never(more)])
        self._pairs = self._pairs or (np.zeros(_PAIRS, np.int64), np.zeros(_PAIRS))
        origin = events.times.max() if np.isnan(old.origin) else old.origin
        times = events.times - origin
        _count(events.users, events.items, times, old.half_lives, logs, seen, *self._pairs)
        leaders = _leaders(old.leaders, events.items, logs[-1])
        self._counts = _Counts(logs, seen, leaders, old.half_lives, origin, max(old.now, times.max()))

    def score(self, query: Query, params: TrendingParams) -> Scores:
        return self._counts.rising if params.mode == "rising" else self._counts

    def reason_for(self, query: Query, item: int, params: TrendingParams) -> str | None:
        lately, at_all = self._counts.stands_out(item)
        return self.reason if lately else "Popular with other people." if at_all else None

    def detail(self, query: Query, scores: Scores, items: Rows, params: TrendingParams) -> Floats:
        counts = self._counts
        times = query.history.times
        visited = (times[-1] if len(times) else np.nan) - counts.origin
        return _details(items, counts.logs, counts.seen, counts.half_lives, counts.now, visited)


class _Counts(Scores):
    """The counts as of one moment. Its scores are those of the mode `recent`."""

    def __init__(
        self, logs: Doubles, seen: Doubles, leaders: Rows, half_lives: Doubles, origin: float, now: float
    ) -> None:
        self.logs, self.seen, self.leaders, self.half_lives, self.origin = (
            logs,
            seen,
            leaders,
            half_lives,
            origin,
        )
        self.now = float(now)  # after the origin
        self._recent = logs[-1, :-1], self.now / half_lives[-1]

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        items, scores = _first(self.leaders, *self._recent, eligible.mask, k)
        enough = len(items) == k or len(self.leaders) < _LEADERS
        return (items, scores) if enough else self._everything.top(k, eligible)

    def at(self, items: Rows) -> Floats:
        return _decayed(items, *self._recent)

    @cached_property
    def _everything(self) -> Scores:
        return DenseScores(self._decayed(len(_SCALES))[:-1], floor=0)

    @cached_property
    def rising(self) -> Scores:
        """One person makes no trend, so each count is taken less one. The long count settles ties."""
        counts = [self._decayed(row) for row in range(len(self.logs))]
        shares = [np.maximum(each[:-1] - 1, 0) / (each[-1] + _CROWD) for each in counts]
        return DenseScores(sum(shares[:-1], shares[-1] / 100), floor=0)

    def stands_out(self, item: int) -> tuple[bool, bool]:
        """Whether several people took it, and more than took most items: within about a week, and at all."""
        if item >= self.seen.shape[1]:
            return False, False
        above = self.logs[:, item] - self.now / self.half_lives >= self._bars
        return bool(above[:-1].any()), bool(above[-1])

    @cached_property
    def _bars(self) -> Doubles:
        counts = (self._decayed(row)[:-1] for row in range(len(self.logs)))
        return np.log2(np.maximum([np.quantile(each, 0.75) for each in counts], 2))

    def _decayed(self, row: int) -> Floats:
        return _decayed(
            np.arange(self.logs.shape[1], dtype=np.int32), self.logs[row], self.now / self.half_lives[row]
        )


def _half_lives(config: TrendingConfig) -> Doubles:
    return np.array([*_SCALES.values(), config.half_life_hours * HOUR], float)


def _never(items: int) -> Doubles:
    return np.repeat([[-_NONE], [_NONE]], items, axis=1)


@kernel
def _count(
    users: NDArray[np.int64],
    items: Rows,
    times: Doubles,
    half_lives: Doubles,
    logs: Doubles,
    seen: Doubles,
    pairs: NDArray[np.int64],
    latest: Doubles,
) -> None:
    """Add 2^(time / half-life) for each event, less what the same person's last one on that item added."""
    for user, item, moment in zip(users, items, times):  # noqa: B905
        pair = user + item * 0x2545F4914F6CDD1D
        slot = (pair ^ (pair >> 29)) & (len(pairs) - 1)
        gap = moment - latest[slot] if pairs[slot] == pair else np.inf
        seen[0, item], seen[1, item] = min(seen[0, item], moment), max(seen[1, item], moment)
        if gap > 1e-3:
            pairs[slot], latest[slot] = pair, moment
            for row, half_life in enumerate(half_lives):
                added = moment / half_life + np.log2(-np.expm1(-gap / half_life * np.log(2)))
                logs[row, item] = np.logaddexp2(logs[row, item], added)
                logs[row, -1] = np.logaddexp2(logs[row, -1], added)


@kernel
def _leaders(old: Rows, taken: Rows, logs: Doubles) -> Rows:
    """The highest items, best first, after some were taken. Time alone does not change their order."""
    leaders, count = np.empty(_LEADERS + 1, np.int32), len(old)
    for at in range(count):
        leaders[at] = old[at]
    rising, kept = np.unique(taken), 0
    for leader in leaders[:count]:
        at, leaders[kept] = np.searchsorted(rising, leader), leader
        kept += at == len(rising) or rising[at] != leader
    for item in rising:
        at = kept
        while at and (logs[item], -item) > (logs[leaders[at - 1]], -leaders[at - 1]):
            leaders[at], at = leaders[at - 1], at - 1
        leaders[at], kept = item, min(kept + 1, _LEADERS)
    return leaders[:kept]


@kernel
def _decayed(items: Rows, logs: Doubles, shift: float) -> Floats:
    counts = np.empty(len(items), np.float32)
    for at, item in enumerate(items):
        counts[at] = logs[item] - shift if item < len(logs) else _NONE
    for at in range(len(counts)):
        counts[at] = exp2(counts[at])
    return counts


@kernel
def _first(leaders: Rows, logs: Doubles, shift: float, allowed: Mask, k: int) -> tuple[Rows, Floats]:
    """Up to k allowed leaders whose counts have not decayed to nothing, and those counts."""
    items, count = np.empty(k + 1, np.int32), 0
    for item in leaders:
        items[count] = item
        count += item < len(allowed) and allowed[item]
        if count >= k:
            break
    items = items[: min(count, k)]
    # An event that is being counted right now may have changed their order.
    return top_k(items, _decayed(items, logs, shift), allowed, k, 0.0)


@kernel
def _details(
    items: Rows, logs: Doubles, seen: Doubles, half_lives: Doubles, now: float, visited: float
) -> Floats:
    """Each item's share of the people at each half-life, their sum, and the hours since its first and last.

    The last row is how long after the user's last event it was first taken. All are on log scales.
    """
    scales, one = len(half_lives) - 1, np.float32(1)
    visited = min(visited, now) if np.isfinite(visited) else now
    out = np.zeros((scales + 4, len(items)), np.float32)
    blend, age, idle, since = out[scales], out[scales + 1], out[scales + 2], out[scales + 3]
    for row in range(scales):
        shift = now / half_lives[row]
        shares, total = out[row], shift + np.logaddexp2(logs[row, -1] - shift, 0.0)
        for at, item in enumerate(items):
            shares[at] = max(logs[row, item] - total, -24.0) if item < seen.shape[1] else -24.0
        for at in range(len(items)):
            blend[at] += exp2(shares[at])
    for at, item in enumerate(items):
        known = item < seen.shape[1] and seen[0, item] <= seen[1, item]
        first, last = (seen[0, item], seen[1, item]) if known else (now, now)
        age[at], idle[at], since[at] = (now - first) / HOUR, (now - last) / HOUR, (first - visited) / HOUR
    for at in range(len(items)):
        blend[at], after = log(blend[at]) * np.float32(1 / np.log(2)), since[at]
        since[at] = np.copysign(log(abs(after) + np.sqrt(after * after + one)), after)
    for hours in (age, idle):
        for at in range(len(items)):
            hours[at] = log(one + max(hours[at], np.float32(0)))
    return out
