"""A request's history: the snapshot's events, then the store's later ones, then the inline ones."""

import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.api import Events, Floats, History, Query, Rows, kernel
from shortlist_engine.data.event_log import EventLog
from shortlist_engine.data.events import Times
from shortlist_engine.data.histories import cleaned, condense
from shortlist_engine.data.records import Event, Link, UserChanges
from shortlist_engine.pipeline.model import Model

_EVERYONE = -2  # in place of a user's row, where all the events are one user's
_TIME = 4  # among the fields of a new event
_Number = TypeVar("_Number", bound=np.number)


class Timeline(NamedTuple):
    """All of one user's events, in order of time, and what they come to."""

    log: EventLog
    history: History

    @classmethod
    def of(cls, log: EventLog) -> "Timeline":
        bounds = np.array([0, len(log.events.items)], np.int32)
        return cls(log, condense(log.events, bounds, log.types, log.meaning)[0])


class UserState(NamedTuple):
    """How a user stands after the writes since the snapshot. None means as the snapshot has it."""

    sequence: int = 0  # it holds the writes up to this one
    reset: bool = False
    timeline: Timeline | None = None
    attributes: Mapping[str, object] | None = None
    links: list[Link] | None = None

    def plus(self, model: Model, user_id: str, changes: UserChanges) -> "UserState":
        """With the writes after `sequence`. Only the first of these steps may hold a reset."""
        reset, timeline = self.reset or changes.reset, self.timeline
        if changes.events:
            timeline = _extended(model, _row(model, user_id, reset), timeline, changes.events, inline=False)
        attributes = self.attributes if changes.attributes is None else changes.attributes
        links = self.links if changes.links is None else changes.links
        return UserState(changes.sequence, reset, timeline, attributes, links)


NOTHING_NEW = UserState()


def query_for(model: Model, user_id: str, state: UserState, inline: Sequence[Event] = ()) -> Query:
    histories, user = model.histories, _row(model, user_id, state.reset)
    query = histories.query(user) if user >= 0 else Query()
    if timeline := _extended(model, user, state.timeline, inline, inline=True) if inline else state.timeline:
        with_timeline(query, timeline, model)
    query.now = model.clock.now
    if state.attributes is not None:
        query.attributes = state.attributes
    if state.links is not None:
        targets = histories.user_ids.rows([link.target for link in state.links])
        weights = np.array([link.weight for link in state.links], np.float32)
        query.links, query.link_weights = targets[targets >= 0], weights[targets >= 0]
    query.seed = zlib.crc32(query.items.data, zlib.crc32(user_id.encode()))
    return query


def with_timeline(query: Query, timeline: Timeline, model: Model) -> None:
    """Put a later state of the user's events in place of those that the query has."""
    liked = model.histories.recency.query(timeline.history)
    query.items, query.weights = liked.items, liked.weights
    query.log, query.history = timeline


def _row(model: Model, user_id: str, reset: bool) -> int:
    return model.histories.user_ids.find(user_id) if user_id and not reset else -1


def _extended(
    model: Model, user: int, earlier: Timeline | None, later: Sequence[Event], inline: bool
) -> Timeline:
    trained, meaning, find = model.histories, model.histories.meaning, model.catalogue.ids.find
    old, names = (earlier.log.events, earlier.log.types) if earlier else (trained.events, trained.types)
    types, amounts = {name: row for row, name in enumerate(names)}, False
    fields: list[float | None] = []
    for _, item_id, kind, rating, value, time, group, _, _, _ in later:
        if (item := find(item_id)) >= 0:
            kind_row = types.setdefault(kind.lower() if kind else "", len(types))
            group_key = zlib.crc32(group.encode()) >> 1 if group else -1
            fields += item, kind_row, rating, value, time, group_key
            amounts = amounts or rating is not None or value is not None
    new, names = np.array(fields, np.float64).reshape(-1, 6), tuple(types)
    # A stored event may arrive late; an inline one is happening now.
    new[:, _TIME] = model.clock.now if inline else model.clock.dated(new[:, _TIME])
    columns = _merged(*old, _EVERYONE if earlier else user, new, not inline)
    events = Events(columns[0], *columns)  # Only one user's events are here, so `users` is not read.
    events = cleaned(events, names, meaning) if amounts else events
    return Timeline.of(EventLog(events, names, meaning, inline=len(new) * inline))


@kernel
def _merged(
    users: Rows,
    items: Rows,
    types: Rows,
    ratings: Floats,
    values: Floats,
    times: Times,
    groups: Rows,
    user: int,
    new: NDArray[np.float64],
    by_time: bool,
) -> tuple[Rows, Rows, Floats, Floats, Times, Rows]:
    """A user's events with the `new` ones, which are (n, 6): after them, or else all in order of time."""
    start, end = 0, len(items)
    if user != _EVERYONE:
        start, end = int(np.searchsorted(users, user)), int(np.searchsorted(users, user + 1))
    known, count = end - start, end - start + len(new)
    moments, latest = np.empty(count), -np.inf
    for at in range(known):  # An event whose stray date was blanked keeps its place.
        latest = moments[at] = times[start + at] if times[start + at] > latest else latest
    in_order = True
    for at in range(known, count):
        moments[at] = -np.inf if np.isnan(new[at - known, _TIME]) else new[at - known, _TIME]
        in_order &= at == 0 or moments[at] >= moments[at - 1]
    order = np.argsort(moments, kind="mergesort") if by_time and not in_order else np.arange(count)
    return (
        _joined(items[start:end], new[:, 0], order),
        _joined(types[start:end], new[:, 1], order),
        _joined(ratings[start:end], new[:, 2], order),
        _joined(values[start:end], new[:, 3], order),
        _joined(times[start:end], new[:, _TIME], order),
        _joined(groups[start:end], new[:, 5], order),
    )


@kernel
def _joined(old: NDArray[_Number], new: NDArray[np.float64], order: NDArray[np.intp]) -> NDArray[_Number]:
    """concatenate(old, new)[order], in the type of `old`."""
    joined = np.empty(len(order), old.dtype)
    for place, at in enumerate(order):
        joined[place] = old[at] if at < len(old) else new[at - len(old)]
    return joined
