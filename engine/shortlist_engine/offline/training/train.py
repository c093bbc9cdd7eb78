"""Takes a workspace from its store to an active snapshot."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import polars as pl

from shortlist_engine.api import Dataset
from shortlist_engine.config import Config
from shortlist_engine.data import mapped
from shortlist_engine.data.build import build_dataset
from shortlist_engine.data.event_buffer import EventBuffer
from shortlist_engine.data.health import Health
from shortlist_engine.data.health.tally import Tally
from shortlist_engine.errors import NotReady, ShortlistError, Unavailable
from shortlist_engine.offline import health
from shortlist_engine.offline.training import guard
from shortlist_engine.offline.training.fit import fit_snapshot
from shortlist_engine.offline.training.fitter import Fitter
from shortlist_engine.offline.training.reporter import Reporter
from shortlist_engine.pipeline.model import Model
from shortlist_engine.registry.instances import Instance, to_train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.snapshots import Manifest, Recipe, Snapshot
from shortlist_engine.snapshots.folder import full_disk
from shortlist_engine.workspace import Workspace


class Trained(NamedTuple):
    manifest: Manifest
    held_back: str | None  # why it was not activated, and how to activate it


def train(
    workspace: Workspace,
    registry: PluginRegistry | None = None,
    only: Sequence[str] | None = None,
    reporter: Reporter | None = None,
) -> Trained:
    """Fit a snapshot, and activate it unless the guard objects.

    Whichever snapshot then serves, none is left that holds a user who was erased before the training.
    """
    config, registry, reporter = workspace.config, registry or PluginRegistry(), reporter or Reporter()
    instances, repository = to_train(config, registry, only), workspace.snapshots
    with training_lock(workspace):
        workspace.store.expire()
        erasure, active = workspace.store.last_erasure(), repository.first_good(repository.activated())
        outdated = active.manifest.recipe() if active and active.manifest.predates(erasure) else None
        previous = active.manifest if active else None
        last = active if config.training.warm and not outdated else None  # it could carry an erased user over
        try:
            new = _fit(workspace, config, instances, only is not None, reporter, previous, last)
        except ShortlistError:
            if outdated:
                refit(workspace, outdated, registry, reporter)
            raise
        manifest = new.manifest
        if active:
            with reporter.stage("compare with the active snapshot"):
                manifest.held_back = guard.objection(new, active, registry, config.training.worst_drop)
        _publish(workspace, new, registry, reporter)
        del new
        if not manifest.held_back:
            repository.activate(manifest.id)
        elif outdated:
            refit(workspace, outdated, registry, reporter)
        repository.prune(config.training.keep, before=erasure)
    with suppress(Unavailable):  # a long read is in the way, and the next training tries again
        workspace.store.scrub()
    return Trained(manifest, manifest.held_back_notice())


def refit(workspace: Workspace, recipe: Recipe, registry: PluginRegistry, reporter: Reporter) -> Manifest:
    """Make a snapshot again from what the store still has of its events, and serve that in its place.

    A plugin's state may hold anything about a user, so only a new fit is sure to leave an erased one out.
    The caller holds `training_lock`.
    """
    config, erasure = workspace.config, workspace.store.last_erasure()
    config = config.model_copy(update={"events": recipe.events or config.events})
    try:
        instances = [
            Instance(name, registry.get(each.role, each.plugin), each.settings, True)
            for name, each in recipe.components.items()
        ]
        with reporter.stage("fit the active snapshot again, without erased users"):
            snapshot = _fit(workspace, config, instances, recipe.only, Reporter(), until=recipe.sequence)
            snapshot.manifest.created = recipe.created
            _publish(workspace, snapshot, registry, Reporter())
    except ShortlistError as error:
        raise NotReady(
            f"the snapshot that was serving could not be fitted again without erased users ({error}); "
            "train or activate another, then run `shortlist snapshots prune`"
        ) from error
    workspace.snapshots.activate(snapshot.manifest.id)
    workspace.snapshots.prune(config.training.keep, before=erasure)
    return snapshot.manifest


@contextmanager
def training_lock(workspace: Workspace) -> Iterator[None]:
    with workspace.store.exclusive("training") as alone:
        if not alone:
            raise NotReady("another training is running on this data; wait for it to end")
        yield


def _fit(
    workspace: Workspace,
    config: Config,
    instances: Sequence[Instance],
    only: bool,
    reporter: Reporter,
    previous: Manifest | None = None,
    last: Snapshot | None = None,
    until: int | None = None,
) -> Snapshot:
    with full_disk("no snapshot was saved or activated"), mapped.using(workspace.directory):
        with reporter.stage("read the store"):
            sequence, data, report = _read(workspace, config, previous, until)
        snapshot = fit_snapshot(data, config, instances, Fitter(config.training, reporter), not only, last)
    manifest = snapshot.manifest
    manifest.store, manifest.only, manifest.events = workspace.store.identity, only, config.events
    manifest.sequence, manifest.read_at = sequence if until is None else until, sequence
    manifest.health = report
    return snapshot


def _read(
    workspace: Workspace, config: Config, previous: Manifest | None, until: int | None
) -> tuple[int, Dataset, Health]:
    """The store's sequence number, its data and their health, in one pass over the events."""
    buffer, every, new = EventBuffer(), Tally(), Tally()

    def take(events: pl.DataFrame) -> None:
        buffer.add(events)
        every.add(events)
        if previous:
            new.add(events.filter(pl.col("sequence") > previous.sequence))

    tables = workspace.store.read(until, take)
    data = build_dataset(tables, config.events, buffer)
    return tables.sequence, data, health.of_training(tables, data, every, new, previous)


def _publish(workspace: Workspace, snapshot: Snapshot, registry: PluginRegistry, reporter: Reporter) -> None:
    with reporter.stage("save"):
        Model.restore(snapshot, registry)  # What cannot be served is not published.
        workspace.snapshots.publish(snapshot)
