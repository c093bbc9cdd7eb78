"""Reads everyone's latest events from the store, for the generators that follow them."""

import time

import numpy as np

from shortlist_engine.api import Action, Events, Interactions
from shortlist_engine.data.records import EventBatch
from shortlist_engine.data.strings import hashes
from shortlist_engine.pipeline.model import Model
from shortlist_engine.store import Store

_AT_ONCE = 100_000  # events


def news(store: Store, after: int, newest: int) -> EventBatch:
    """The events written after one sequence number. If there are too many, those with the latest times."""
    read = store.events_after if newest - after <= _AT_ONCE else store.latest_events
    return read(after, _AT_ONCE)


def feed(model: Model, batch: EventBatch) -> None:
    """Pass the events on. The model's catalogue must hold their items."""
    if not len(batch):
        return
    types: dict[str, int] = {}
    items = model.catalogue.ids.rows(batch.items)
    kinds = np.array([types.setdefault(name, len(types)) for name in batch.types], np.int32)
    ratings, values = batch.ratings.astype(np.float32), batch.values.astype(np.float32)
    events = Events(items, items, kinds, ratings, values, model.clock.dated(batch.times), items)
    names = [name.lower() for name in types]
    model.follow(Interactions.of(hashes(batch.users), events, names, model.histories.meaning))


def warm(model: Model) -> None:
    """Load the kernels that following takes, on a copy."""
    if len(model.catalogue):
        item, action = np.zeros(1, np.int32), np.full(1, Action.VIEW, np.int32)
        model.restarted().follow(Interactions(hashes([""]), item, action, np.array([time.time()])))
