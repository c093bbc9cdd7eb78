"""Recommendations for every user, and generators' tables."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from shortlist_engine.api import Strings, TableSource
from shortlist_engine.config import Config
from shortlist_engine.data.records import UserChanges
from shortlist_engine.errors import NotReady, PluginFailed
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS
from shortlist_engine.kernels.run import cores
from shortlist_engine.offline import executors
from shortlist_engine.pipeline import bulk
from shortlist_engine.pipeline.history import NOTHING_NEW, query_for
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan, Planner
from shortlist_engine.pipeline.request import PipelineChoice
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.serving.engine import Engine
from shortlist_engine.serving.excerpt import Excerpt
from shortlist_engine.snapshots import Snapshot
from shortlist_engine.workspace import Workspace

_BLOCK = 1000
_MANY = 10_000  # users, for whom it pays to start more processes


class Block(NamedTuple):
    users: list[str]
    changes: dict[str, UserChanges]  # of those who were written about since the snapshot


def recommendations(
    workspace: Workspace, k: int, pipeline: str, generators: list[str] | None, rankers: list[str] | None
) -> Iterator[pl.DataFrame]:
    snapshot, store, config = _engine(workspace).live.snapshot, workspace.store, workspace.config
    choice = PipelineChoice(pipeline, _names(generators), _names(rankers))
    users, trained = sorted(store.user_ids()), snapshot.manifest.sequence
    changed = store.changed_users(users, trained)
    parts = (users[start : start + _BLOCK] for start in range(0, max(len(users), 1), _BLOCK))
    blocks = (Block(part, {u: store.fresh(u, trained) for u in changed.intersection(part)}) for part in parts)

    excerpt, width = Excerpt.read(store, trained), config.training.threads or cores()
    prepared = _prepare(snapshot, excerpt, config, choice)
    work, searched = partial(_slates, k=k), bulk.vector_source(*prepared)
    if config.training.ray:
        # Workers need no access to the store or the snapshots, so keys and passwords stay here.
        shown = Config(**{name: part for name, part in config if name not in ("server", "storage")})
        setup = partial(_prepare, snapshot, excerpt, shown, choice)
        return executors.cluster(config.training.ray).map(work, setup, blocks)
    if not searched and len(users) >= _MANY and width > 1:
        # Much of any other request is Python, which threads would take in turns.
        setup = partial(_load, workspace.directory, snapshot.manifest.id, excerpt, config, choice)
        return executors.Processes(width).map(work, setup, blocks)
    return executors.Threads(width if searched else 1).map(work, lambda: prepared, blocks)


def table(workspace: Workspace, name: str, generator: str | None) -> pl.DataFrame:
    model = _engine(workspace).live.read("").model
    for stage in model.generators.values():
        source = stage.component
        if generator not in (None, stage.name) or not isinstance(source, TableSource):
            continue
        if (columns := source.table(name, model.catalogue)) is not None:
            return pl.DataFrame(dict(columns))
    raise NotReady(
        f"{generator or 'no trained generator'} has {'no ' if generator else ''}{name}; "
        "run `shortlist train` with `association` among the generators"
    )


def _names(given: list[str] | None) -> tuple[str, ...] | None:
    return None if given is None else tuple(given)


def _engine(workspace: Workspace) -> Engine:
    engine = Engine(workspace)
    engine.refresh(warm=False)
    return engine


def _prepare(
    snapshot: Snapshot, excerpt: Excerpt, config: Config, choice: PipelineChoice
) -> tuple[Model, Plan]:
    registry = PluginRegistry()
    model = excerpt.applied(Model.restore(snapshot, registry))
    return model, Planner(config, registry).plan(model, choice)


def _load(
    directory: Path, id: str, excerpt: Excerpt, config: Config, choice: PipelineChoice
) -> tuple[Model, Plan]:
    return _prepare(Workspace(directory, config).snapshots.load(id), excerpt, config, choice)


def _slates(prepared: tuple[Model, Plan], block: Block, k: int) -> pl.DataFrame:
    model, plan = prepared
    states = {user: NOTHING_NEW.plus(model, user, changes) for user, changes in block.changes.items()}
    queries = [query_for(model, user, states.get(user, NOTHING_NEW)) for user in block.users]
    try:
        tops = list(bulk.tops(model, plan, queries, k))
    except PluginFailed as error:
        raise PluginFailed(f"nothing was exported: {error}") from None
    counts = np.array([len(items) for items, _ in tops], int)
    items, scores = map(np.concatenate, zip((NO_ROWS, NO_FLOATS), *tops, strict=True))
    return pl.DataFrame(
        {
            "user": pl.Series(block.users, dtype=pl.String).gather(np.arange(len(tops)).repeat(counts)),
            "item": _series(model.catalogue.ids).gather(items),
            "rank": np.arange(len(items)) - np.repeat(counts.cumsum() - counts, counts) + 1,
            "score": scores,
        }
    )


@lru_cache(1)
def _series(ids: Strings) -> pl.Series:
    return pl.Series(list(ids), dtype=pl.String)
