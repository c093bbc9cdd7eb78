"""The data health report, for a training, an import and a store as it stands."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from shortlist_engine.data.events import Events
from shortlist_engine.data.health import Finding, Health
from shortlist_engine.data.health.checks import changes, check
from shortlist_engine.data.health.tally import Tally
from shortlist_engine.data.inference import has_catalogue, period, settle
from shortlist_engine.data.records import Tables
from shortlist_engine.errors import ShortlistError

if TYPE_CHECKING:
    from shortlist_engine.data.dataset import Dataset
    from shortlist_engine.snapshots import Manifest
    from shortlist_engine.workspace import Workspace

_SAMPLE = 50_000  # events, so that the cost does not grow with the store


def of_training(tables: Tables, data: Dataset, every: Tally, new: Tally, last: Manifest | None) -> Health:
    """`new` has the events since `last`. The report is kept in the manifest, so it names no user."""
    from shortlist_engine.data.health import non_products  # It loads numba, which an import can do without.

    missing = tables.items.filter(~pl.col("described") & ~pl.col("deleted"))["id"].to_list()
    rest = data.meaning, period(data.events.times, data.events.users), missing
    health = check(every, *rest)
    health.findings += non_products.findings(data)
    if last and (trained := last.health):
        later = check(new, *rest)
        health.findings += changes(trained, later.model_copy(update={"inferred": health.inferred}))
        if not 0.75 * trained.events <= health.events <= 2 * trained.events:
            text = f"There are {health.events:,} events, against {trained.events:,} at the last training."
            health.findings.append(Finding(topic="change", text=text))
    return health.anonymous()


def of_import(workspace: Workspace, imported: Tally) -> Health:
    """On the events that were just stored, which are read as a training would read them among the rest."""
    return _of_later(workspace, imported, workspace.store.sample_events(_SAMPLE), _active(workspace))


def of_store(workspace: Workspace) -> Health:
    """What the active snapshot's training found, and what the events since add; or else on a sample."""
    store, active = workspace.store, _active(workspace)
    if not (active and active.health):
        return of_sample(workspace)
    trained, events = active.health, store.sample_events(_SAMPLE, after=active.sequence)
    if events.is_empty():
        return trained
    later = _of_later(workspace, Tally(events), store.sample_events(_SAMPLE), active)
    types = {each.type: each.model_copy() for each in trained.types}
    for each in later.types:
        types.setdefault(each.type, each.model_copy(update={"events": 0})).events += each.events
    since = [f.model_copy(update={"text": f"Since the training: {f.text}"}) for f in later.findings]
    return Health(
        events=trained.events + later.events,
        sampled=_is_partial(workspace, events, trained.events),
        types=sorted(types.values(), key=lambda each: -each.events),
        findings=trained.findings + since,
    )


def of_sample(workspace: Workspace) -> Health:
    """On the store's events, or a sample of them, against the catalogue as it now stands."""
    events = workspace.store.sample_events(_SAMPLE)
    health = _of_later(workspace, Tally(events), events, None)
    return health.model_copy(update={"sampled": _is_partial(workspace, events)})


def _of_later(workspace: Workspace, tally: Tally, sample: pl.DataFrame, last: Manifest | None) -> Health:
    """Check the tallied events against what is inferred from a sample of the store."""
    if sample.is_empty() or not tally.events:
        return Health()
    sample = sample.with_columns(
        pl.col("user", "item").cast(pl.String),
        pl.col("type").cast(pl.String).fill_null("").str.to_lowercase(),
    )
    item_ids, types = (sample[name].unique().sort().to_list() for name in ("item", "type"))
    users, items, kinds = sample.select(pl.col("user", "item", "type").rank("dense").cast(pl.Int32) - 1)
    numbers = sample.select(pl.col("rating", "value", "time").cast(pl.Float64))
    columns = (users, items, kinds, *numbers, pl.repeat(-1, len(sample), eager=True))
    events = Events._make(column.to_numpy() for column in columns)
    missing = workspace.store.undescribed({*item_ids, *tally.by("item")["key"]})
    absent = np.array([id in missing for id in item_ids])
    meaning = replace(
        settle(events, types, workspace.config.events),
        has_catalogue=has_catalogue(events.items, events.users, ~absent, absent),
    )
    health = check(tally, meaning, period(events.times, events.users), missing)
    if last and last.health:
        health.findings += changes(last.health, health)
    return health


def _is_partial(workspace: Workspace, sample: pl.DataFrame, others: int = 0) -> bool:
    return len(sample) >= _SAMPLE // 2 and others + len(sample) < workspace.store.counts()["events"]


def _active(workspace: Workspace) -> Manifest | None:
    try:
        active = workspace.snapshots.active()
        return next((each for each in workspace.snapshots.manifests() if each.id == active), None)
    except ShortlistError:  # The store can be reported on all the same.
        return None
