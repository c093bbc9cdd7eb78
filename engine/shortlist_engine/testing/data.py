"""Small data sets, written in a line."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from shortlist_engine.api import Dataset
from shortlist_engine.config import Config, EventsConfig
from shortlist_engine.data.build import build_dataset
from shortlist_engine.data.records import Event, Link
from shortlist_engine.store import Store, open_store
from shortlist_engine.store.frames import EVENT_SCHEMA
from shortlist_engine.testing.world import Record

_Fields = tuple[Any, ...]
Records = Mapping[str, Record]
EventsLike = str | pl.DataFrame | Iterable[Record | _Fields]


def fill(
    store: Store,
    events: EventsLike,
    items: Records | None = None,
    users: Records | None = None,
    links: Iterable[_Fields] = (),
    item_links: Iterable[_Fields] = (),
) -> None:
    """Store events given as "u1:A u1:B", as dicts or tuples of `Event`'s fields, or as a frame."""
    if isinstance(events, str):
        events = [tuple(pair.split(":")) for pair in events.split()]
    if not isinstance(events, pl.DataFrame):
        rows = [Event(**event) if isinstance(event, Mapping) else Event(*event) for event in events]
        events = pl.DataFrame(rows, EVENT_SCHEMA, orient="row")
    store.import_events(events)
    store.upsert("item", (items or {}).items())
    store.upsert("user", (users or {}).items())
    store.add_links("user", [Link(*link) for link in links])
    store.add_links("item", [Link(*link) for link in item_links])


def dataset(
    events: EventsLike,
    config: EventsConfig | None = None,
    items: Records | None = None,
    users: Records | None = None,
    links: Iterable[_Fields] = (),
    item_links: Iterable[_Fields] = (),
) -> Dataset:
    """What training would see of the arguments of `fill`. Rows follow the ids' sorted order."""
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder)) as store:
        fill(store, events, items, users, links, item_links)
        return build_dataset(store.read(), config or Config().events)
