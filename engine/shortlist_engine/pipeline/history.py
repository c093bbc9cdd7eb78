"""A request's history: the snapshot's events, then the store's later ones, then the inline ones."""

import zlib
from collections.abc import Sequence

import numpy as np

from shortlist_engine.api import Events, History, Query
from shortlist_engine.data.meaning import condense
from shortlist_engine.pipeline.model import Model
from shortlist_engine.store.records import Event, Fresh

NOTHING_NEW = Fresh(0, [], False, None, None)


def query_for(model: Model, user_id: str, fresh: Fresh, inline: Sequence[Event] = ()) -> Query:
    data = model.data
    user = data.user_ids.find(user_id) if user_id and not fresh.reset else -1
    query = data.query(user) if user >= 0 else Query()
    if fresh.events or inline:
        query.history = _history(model, user, fresh.events, inline)
        liked = data.recency.query(query.history)
        query.items, query.weights = liked.items, liked.weights
    if fresh.attributes is not None:
        query.attributes = fresh.attributes
    if fresh.links is not None:
        targets = data.user_ids.rows([link.target for link in fresh.links])
        weights = np.array([link.weight for link in fresh.links], np.float32)
        query.links, query.link_weights = targets[targets >= 0], weights[targets >= 0]
    query.seed = zlib.crc32(query.items.data, zlib.crc32(user_id.encode()))
    return query


def _history(model: Model, user: int, stored: Sequence[Event], inline: Sequence[Event]) -> History:
    data = model.data
    types = {name: row for row, name in enumerate(data.types)}
    _, ids, kinds, ratings, values, times, *_ = zip(*stored, *inline, strict=True)
    items = model.catalogue.ids.rows(ids)
    new = Events(
        users=items,  # Only one user's events are here, so this column and `groups` are not read.
        items=items,
        types=np.array([types.setdefault((kind or "").lower(), len(types)) for kind in kinds], np.int32),
        ratings=np.array(ratings, float).clip(-1e30, 1e30).astype(np.float32),
        values=np.array(values, float).clip(-1e30, 1e30).astype(np.float32),
        times=np.array(times, float),
        groups=items,
    )
    bounds = np.array([user, user + 1], np.int32)
    old = data.events.select(slice(*data.events.users.searchsorted(bounds).tolist()))
    events = Events._make(map(np.concatenate, zip(old, new, strict=True)))
    # A stored event may arrive late; an inline one is happening now.
    moments = np.where(np.isnan(events.times), -np.inf, events.times)
    moments[len(moments) - len(inline) :] = np.inf
    order = np.argsort(moments, kind="stable")
    events = events.select(order[events.items[order] >= 0])
    return condense(events, np.array([0, len(events.items)], np.int32), list(types), data.meaning)[0]
