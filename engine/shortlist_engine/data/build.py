"""Number the ids, sort the events, and derive what components read."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import scipy.sparse as sp

from shortlist_engine.config import EventsConfig
from shortlist_engine.data import mapped
from shortlist_engine.data.attributes import Attributes
from shortlist_engine.data.catalogue import Catalogue
from shortlist_engine.data.dataset import Dataset, Recency
from shortlist_engine.data.event_buffer import EventBuffer
from shortlist_engine.data.events import Events
from shortlist_engine.data.histories import cleaned, condense
from shortlist_engine.data.inference import (
    first_seen,
    has_catalogue,
    period,
    redated,
    settle,
    with_usual_units,
)
from shortlist_engine.data.items import is_catalogued, with_items
from shortlist_engine.data.meaning import Meaning
from shortlist_engine.data.order import order_matters
from shortlist_engine.data.query import History
from shortlist_engine.data.records import Item, Tables
from shortlist_engine.data.strings import Strings
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS, Rows

USUAL_FADE = 0.5


def build_dataset(tables: Tables, config: EventsConfig, buffer: EventBuffer | None = None) -> Dataset:
    """Rows follow the ids' sorted order, so that they do not depend on how the files were arranged.

    `buffer` has the events if they were streamed to it, and are not in `tables`.
    """
    buffer, links = buffer or EventBuffer(), tables.links
    buffer.add(tables.events.with_row_index("sequence"))
    named = buffer.texts("user"), buffer.texts("item"), buffer.texts("type").str.to_lowercase()
    users = _numbered(named[0], tables.users["id"], links["user"]["source"], links["user"]["target"])
    items, types = _numbered(named[1], tables.items["id"]), _numbered(named[2])
    # A link does not put an item on offer, so one that names an unknown item waits for it.
    item_links = links["item"].filter(pl.all_horizontal(pl.col("source", "target").is_in(items.implode())))
    events = buffer.sorted(*map(_rows, named, (users, items, types)))

    names, item_ids = tuple(types), _strings(items)
    stored = [Item(id, json.loads(text), *flags) for id, text, *flags in tables.items.iter_rows()]
    listed_only = _has_catalogue(events, len(items), _rows(tables.items["id"], items), stored)
    attributes = with_items(Attributes(0, {}), item_ids, stored, tables.kinds["item"], listed_only)
    del stored
    meaning = replace(settle(events, names, config), has_catalogue=listed_only)
    events = _without_strays(events, names, meaning)
    blank = Dataset(
        catalogue=Catalogue(item_ids, attributes, NO_FLOATS, np.empty(0)),
        user_ids=_strings(users),
        user_attributes=Attributes(0, {}).updated(
            len(users),
            _rows(tables.users["id"], users),
            [json.loads(text) for text in tables.users["attributes"]],
            tables.kinds["user"],
        ),
        events=events,
        types=names,
        meaning=meaning,
        histories=History(),
        starts=NO_ROWS,
        user_links=_links(links["user"], users),
        item_links=_links(item_links, items),
        ordered=False,
        recency=Recency(),
    )
    return _derived(blank, config)


def with_events(data: Dataset, events: Events, config: EventsConfig) -> Dataset:
    """The same users and items with some of their events, read in the same way.

    Nothing that was counted or measured on the other events is kept.
    """
    meaning = with_usual_units(data.meaning, events, data.types)
    return _derived(replace(data, events=events, meaning=meaning), config)


def _derived(data: Dataset, config: EventsConfig) -> Dataset:
    """With all that follows from its events and their meaning."""
    events, ids = data.events, data.catalogue.ids
    bounds = np.searchsorted(events.users, np.arange(data.n_users + 1, dtype=np.int32)).astype(np.int32)
    popularity = np.zeros(len(ids), np.float32)

    def condensed(users: slice) -> tuple[np.ndarray, ...]:
        own = bounds[users.start : users.stop + 1]
        shard = events.select(slice(own[0], own[-1]))
        histories, starts = condense(shard, own - own[0], data.types, data.meaning)
        popularity[:] += np.bincount(histories.items[histories.strengths > 0], minlength=len(ids))
        return *histories, np.diff(starts)

    *columns, lengths = mapped.joined(map(condensed, mapped.shards(bounds)))
    histories, starts = History._make(columns), np.append(0, np.cumsum(lengths)).astype(np.int32)
    born = first_seen(events, len(ids))
    catalogue = Catalogue(
        ids, data.catalogue.attributes, popularity, np.where(born == np.inf, 0, data.now - born)
    )

    data = replace(data, catalogue=catalogue, histories=histories, starts=starts)
    ordered = order_matters(data) if config.ordered is None else config.ordered
    fade = USUAL_FADE * ordered if config.fade is None else config.fade
    return data.with_recency(Recency(fade, config.longest_history), ordered)


def _without_strays(events: Events, types: tuple[str, ...], meaning: Meaning) -> Events:
    """An event with a stray date keeps its place in its user's history."""
    covered = period(events.times, events.users)
    shards = (cleaned(shard, types, meaning) for _, shard in events.shards())
    ratings, values, times = mapped.joined(
        (shard.ratings, shard.values, redated(shard.times, covered)) for shard in shards
    )
    return events._replace(ratings=ratings, values=values, times=times)


def _has_catalogue(events: Events, n_items: int, rows: Rows, stored: list[Item]) -> bool:
    described, missing = np.zeros(n_items, bool), np.ones(n_items, bool)
    described[rows] = [is_catalogued(item) for item in stored]
    missing[rows] = [not (item.described or item.deleted) for item in stored]
    return has_catalogue(events.items, events.users, described, missing)


def _numbered(*columns: pl.Series) -> pl.Series:
    """The distinct texts, by row."""
    return pl.concat([column.cast(pl.String) for column in columns]).unique().sort()


def _rows(column: pl.Series, numbered: pl.Series) -> Rows:
    return column.cast(pl.String).cast(pl.Enum(numbered)).to_physical().cast(pl.Int32).to_numpy(writable=True)


def _strings(numbered: pl.Series) -> Strings:
    """As `Strings.of`, with no Python object for each. They are in byte order already."""
    text = np.frombuffer(bytearray(numbered.str.join().item(), "utf-8"), np.uint8)
    offsets = np.append(0, np.cumsum(numbered.str.len_bytes().to_numpy(), dtype=np.int64))
    return Strings(text, offsets, np.arange(len(numbered), dtype=np.int32))


def _links(links: pl.DataFrame, numbered: pl.Series) -> sp.csr_array:
    ends = tuple(_rows(links[end], numbered) if len(links) else NO_ROWS for end in ("source", "target"))
    return sp.csr_array((links["weight"].to_numpy().astype(np.float32), ends), shape=(len(numbered),) * 2)
