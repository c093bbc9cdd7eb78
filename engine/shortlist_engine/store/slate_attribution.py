"""Credits events to the slates that led to them, and to their users' experiments.

It follows the store's events, each once. The rules are in docs/experiments.md.
"""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cache
from typing import NamedTuple

from shortlist_engine.config import EventsConfig
from shortlist_engine.config.experiments import ResultsConfig
from shortlist_engine.data.durations import DAY
from shortlist_engine.data.event_types import Action, EventType, event_type
from shortlist_engine.data.records import EventBatch
from shortlist_engine.store import feed, slates
from shortlist_engine.store.database import Session
from shortlist_engine.store.slates import SEPARATOR, DailyKey, Totals, VariantKey

_KEY = re.compile(r"[0-9a-f]{25}")
_PATIENCE_SECONDS = 20  # for a slate that another worker has yet to write
_UNCLICKED, _CLICKED_INDIRECTLY, _CLICKED = range(3)


class Rules(NamedTuple):
    events: EventsConfig
    results: ResultsConfig
    ends: Mapping[str, float]  # of the config's experiments, by key


class _Event(NamedTuple):
    sequence: int
    user: str
    item: str
    action: Action
    quantity: float
    price: float  # or NaN
    moment: float  # or NaN
    key: str | None  # from its recommendation id


@dataclass(slots=True)
class _Slate:
    key: str
    user: str
    pipeline: str
    placement: str
    items: str
    clicked: int

    @property
    def moment(self) -> float:
        return slates.moment_of(self.key)

    @property
    def source(self) -> tuple[int, str, str]:
        return int(self.moment // DAY), self.pipeline, self.placement

    def holds(self, item_id: str) -> bool:
        return f"{SEPARATOR}{item_id}{SEPARATOR}" in f"{SEPARATOR}{self.items}{SEPARATOR}"


@dataclass(slots=True)
class _Participant:
    user: str
    experiment: str
    variant: str
    since: float
    conversion: float
    clicks: float
    revenue: float


@dataclass(slots=True)
class _Purchase:
    """What a return can still take back, and from which total."""

    sequence: int
    user: str
    item: str
    moment: float
    quantity: float
    revenue: float
    day: int
    pipeline: str
    placement: str
    measure: str  # "" if it was credited to no slate


def position(session: Session) -> int | None:
    """The sequence number up to which events are in the totals. None until a server has begun a log."""
    return next(iter(session.column("SELECT sequence FROM attributed")), None)


class Attribution:
    """What the next events, about `limit` of them, add to the totals. Nothing is written until `save`."""

    def __init__(self, session: Session, rules: Rules, until: int, limit: int) -> None:
        self._session, self._rules = session, rules
        self._window = rules.results.window_hours * 3600
        self.added = Totals(defaultdict(float), defaultdict(float))
        # Whether an event names a slate so new that it may still be on its way into the log.
        self.premature = False

        batch = feed.events_after(session, position(session) or 0, limit, until)
        self.position = batch.sequence
        events = list(self._relevant(batch))
        self._slates, self._served = self._read_slates(events)
        self._participants: dict[str, list[_Participant]] = defaultdict(list)
        users = list({event.user for event in events}) if rules.ends else []
        for row in session.run("SELECT * FROM participants WHERE owner IN ?1", users):
            self._participants[row[0]].append(_Participant(*row))
        self._purchases: dict[tuple[str, str], list[_Purchase]] = defaultdict(list)
        returning = list({event.user for event in events if event.action is Action.RETURN})
        for row in session.run("SELECT * FROM purchases WHERE owner IN ?1 ORDER BY sequence", returning):
            self._purchases[row[1], row[2]].append(_Purchase(*row))
        self._clicked: dict[str, int] = {}
        for event in events:
            self._count(event)

    def save(self) -> None:
        session = self._session
        slates.add(session, self.added)
        for state in (_CLICKED_INDIRECTLY, _CLICKED):
            keys = [key for key, clicked in self._clicked.items() if clicked == state]
            session.run("UPDATE slates SET clicked = ?2 WHERE id IN ?1", keys, state)
        session.insert(
            "participants",
            [astuple(each) for own in self._participants.values() for each in own],
            _replacing("owner, experiment", "conversion", "clicks", "revenue"),
        )
        session.insert(
            "purchases",
            [astuple(each) for own in self._purchases.values() for each in own],
            _replacing("sequence", "quantity", "revenue"),
        )
        session.run("UPDATE attributed SET sequence = ?1", self.position)

    def _relevant(self, batch: EventBatch) -> Iterator[_Event]:
        """Those that name a slate, and those that are no older than the log."""
        import numpy as np

        config = self._rules.events
        meaning_of = cache(lambda name: event_type(name, config.weights, config.types))
        oldest = time.time() - self._rules.results.keep_days * DAY
        named = np.array(list(map(bool, batch.recommendation_ids)), bool)
        for at in np.flatnonzero(named | (batch.times >= oldest)).tolist():
            type_, id = batch.types[at], batch.recommendation_ids[at]
            value, price, moment = float(batch.values[at]), float(batch.prices[at]), float(batch.times[at])
            action = _action(meaning_of(type_) if type_ else None, value, price)
            quantity = abs(value) if abs(value) > 0 else 1.0
            key = id.rpartition(":")[2] if id else None
            yield _Event(
                int(batch.sequences[at]),
                batch.users[at],
                batch.items[at],
                action,
                quantity,
                price,
                moment,
                key,
            )

    def _read_slates(self, events: Sequence[_Event]) -> tuple[dict[str, _Slate], dict[str, list[_Slate]]]:
        """Those that the events may have come of: by key, and by user with the latest first."""
        select = "SELECT id, owner, pipeline, placement, items, clicked FROM slates"
        keys = list({event.key for event in events if event.key})
        by_key = {row[0]: _Slate(*row) for row in self._session.run(f"{select} WHERE id IN ?1", keys)}
        unnamed = [
            event
            for event in events
            if _shows_interest(event)
            and 0 < event.moment - self._window < time.time()
            and not _named(event, by_key)
        ]
        by_user = defaultdict(list)
        if unnamed and self._window:
            first = slates.period_of(slates.new_key(min(event.moment for event in unnamed) - self._window))
            periods = "period IN (SELECT period FROM slate_periods WHERE period >= ?1)"
            rows = self._session.run(
                f"{select} WHERE {periods} AND owner IN ?2", first, list({e.user for e in unnamed})
            )
            for row in sorted(rows, reverse=True):
                by_user[row[1]].append(by_key.setdefault(row[0], _Slate(*row)))
        return by_key, by_user

    def _count(self, event: _Event) -> None:
        named = _named(event, self._slates)
        if event.key is not None and not named:
            self._unmatched(event.key)
        # The caller's clock may be behind, but an event that names a slate came after it.
        moment = named.moment if named and not event.moment >= named.moment else event.moment
        if event.action is Action.RETURN:
            self._take_back(event)
        if not _shows_interest(event):
            return
        slate, prefix = (named, "") if named else (self._within_window(event), "indirect_")
        if slate:
            self._click(slate, _CLICKED if named else _CLICKED_INDIRECTLY)
        participants = self._taking_part(event.user, moment)
        if event.action is not Action.PURCHASE:
            for each in participants:
                self._change(each, "clicks", 1)
            return
        revenue = 0.0 if math.isnan(event.price) else event.price * event.quantity
        for each in participants:
            self._change(each, "conversion", 1 - each.conversion)
            self._change(each, "revenue", revenue)
        source, measure = (slate.source, f"{prefix}revenue") if slate else ((0, "", ""), "")
        if slate:
            self.added.daily[DailyKey(*source, f"{prefix}purchases")] += 1
            self.added.daily[DailyKey(*source, measure)] += revenue
        if revenue > 0 and (slate or participants):
            self._purchases[event.user, event.item].append(
                _Purchase(
                    event.sequence, event.user, event.item, moment, event.quantity, revenue, *source, measure
                )
            )

    def _unmatched(self, key: str) -> None:
        now = time.time()
        self.added.daily[DailyKey(int(now // DAY), "", "", "unmatched_events")] += 1
        if key not in self._slates and _KEY.fullmatch(key):
            self.premature |= 0 < now - slates.moment_of(key) < _PATIENCE_SECONDS

    def _within_window(self, event: _Event) -> _Slate | None:
        earlier = (
            s for s in self._served.get(event.user, ()) if s.holds(event.item) and s.moment <= event.moment
        )
        latest = next(earlier, None)
        return latest if latest and event.moment - latest.moment <= self._window else None

    def _click(self, slate: _Slate, state: int) -> None:
        """A slate counts once, and as clicked indirectly only until an event names it."""
        if state <= slate.clicked:
            return
        if slate.clicked == _CLICKED_INDIRECTLY:
            self.added.daily[DailyKey(*slate.source, "indirect_clicked_slates")] -= 1
        measure = "clicked_slates" if state == _CLICKED else "indirect_clicked_slates"
        self.added.daily[DailyKey(*slate.source, measure)] += 1
        slate.clicked = self._clicked[slate.key] = state

    def _take_back(self, event: _Event) -> None:
        """From the user's latest purchases of the item, and never more than those brought."""
        left = event.quantity
        for purchase in reversed(self._purchases[event.user, event.item]):
            if not (quantity := min(left, purchase.quantity)):
                continue
            price = purchase.revenue / purchase.quantity if math.isnan(event.price) else abs(event.price)
            amount = min(quantity * price, purchase.revenue)
            left, purchase.quantity, purchase.revenue = (
                left - quantity,
                purchase.quantity - quantity,
                purchase.revenue - amount,
            )
            if purchase.measure:
                self.added.daily[
                    DailyKey(purchase.day, purchase.pipeline, purchase.placement, purchase.measure)
                ] -= amount
            for each in self._taking_part(event.user, purchase.moment):
                self._change(each, "revenue", -min(amount, each.revenue))

    def _taking_part(self, user_id: str, moment: float) -> list[_Participant]:
        ends = self._rules.ends
        return [
            p for p in self._participants.get(user_id, ()) if p.since <= moment < ends.get(p.experiment, 0)
        ]

    def _change(self, participant: _Participant, metric: str, amount: float) -> None:
        old = getattr(participant, metric)
        setattr(participant, metric, old + amount)
        group = participant.experiment, participant.variant
        self.added.variants[VariantKey(*group, metric)] += amount
        self.added.variants[VariantKey(*group, f"{metric} squared")] += amount * (2 * old + amount)


def _action(meaning: EventType | None, value: float, price: float) -> Action:
    """What an event comes to here. `meaning` is None if it has no type, as is common for order lines."""
    action = (
        meaning.action if meaning else Action.VIEW if math.isnan(price) and not value < 0 else Action.PURCHASE
    )
    if (meaning and meaning.undoes is Action.PURCHASE) or (action is Action.PURCHASE and value < 0):
        return Action.RETURN
    void = value < 0 or (value == 0 and action is Action.PURCHASE)
    return Action.UNDO if void and action is not Action.RETURN else action


def _shows_interest(event: _Event) -> bool:
    return Action.VIEW <= event.action <= Action.PURCHASE


def _named(event: _Event, by_key: Mapping[str, _Slate]) -> _Slate | None:
    slate = by_key.get(event.key or "")
    return slate if slate and slate.holds(event.item) else None


def _replacing(key: str, *columns: str) -> str:
    return f"ON CONFLICT ({key}) DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in columns)
