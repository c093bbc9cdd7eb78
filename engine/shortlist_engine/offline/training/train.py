"""Takes a workspace from its store to an active snapshot."""

from collections.abc import Sequence
from typing import NamedTuple

from shortlist_engine.data.build import build_dataset
from shortlist_engine.errors import NotFound, NotReady
from shortlist_engine.offline.training.fit import fit_snapshot
from shortlist_engine.offline.training.fitter import Fitter
from shortlist_engine.offline.training.reporter import Reporter
from shortlist_engine.pipeline.model import Model
from shortlist_engine.registry.instances import to_train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.snapshots import Manifest, Snapshot
from shortlist_engine.workspace import Workspace


class Trained(NamedTuple):
    manifest: Manifest
    held_back: str | None  # why it was not activated


def train(
    workspace: Workspace,
    registry: PluginRegistry | None = None,
    only: Sequence[str] | None = None,
    reporter: Reporter | None = None,
) -> Trained:
    config, registry, reporter = workspace.config, registry or PluginRegistry(), reporter or Reporter()
    instances = to_train(config, registry, only)
    store, repository = workspace.store, workspace.snapshots
    with store.exclusive("training") as alone:
        if not alone:
            raise NotReady("another training is running on this data; wait for it to end")
        with reporter.stage("read the store"):
            tables = store.read()
            sequence, data = tables.sequence, build_dataset(tables, config.events)
            del tables
        active = next(
            (m for m in repository.manifests() if m.id == repository.active() and m.store == store.identity),
            None,
        )
        last = _loaded(workspace, active) if config.training.warm else None
        snapshot = fit_snapshot(
            data, config, instances, Fitter(config.training, reporter), only is None, last
        )
        manifest = snapshot.manifest
        manifest.store, manifest.sequence = store.identity, sequence

        with reporter.stage("save"):
            Model.restore(snapshot, registry)  # What cannot be served is not published.
            repository.publish(snapshot)
        # A snapshot that holds a forgotten user has to go, however well it did.
        erasure = store.last_erasure()
        held_back = (
            _far_worse(manifest, active, config.training.worst_drop)
            if active and active.sequence >= erasure
            else None
        )
        if not held_back:
            repository.activate(manifest.id)
        repository.prune(config.training.keep, before=erasure)
    return Trained(manifest, held_back)


def _loaded(workspace: Workspace, manifest: Manifest | None) -> Snapshot | None:
    try:
        return workspace.snapshots.load(manifest.id) if manifest else None
    except (NotReady, NotFound):
        return None


def _far_worse(new: Manifest, active: Manifest, worst_drop: float) -> str | None:
    """Scores compare only if both were measured on enough users."""
    if min(each.choices.get("validation users", 0) for each in (new, active)) < 50:
        return None
    score, bar = new.validation["default"], active.validation["default"]
    if score >= (1 - worst_drop) * bar:
        return None
    return (
        f"it validates at {score:.4f}, against {bar:.4f} for the active snapshot; "
        f"to serve it anyway, run `shortlist snapshots activate {new.id}`"
    )
