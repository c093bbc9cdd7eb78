"""Items that people lately took shortly before or after the same items."""

from typing import ClassVar, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from shortlist_engine.api import (
    Choices,
    Dataset,
    Floats,
    Generator,
    Interactions,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    SparseScores,
    kernel,
)

Numbers = NDArray[np.int64]
Doubles = NDArray[np.float64]

_HOUR = 3600
_LATEST_ITEMS = 10  # of the history
_PEOPLE = 50  # the latest on each of those items
_BACKWARDS = 0.6  # what came before an item counts this much beside what came after
_SHRINK = 3.0  # people, so that a few make no strong neighbour
_ITEM, _BEFORE, _AFTER, _SAME_ITEM, _USER = range(5)


class CovisitsConfig(Settings):
    half_life_hours: float = Field(168.0, gt=0)
    """A co-visit counts half as much after this long."""
    reach: int = Field(5, ge=1, le=50)
    """Two events of one user are a co-visit if they are at most this many events apart."""
    window: int = Field(2**18, ge=16, le=2**24)
    """How many of everyone's latest events are kept."""


class CovisitsState(TypedDict):
    """The latest events of the training, oldest first. The users are renumbered, and so name nobody."""

    users: Numbers
    items: Rows
    times: Doubles


class _Window(NamedTuple):
    """A ring of events, each linked to its neighbours. Event n is at n % size, and a link is an n or -1."""

    links: Numbers  # (size, 5) the item; the user's events before and after; the item's one before; the user
    times: Doubles  # (size,)
    by_item: Numbers  # (items,) each item's latest event
    by_user: Numbers  # (2 · size,) the latest event of the users with each hash
    entered: int  # how many events have
    now: float


class Covisits(Generator[CovisitsConfig, Settings, CovisitsState]):
    """Live co-visits: what people lately took around the history's items. A new item has them at once.

    score(j) = Σ weight(i) · c(i, j) / (people(i) + 3) over the history's latest items i, where c(i, j) sums
    2^(−age / half-life) / distance over the latest people who took i and, a few events away, j.
    """

    name = "covisits"
    default = True
    reason = "Lately, people have been interested in both this and {items}."
    space: ClassVar = {"half_life_hours": (1.0, 2000.0), "reach": (1, 20)}

    def __init__(self, state: CovisitsState, config: CovisitsConfig) -> None:
        super().__init__(state, config)
        links, by_user = np.empty((config.window, 5), np.int64), np.full(2 * config.window, -1)
        self._window = _Window(links, np.empty(config.window), np.empty(0, np.int64), by_user, 0, -np.inf)
        if len(state["items"]):
            self._add(state["users"], state["items"], state["times"])

    @classmethod
    def unfit(cls, data: Dataset, config: CovisitsConfig) -> str | None:
        return None if data.time_scale else "the events have no times"

    @classmethod
    def choices(cls, data: Dataset, config: CovisitsConfig) -> Choices:
        return {"half_life_hours": [168, 24, 1000]}

    @classmethod
    def fit(cls, data: Dataset, config: CovisitsConfig, run: Run) -> CovisitsState:
        events = data.liked_events
        dated = np.flatnonzero(~np.isnan(events.times))
        if len(dated) > config.window:
            dated = dated[
                events.times[dated] >= np.partition(events.times[dated], -config.window)[-config.window]
            ]
        latest = events.select(dated[np.argsort(events.times[dated], kind="stable")][-config.window :])
        _, firsts, users = np.unique(latest.users, return_index=True, return_inverse=True)
        return {"users": firsts[users].astype(np.int64), "items": latest.items, "times": latest.times}

    def follow(self, events: Interactions) -> None:
        self._add(events.users, events.items, events.times)

    def score(self, query: Query, params: Settings) -> Scores:
        latest = slice(-_LATEST_ITEMS, None)
        return SparseScores.of(*self._covisits(query.items[latest], query.weights[latest]))

    def explain(self, query: Query, scores: Scores, items: Rows, params: Settings) -> Floats:
        credit = np.zeros((len(items), len(query.items)), np.float32)
        for at in range(len(query.items))[-_LATEST_ITEMS:]:
            others, values = self._covisits(query.items[at : at + 1], query.weights[at : at + 1])
            people = SparseScores.of(others, np.ones(len(others))).at(items)
            credit[:, at] = SparseScores.of(others, values).at(items) * (people > 1)  # one is no cause
        return credit

    def _covisits(self, items: Rows, weights: Floats) -> tuple[Rows, Floats]:
        links, times, by_item, _, count, now = self._window
        half_life, reach = self.config.half_life_hours * _HOUR, self.config.reach
        return _covisits(items, weights, links, times, by_item, count, now, half_life, reach)

    def _add(self, users: Numbers, items: Rows, times: Doubles) -> None:
        window = self._window
        if (more := int(items.max()) + 1 - len(window.by_item)) > 0:
            window = window._replace(by_item=np.append(window.by_item, np.full(more, -1)))
        count, now = _append(users, items, times, *window, self.config.half_life_hours * _HOUR)
        self._window = window._replace(entered=count, now=now)


@kernel
def _append(
    users: Numbers,
    items: Rows,
    moments: Doubles,
    links: Numbers,
    times: Doubles,
    by_item: Numbers,
    by_user: Numbers,
    count: int,
    now: float,
    late: float,
) -> tuple[int, float]:
    """Leaves out old history, which would push recent events out, and a user's repeats of their last item."""
    size = len(links)
    for user, item, moment in zip(users, items, moments):  # noqa: B905
        slot = user % len(by_user)
        before = by_user[slot]
        if before <= max(count - size, -1) or links[before % size, _USER] != user:
            before = -1
        if moment < now - late or (before >= 0 and links[before % size, _ITEM] == item):
            continue
        now, row, same = max(now, moment), links[count % size], by_item[item]
        if same > max(count - size, -1) and links[same % size, _USER] == user:  # it takes that one's place
            same = links[same % size, _SAME_ITEM]
        row[_ITEM], row[_BEFORE], row[_AFTER], row[_SAME_ITEM], row[_USER] = item, before, -1, same, user
        times[count % size] = moment
        if before >= 0:
            links[before % size, _AFTER] = count
        by_user[slot] = by_item[item] = count
        count += 1
    return count, now


@kernel
def _covisits(
    items: Rows,
    weights: Floats,
    links: Numbers,
    times: Doubles,
    by_item: Numbers,
    count: int,
    now: float,
    half_life: float,
    reach: int,
) -> tuple[Rows, Floats]:
    """Items, and what each co-visit adds. Events may be appended meanwhile, so every walk is bounded."""
    size, oldest, found = len(links), max(count - len(links), 0), 0
    others = np.empty(len(items) * _PEOPLE * 2 * reach, np.int32)
    values, people = np.empty(len(others), np.float32), np.empty(_PEOPLE, np.int64)
    for item, weight in zip(items, weights):  # noqa: B905
        event = by_item[item] if item < len(by_item) else -1
        first, total, met = found, _SHRINK, 0
        for _ in range(_PEOPLE):
            if event < oldest:
                break
            row = links[event % size]
            if row[_USER] not in people[:met]:
                people[met], met = row[_USER], met + 1
                decay = np.exp2(min(times[event % size] - now, 0.0) / half_life)
                total, own = total + decay, found
                for way, share in ((_AFTER, 1.0), (_BEFORE, _BACKWARDS)):
                    near = row[way]
                    for distance in range(1, reach + 1):
                        if near < oldest:
                            break
                        other = links[near % size, _ITEM]
                        if other != item and other < len(by_item) and other not in others[own:found]:
                            others[found], values[found] = other, decay * share / np.sqrt(distance)
                            found += 1
                        near = links[near % size, way]
            event = row[_SAME_ITEM]
        values[first:found] *= weight / total
    return others[:found], values[:found]
