"""The user's own items: what they buy again, and what they looked at."""

from typing import Literal, Self, TypedDict

import numpy as np

from shortlist_engine.api import (
    NO_SCORES,
    Action,
    CatalogueUpdate,
    Cost,
    Dataset,
    Eligible,
    Floats,
    Generator,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    kernel,
    log,
    top_k,
)
from shortlist_plugins.generators.repeats import visits as v

_LATEST_EVENTS = 10_000
_RETURN = Action.RETURN.value
_PRIOR = 2.0  # visits' worth of trust in what everyone does with an item


class RepeatsParams(Settings):
    mode: Literal["any", "bought", "viewed"] = "any"
    """All the user's items or those bought, likeliest first; or those viewed, latest first."""


class RepeatsState(TypedDict):
    """The arrays are (items + 1,). The last entry is the average, and stands for newer items."""

    rates: Floats  # the chance that a visit holds the item, for a user who has had it
    gaps: Floats  # log(1 + the usual days between two such visits)
    returns: Floats  # how many more events follow a user's first on the item, in any visit
    purchases: bool  # whether only purchases count as having it


class Repeats(Generator[RepeatsParams, RepeatsParams, RepeatsState]):
    """The user's own items, by the chance that their next visit holds each.

    score(i) = (visits with i + 2 · rate(i)) / (visits + 2), where a visit counts less with every later one
    and rate(i) is how often anyone takes i again.
    """

    name = "repeats"
    default = True
    repeats = True
    reason = "You were interested in this before."
    cost = Cost(score=25, top=4, at=3, detail=5)
    details = (
        *("times", "share", "share_lately", "share_since_first", "visits_since", "days_since"),
        *("due", "item_rate", "events", "events_since", "views", "in_cart"),
        *("user_rate", "user_visits", "user_items", "focus", "item_returns", "user_returns", "rank"),
    )

    @classmethod
    def fit(cls, data: Dataset, config: RepeatsParams, run: Run) -> RepeatsState:
        events, purchases = data.events, data.meaning.has_purchases
        bounds = np.searchsorted(events.users, np.arange(data.n_users + 1)).astype(np.int32)
        columns = (
            events.items,
            _actions(data.type_actions[events.types], events.values),
            events.times,
            events.groups,
        )
        repeated, chances, days, timed = v.repeat_counts(
            data.starts, data.histories.items, bounds, *columns, _counted(purchases), data.n_items
        )
        items, more = data.histories.items, (data.histories.takes - 1).clip(0, 3)
        return {
            "rates": _shrunk(repeated, chances, 10),
            "gaps": _shrunk(days, timed, 3),
            "returns": _shrunk(
                np.bincount(items, more, data.n_items), np.bincount(items, None, data.n_items), 10
            ),
            "purchases": purchases,
        }

    def update(self, change: CatalogueUpdate) -> Self:
        return self  # Defined so that new items stay in the query.

    def score(self, query: Query, params: RepeatsParams) -> Scores:
        if not len(query.items) or not len(query.actions):
            return NO_SCORES
        return _OwnScores(query, self.state, params.mode)

    def detail(self, query: Query, scores: Scores, items: Rows, params: RepeatsParams) -> Floats:
        assert isinstance(scores, _OwnScores)
        return _columns(scores.details, scores.places(items))

    def explain(self, query: Query, scores: Scores, items: Rows, params: RepeatsParams) -> Floats:
        """An item is its own cause."""
        return (items[:, None] == query.items) * scores.at(items)[:, None]

    def reason_for(self, query: Query, item: int, params: RepeatsParams) -> str | None:
        scores = self.score(query, params)
        if not isinstance(scores, _OwnScores) or (place := scores.places(np.array([item], np.int32))[0]) < 0:
            return None
        row = scores.table[place]
        if row[v.IN_CART]:
            return f"You put this in your cart{_ago(query.now - row[v.SEEN_AT])}."
        if self.state["purchases"] and row[v.VISITS] and params.mode != "viewed":
            return _times("bought", row[v.VISITS], query.now - row[v.LAST_TIME])
        verb = (
            "looked at" if row[v.VIEWS] == row[v.EVENTS] and self.state["purchases"] else "were interested in"
        )
        return _times(verb, row[v.EVENTS], query.now - row[v.SEEN_AT])


class _OwnScores(Scores):
    def __init__(self, query: Query, state: RepeatsState, mode: str) -> None:
        events, actions = query.events, query.actions[-_LATEST_EVENTS:]
        if len(events.items) > _LATEST_EVENTS:
            events = events.select(slice(-_LATEST_EVENTS, None))
        columns = events.items, actions, events.values, events.times, events.groups
        everyone = state["rates"], state["gaps"], state["returns"]
        self.table, chances, self.details = _own(
            query.items, *columns, _counted(state["purchases"]), query.now, *everyone
        )
        if mode == "viewed":
            chances = (self.table[:, v.LAST_VIEW] / len(actions)).astype(np.float32)
        elif mode == "bought":
            chances *= self.table[:, v.VISITS] > 0
        self._items, self._chances = query.items, chances

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        return top_k(self._items, self._chances, eligible.mask, k, 0.0)

    def at(self, items: Rows) -> Floats:
        return _columns(self._chances[None], self.places(items))[0]

    def places(self, items: Rows) -> Rows:
        """Each item's place among the user's own, or -1."""
        return v.places_in(self._items, items)


def _counted(purchases: bool) -> int:
    return Action.PURCHASE.value if purchases else -1


@kernel
def _actions(actions: Rows, values: Floats) -> Rows:
    """An event with a negative value is a return, whatever its type."""
    return np.where(values < 0, np.int32(_RETURN), actions)


def _shrunk(sums: np.ndarray, counts: np.ndarray, prior: float) -> Floats:
    mean = sums.sum() / max(counts.sum(), 1)
    return np.append((sums + prior * mean) / (counts + prior), mean).astype(np.float32)


def _times(verb: str, count: float, seconds: float) -> str:
    ago = _ago(seconds)
    if count == 1:
        return f"You {verb} this{ago or ' before'}."
    return (
        f"You {verb} this {count:.0f} times{ago and (', last' if 'ago' in ago else ', most recently') + ago}."
    )


def _ago(seconds: float) -> str:
    if np.isnan(seconds):
        return ""
    days = int(max(seconds, 0) // v.DAY)
    return " in the last day" if not days else " 1 day ago" if days == 1 else f" {days} days ago"


@kernel
def _columns(table: Floats, places: Rows) -> Floats:
    """table[:, places], with zeros for a place of -1."""
    found = np.empty((len(table), len(places)), np.float32)
    for row in range(len(table)):
        for at, place in enumerate(places):
            found[row, at] = table[row, place] if place >= 0 else 0
    return found


@kernel
def _own(
    own: Rows,
    items: Rows,
    actions: Rows,
    values: Floats,
    times: v.Doubles,
    groups: Rows,
    counted: int,
    now: float,
    rates: Floats,
    gaps: Floats,
    returns: Floats,
) -> tuple[v.Doubles, Floats, Floats]:
    """From a user's events: the tally of their `own` items, and what `_details` makes of it."""
    actions = _actions(actions, values)
    visits = v.number_visits(actions, times, groups, counted)
    table = v.tally(own, items, actions, times, visits, counted)
    chances, details = _details(own, table, visits, now, rates, gaps, returns)
    order = top_k(own[:0], chances, np.empty(0, np.bool_), len(own), -np.inf)[0]
    for rank, at in enumerate(order):
        details[-1, at] = log(1 + rank)
    return table, chances, details


@kernel
def _details(
    own: Rows, table: v.Doubles, visits: Rows, now: float, rates: Floats, gaps: Floats, returns: Floats
) -> tuple[Floats, Floats]:
    """Each of the user's items' score, and (details, own)."""
    count, newest = visits[-1], len(rates) - 1
    slow = (1 - v.SLOW_DECAY**count) / (1 - v.SLOW_DECAY)
    quick = (1 - v.QUICK_DECAY**count) / (1 - v.QUICK_DECAY)
    repeated, possible = 0.0, 0.0
    for at in range(len(own)):
        row = table[at]
        if row[v.VISITS]:
            repeated, possible = repeated + row[v.VISITS] - 1, possible + count - row[v.FIRST_VISIT]
    user_rate = (repeated + 20 * rates[newest]) / (possible + 20)
    scores, out = np.empty(len(own), np.float32), np.zeros((19, len(own)), np.float32)
    for at in range(len(own)):
        row = table[at]
        times, rate, gap = row[v.VISITS], rates[min(own[at], newest)], gaps[min(own[at], newest)]
        since = len(visits) - row[v.LAST_EVENT]
        scores[at] = (row[v.SLOW] + _PRIOR * rate) / (slow + _PRIOR) + 1e-3 / (1 + since)
        days = log(1 + max(now - row[v.SEEN_AT], 0.0) / v.DAY) if now - row[v.SEEN_AT] > -np.inf else 0.0
        span = row[v.LAST_TIME] - row[v.FIRST_TIME]
        if span > 0:
            gap += (log(1 + span / v.DAY / (times - 1)) - gap) * (times - 1) / times
        out[0, at], out[1, at] = log(1 + times), log(scores[at])
        out[2, at] = row[v.QUICK] / max(quick, 1.0)
        if times:
            out[3, at] = log((times - 1 + _PRIOR * rate + 1e-3) / (count - row[v.FIRST_VISIT] + _PRIOR))
            out[4, at] = log(1 + count - row[v.LAST_VISIT])
        out[5, at], out[6, at], out[7, at] = days, days - gap, log(rate + 1e-3)
        out[8, at], out[9, at] = log(1 + row[v.EVENTS]), log(1 + since)
        out[10, at], out[11, at] = log(1 + row[v.VIEWS]), row[v.IN_CART]
        out[12, at], out[13, at] = log(user_rate + 1e-3), log(1 + count)
        out[14, at], out[15, at] = log(1 + len(own)), log(row[v.FOCUS] / max(slow, 1.0) + 1e-4)
        out[16, at] = log(returns[min(own[at], newest)] + 1e-3)
    out[17] = log((table[:, v.EVENTS].sum() - len(own) + 2 * returns[newest] + 1e-3) / (len(own) + 2))
    return scores, out
