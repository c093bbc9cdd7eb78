"""Number the ids, sort the events, and derive what components read."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from shortlist_engine.config import EventsConfig
from shortlist_engine.data.attributes import Attributes
from shortlist_engine.data.catalogue import Catalogue
from shortlist_engine.data.dataset import Dataset, Events, Recency
from shortlist_engine.data.items import with_items
from shortlist_engine.data.meaning import condense, settle
from shortlist_engine.data.order import order_matters
from shortlist_engine.data.records import Item, Tables
from shortlist_engine.data.strings import Strings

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

    stored_items = [Item(id, json.loads(text), deleted) for id, text, deleted in tables.items.iter_rows()]
    item_ids = Strings.of(items.categories)
    return _derive(
        Events._make(column.to_numpy(writable=True) for column in frame),
        config,
        item_ids,
        with_items(Attributes(0, {}), item_ids, stored_items, tables.kinds["item"]),
        types=tuple(types.categories),
        user_ids=Strings.of(users.categories),
        user_attributes=Attributes(0, {}).updated(
            len(users.categories),
            _rows(tables.users["id"], users).to_numpy(),
            [json.loads(text) for text in tables.users["attributes"]],
            tables.kinds["user"],
        ),
        user_links=_links(links["user"], users),
        item_links=_links(item_links, items),
    )


def with_events(data: Dataset, events: Events, config: EventsConfig) -> Dataset:
    """The same users and items with other events. Nothing derived from the old events is kept."""
    kept = ("types", "user_ids", "user_attributes", "user_links", "item_links")
    catalogue = data.catalogue
    return _derive(events, config, catalogue.ids, catalogue.attributes, **{n: getattr(data, n) for n in kept})


def _derive(
    events: Events, config: EventsConfig, ids: Strings, attributes: Attributes, **rest: Any
) -> Dataset:
    meaning = settle(events, rest["types"], config)
    bounds = np.searchsorted(events.users, np.arange(len(rest["user_ids"]) + 1)).astype(np.int32)
    histories, starts = condense(events, bounds, rest["types"], meaning)

    popularity = np.bincount(histories.items[histories.strengths > 0], minlength=len(ids)).astype(np.float32)
    now = np.fmax.reduce(events.times, initial=np.nan)
    born = np.full(len(ids), np.inf)
    np.minimum.at(born, events.items, np.nan_to_num(events.times, nan=-np.inf))
    ages = np.where(born == np.inf, 0, np.where(born == -np.inf, np.nan, now - born))

    data = Dataset(
        catalogue=Catalogue(ids, attributes, popularity, ages),
        events=events,
        meaning=meaning,
        histories=histories,
        starts=starts,
        ordered=False,
        recency=Recency(),
        **rest,
    )
    ordered = order_matters(data) if config.ordered is None else config.ordered
    fade = USUAL_FADE * ordered if config.fade is None else config.fade
    return replace(data, ordered=ordered, recency=Recency(fade, config.longest_history))


def _numbered(*columns: pl.Series) -> pl.Enum:
    return pl.Enum(pl.concat([column.unique().cast(pl.String) for column in columns]).unique().sort())


def _rows(column: pl.Series, numbering: pl.Enum) -> pl.Series:
    return column.cast(pl.String).cast(numbering).to_physical().cast(pl.Int32)


def _links(links: pl.DataFrame, numbering: pl.Enum) -> sp.csr_array:
    ends = tuple(_rows(links[end], numbering).to_numpy() for end in ("source", "target"))
    size = len(numbering.categories)
    return sp.csr_array((links["weight"].to_numpy().astype(np.float32), ends), shape=(size, size))
