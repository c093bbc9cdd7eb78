"""Recommendations for every user, and generators' tables."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import lru_cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from shortlist.queries import build
from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine.api import Strings, TableSource
from shortlist_engine.config import Config
from shortlist_engine.errors import NotReady, PluginFailed, Unavailable
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS
from shortlist_engine.kernels.run import cores
from shortlist_engine.pipeline import bulk
from shortlist_engine.pipeline.history import query_for
from shortlist_engine.pipeline.plan import Planner
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.serving.engine import Engine
from shortlist_engine.serving.live import Live
from shortlist_engine.workspace import Workspace

_BLOCK = 1000
_MANY = 10_000  # users, for whom it pays to start more processes

_worker: Live  # in those processes only


class Block(NamedTuple):
    users: list[str]
    changed: set[str]  # those of them who were written about since the snapshot


def recommendations(
    workspace: Workspace, k: int, pipeline: str, generators: list[str] | None, rankers: list[str] | None
) -> Iterator[pl.DataFrame]:
    live, config = _live(workspace), workspace.config
    message = build(pb.RankRequest(), pipeline=pipeline, generators=generators, rankers=rankers).pipeline
    model = live.read("").model
    searched = bulk.vector_source(model, live.plan(model, message))
    users = sorted(workspace.store.user_ids())
    changed = workspace.store.changed_users(users, live.snapshot.manifest.sequence)
    parts = (users[start : start + _BLOCK] for start in range(0, max(len(users), 1), _BLOCK))
    blocks = (Block(part, changed.intersection(part)) for part in parts)
    work, width = partial(_slates, pipeline=message, k=k), config.training.threads or cores()
    if config.training.ray:
        from shortlist_engine.offline.cluster.exporting import for_blocks

        yield from for_blocks(workspace, live.snapshot, work, blocks)
    elif not searched and len(users) >= _MANY and width > 1:
        # Much of any other request is Python, which threads would take in turns.
        setup = workspace.directory, config, live.snapshot.manifest.id
        with ProcessPoolExecutor(width, get_context("spawn"), _start_worker, setup) as processes:
            yield from processes.map(partial(_in_worker, work), blocks)
    else:
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(width if searched else 1) as threads:
            yield from threads.map(partial(work, live), blocks)


def table(workspace: Workspace, name: str, generator: str | None) -> pl.DataFrame:
    model = _live(workspace).read("").model
    for stage in model.generators.values():
        able = generator in (None, stage.name) and isinstance(stage.component, TableSource)
        if able and (columns := stage.component.table(name, model.catalogue)) is not None:  # type: ignore[attr-defined]
            return pl.DataFrame(dict(columns))
    raise NotReady(
        f"{generator or 'no trained generator'} has {'no ' if generator else ''}{name}; "
        "run `shortlist train` with `association` among the generators"
    )


def _live(workspace: Workspace) -> Live:
    engine = Engine(workspace)
    engine.refresh(warm=False)
    return engine.live


def _start_worker(directory: Path, config: Config, snapshot: str) -> None:
    global _worker
    workspace, registry = Workspace(directory, config), PluginRegistry()
    _worker = Live(workspace.snapshots.load(snapshot), workspace.store, registry, Planner(config, registry))
    threadpool_limits(1, "blas")


def _in_worker(work: Callable[[Live, Block], pl.DataFrame], block: Block) -> pl.DataFrame:
    return work(_worker, block)


def _slates(live: Live, block: Block, pipeline: pb.Pipeline, k: int) -> pl.DataFrame:
    # The model is read last, so that it knows every item in these histories.
    readings = {user: live.read(user) for user in [*block.changed, ""]}
    if any(reading.warnings for reading in readings.values()):
        raise Unavailable("the store is unavailable, so nothing was exported")
    model = readings[""].model
    queries = [query_for(model, user, readings.get(user, readings[""]).since) for user in block.users]
    try:
        tops = list(bulk.tops(model, live.plan(model, pipeline), queries, k))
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
