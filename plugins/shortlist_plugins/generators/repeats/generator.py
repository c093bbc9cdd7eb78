"""The user's own items: what they buy again, and what they looked at."""

from typing import Literal, Self, TypedDict

import numpy as np

from shortlist_engine.api import (
    NO_SCORES,
    Action,
    CatalogueUpdate,
    Dataset,
    Floats,
    Generator,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    SparseScores,
    kernel,
)
from shortlist_plugins.generators.repeats import visits as v

_LATEST_EVENTS = 10_000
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
        places = scores.places(items)
        return scores.details[:, places] * (places >= 0)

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


class _OwnScores(SparseScores):
    def __init__(self, query: Query, state: RepeatsState, mode: str) -> None:
        latest, counted = slice(-_LATEST_EVENTS, None), _counted(state["purchases"])
        events = query.events.select(latest)
        actions = _actions(query.actions[latest], events.values)
        visits = v.number_visits(actions, events.times, events.groups, counted)
        self._items = query.items
        self.table = v.tally(query.items, events.items, actions, events.times, visits, counted)
        chances, self.details = _details(
            query.items, self.table, visits, query.now, state["rates"], state["gaps"], state["returns"]
        )
        self.details[-1, np.argsort(-chances, kind="stable")] = np.log1p(np.arange(len(chances)))
        if mode == "viewed":
            chances = (self.table[:, v.LAST_VIEW] / len(actions)).astype(np.float32)
        elif mode == "bought":
            chances *= self.table[:, v.VISITS] > 0
        vars(self).update(vars(SparseScores.of(query.items, chances)))

    def places(self, items: Rows) -> Rows:
        """Each item's place among the user's own, or -1."""
        numbers = SparseScores.of(self._items, np.arange(1, len(self._items) + 1))
        return numbers.at(items).astype(np.int32) - 1


def _counted(purchases: bool) -> int:
    return Action.PURCHASE.value if purchases else -1


def _actions(actions: Rows, values: Floats) -> Rows:
    """An event with a negative value is a return, whatever its type."""
    return np.where(values < 0, np.int32(Action.RETURN), actions)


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
        days = np.log1p(max(now - row[v.SEEN_AT], 0.0) / v.DAY) if now - row[v.SEEN_AT] > -np.inf else 0.0
        span = row[v.LAST_TIME] - row[v.FIRST_TIME]
        if span > 0:
            gap += (np.log1p(span / v.DAY / (times - 1)) - gap) * (times - 1) / times
        out[0, at], out[1, at] = np.log1p(times), np.log(scores[at])
        out[2, at] = row[v.QUICK] / max(quick, 1.0)
        if times:
            out[3, at] = np.log((times - 1 + _PRIOR * rate + 1e-3) / (count - row[v.FIRST_VISIT] + _PRIOR))
            out[4, at] = np.log1p(count - row[v.LAST_VISIT])
        out[5, at], out[6, at], out[7, at] = days, days - gap, np.log(rate + 1e-3)
        out[8, at], out[9, at] = np.log1p(row[v.EVENTS]), np.log1p(since)
        out[10, at], out[11, at] = np.log1p(row[v.VIEWS]), row[v.IN_CART]
        out[12, at], out[13, at] = np.log(user_rate + 1e-3), np.log1p(count)
        out[14, at], out[15, at] = np.log1p(len(own)), np.log(row[v.FOCUS] / max(slow, 1.0) + 1e-4)
        out[16, at] = np.log(returns[min(own[at], newest)] + 1e-3)
    out[17] = np.log((table[:, v.EVENTS].sum() - len(own) + 2 * returns[newest] + 1e-3) / (len(own) + 2))
    return scores, out
