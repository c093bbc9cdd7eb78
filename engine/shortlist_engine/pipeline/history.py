"""A request's history: the snapshot's events, then the store's later ones, then the inline ones."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shortlist_engine.api import Events, History, Query
from shortlist_engine.data.meaning import condense
from shortlist_engine.data.records import Event, Link, UserChanges
from shortlist_engine.pipeline.model import Model


class Timeline(NamedTuple):
    """All of one user's events, in order of time, and what they come to."""

    events: Events
    types: Sequence[str]
    history: History


class UserState(NamedTuple):
    """How a user stands after the writes since the snapshot. None means as the snapshot has it."""

    sequence: int = 0  # it holds the writes up to this one
    reset: bool = False
    timeline: Timeline | None = None
    attributes: dict[str, Any] | None = None
    links: list[Link] | None = None

    def plus(self, model: Model, user_id: str, fresh: UserChanges) -> "UserState":
        """With the writes after `sequence`. Only the first of these steps may hold a reset."""
        reset, timeline = self.reset or fresh.reset, self.timeline
        if fresh.events:
            timeline = _extended(model, _row(model, user_id, reset), timeline, fresh.events, inline=False)
        attributes = self.attributes if fresh.attributes is None else fresh.attributes
        links = self.links if fresh.links is None else fresh.links
        return UserState(fresh.sequence, reset, timeline, attributes, links)


NOTHING_NEW = UserState()


def query_for(model: Model, user_id: str, since: UserState, inline: Sequence[Event] = ()) -> Query:
    data, user = model.data, _row(model, user_id, since.reset)
    query = data.query(user) if user >= 0 else Query()
    if timeline := _extended(model, user, since.timeline, inline, inline=True) if inline else since.timeline:
        liked = data.recency.query(timeline.history)
        query.history, query.items, query.weights = timeline.history, liked.items, liked.weights
    if since.attributes is not None:
        query.attributes = since.attributes
    if since.links is not None:
        targets = data.user_ids.rows([link.target for link in since.links])
        weights = np.array([link.weight for link in since.links], np.float32)
        query.links, query.link_weights = targets[targets >= 0], weights[targets >= 0]
    query.seed = zlib.crc32(query.items.data, zlib.crc32(user_id.encode()))
    return query


def _row(model: Model, user_id: str, reset: bool) -> int:
    return model.data.user_ids.find(user_id) if user_id and not reset else -1


def _extended(
    model: Model, user: int, earlier: Timeline | None, later: Sequence[Event], inline: bool
) -> Timeline:
    data = model.data
    types = {name: row for row, name in enumerate(earlier.types if earlier else data.types)}
    _, ids, kinds, ratings, values, times, *_ = zip(*later, strict=True)
    items = model.catalogue.ids.rows(ids)
    new = Events(
        users=items,  # Only one user's events are here, so this column and `groups` are not read.
        items=items,
        types=np.array([types.setdefault((kind or "").lower(), len(types)) for kind in kinds], np.int32),
        ratings=np.array(ratings, np.float32),
        values=np.array(values, np.float32),
        times=np.array(times, float),
        groups=items,
    )
    if earlier:
        old = earlier.events
    else:
        bounds = np.array([user, user + 1], np.int32)
        old = data.events.select(slice(*data.events.users.searchsorted(bounds).tolist()))
    events = Events._make(np.concatenate([before, after]) for before, after in zip(old, new, strict=True))
    # A stored event may arrive late; an inline one is happening now.
    moments = np.where(np.isnan(events.times), -np.inf, events.times)
    order = np.arange(len(moments)) if inline else np.argsort(moments, kind="stable")
    events, names = events.select(order[events.items[order] >= 0]), list(types)
    history, _ = condense(events, np.array([0, len(events.items)], np.int32), names, data.meaning)
    return Timeline(events, names, history)
