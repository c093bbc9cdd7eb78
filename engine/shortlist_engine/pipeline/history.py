"""A request's history: the snapshot's events, then the store's later ones, then the inline ones."""

import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shortlist_engine.api import Events, History, Query
from shortlist_engine.data.event_log import EventLog
from shortlist_engine.data.histories import cleaned, condense
from shortlist_engine.data.records import Event, Link, UserChanges
from shortlist_engine.pipeline.model import Model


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
    trained, meaning = model.histories, model.histories.meaning
    old = earlier.log if earlier else EventLog(trained.events, trained.types, meaning, user)
    types = {name: row for row, name in enumerate(old.types)}
    _, ids, kinds, ratings, values, times, groups, *_ = zip(*later, strict=True)
    items = model.catalogue.ids.rows(ids)
    new = Events(
        users=items,  # Only one user's events are here, so this column is not read.
        items=items,
        types=np.array([types.setdefault((kind or "").lower(), len(types)) for kind in kinds], np.int32),
        ratings=np.array(ratings, np.float32),
        values=np.array(values, np.float32),
        # A stored event may arrive late; an inline one is happening now.
        times=np.full(len(items), model.clock.now) if inline else model.clock.dated(np.array(times, float)),
        groups=np.array([zlib.crc32(group.encode()) >> 1 if group else -1 for group in groups], np.int32),
    )
    names = list(types)
    new = cleaned(new.select(items >= 0), names, meaning)
    events = Events._make(np.concatenate([old.events[at], column]) for at, column in enumerate(new))
    if not inline:
        # An event whose stray date was blanked keeps its place.
        moments = np.append(np.fmax.accumulate(old.events.times), new.times)
        events = events.select(np.argsort(np.where(np.isnan(moments), -np.inf, moments), kind="stable"))
    return Timeline.of(EventLog(events, names, meaning, inline=len(new.items) * inline))
