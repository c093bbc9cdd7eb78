"""Number the ids, sort the events, and derive what components read."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import scipy.sparse as sp

from shortlist_engine.config import EventsConfig
from shortlist_engine.data.attributes import Attributes
from shortlist_engine.data.catalogue import Catalogue
from shortlist_engine.data.dataset import Dataset, Recency
from shortlist_engine.data.events import Events
from shortlist_engine.data.histories import cleaned, condense
from shortlist_engine.data.inference import first_seen, has_catalogue, redated, settle, with_usual_units
from shortlist_engine.data.items import is_catalogued, with_items
from shortlist_engine.data.order import order_matters
from shortlist_engine.data.query import History
from shortlist_engine.data.records import Item, Tables
from shortlist_engine.data.strings import Strings
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS

USUAL_FADE = 0.5


def build_dataset(tables: Tables, config: EventsConfig) -> Dataset:
    """Rows follow the ids' sorted order, so that they do not depend on how the files were arranged."""
    log, links = tables.events, tables.links
    users = _numbered(log["user"], tables.users["id"], links["user"]["source"], links["user"]["target"])
    items = _numbered(log["item"], tables.items["id"])
    # A link does not put an item on offer, so one that names an unknown item waits for it.
    item_links = links["item"].filter(
        pl.all_horizontal(pl.col("source", "target").is_in(items.categories.implode()))
    )
    kinds = log["type"].cast(pl.String).fill_null("").str.to_lowercase()
    types = _numbered(kinds)
    groups = (pl.struct("user", "group").rank("dense").cast(pl.Int32) - 1) if log["group"].count() else -1
    frame = log.select(
        users=_rows(log["user"], users),
        items=_rows(log["item"], items),
        types=_rows(kinds, types),
        ratings=pl.col("rating").clip(-1e30, 1e30).cast(pl.Float32),
        values=pl.col("value").clip(-1e30, 1e30).cast(pl.Float32),
        times=pl.col("time").cast(pl.Float64),
        groups=pl.when(pl.col("group").is_not_null()).then(groups).otherwise(-1).cast(pl.Int32),
    ).sort("users", "times", maintain_order=True)

    events = Events._make(column.to_numpy(writable=True) for column in frame)
    names, item_ids = tuple(types.categories), Strings.of(items.categories)
    stored = [Item(id, json.loads(text), *flags) for id, text, *flags in tables.items.iter_rows()]
    meaning = replace(settle(events, names, config), has_catalogue=_has_catalogue(events, item_ids, stored))
    attributes = with_items(Attributes(0, {}), item_ids, stored, tables.kinds["item"], meaning.has_catalogue)
    # An event with a stray date keeps its place in its user's history.
    events = cleaned(events, names, meaning)._replace(times=redated(events.times, events.users))
    blank = Dataset(
        catalogue=Catalogue(item_ids, attributes, NO_FLOATS, np.empty(0)),
        user_ids=Strings.of(users.categories),
        user_attributes=Attributes(0, {}).updated(
            len(users.categories),
            _rows(tables.users["id"], users).to_numpy(),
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
    bounds = np.searchsorted(events.users, np.arange(data.n_users + 1)).astype(np.int32)
    histories, starts = condense(events, bounds, data.types, data.meaning)
    popularity = np.bincount(histories.items[histories.strengths > 0], minlength=len(ids)).astype(np.float32)
    born = first_seen(events, len(ids))
    catalogue = Catalogue(
        ids, data.catalogue.attributes, popularity, np.where(born == np.inf, 0, data.now - born)
    )

    data = replace(data, catalogue=catalogue, histories=histories, starts=starts)
    ordered = order_matters(data) if config.ordered is None else config.ordered
    fade = USUAL_FADE * ordered if config.fade is None else config.fade
    return replace(data, ordered=ordered, recency=Recency(fade, config.longest_history))


def _has_catalogue(events: Events, ids: Strings, stored: list[Item]) -> bool:
    described, missing = np.zeros(len(ids), bool), np.ones(len(ids), bool)
    rows = ids.rows([item.id for item in stored])
    described[rows] = [is_catalogued(item) for item in stored]
    missing[rows] = [not (item.described or item.deleted) for item in stored]
    return has_catalogue(events.items, events.users, described, missing)


def _numbered(*columns: pl.Series) -> pl.Enum:
    return pl.Enum(pl.concat([column.unique().cast(pl.String) for column in columns]).unique().sort())


def _rows(column: pl.Series, numbering: pl.Enum) -> pl.Series:
    return column.cast(pl.String).cast(numbering).to_physical().cast(pl.Int32)


def _links(links: pl.DataFrame, numbering: pl.Enum) -> sp.csr_array:
    ends = tuple(_rows(links[end], numbering).to_numpy() for end in ("source", "target"))
    size = len(numbering.categories)
    return sp.csr_array((links["weight"].to_numpy().astype(np.float32), ends), shape=(size, size))
