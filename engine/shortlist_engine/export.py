"""Recommendations for every user, and generators' tables."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from shortlist.queries import build
from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine.api import TableSource
from shortlist_engine.api.run import cores
from shortlist_engine.config import Config
from shortlist_engine.engine import Engine
from shortlist_engine.errors import NotReady, PluginFailed, Unavailable
from shortlist_engine.host import Host
from shortlist_engine.live import Live
from shortlist_engine.pipeline.plan import Planner
from shortlist_engine.pipeline.run import run
from shortlist_engine.workspace import Workspace

_BLOCK = 1000
_MANY = 10_000  # users, for whom it pays to start more processes

_worker: Live  # in those processes only


def recommendations(
    workspace: Workspace, k: int, pipeline: str, generators: list[str] | None, rankers: list[str] | None
) -> Iterator[pl.DataFrame]:
    live = _live(workspace)
    request = build(pb.RankRequest(), pipeline=pipeline, generators=generators, rankers=rankers)
    message = request.pipeline
    live.plan(live.read("").model, message)
    users = sorted(workspace.store.user_ids())
    blocks = (users[start : start + _BLOCK] for start in range(0, max(len(users), 1), _BLOCK))
    work = partial(_slates, pipeline=message, k=k)
    if workspace.config.training.ray:
        from shortlist_engine.cluster.exporting import for_blocks

        yield from for_blocks(workspace, live.snapshot, work, blocks)
    elif len(users) >= _MANY and (processes := workspace.config.training.threads or cores()) > 1:
        # Much of a request is Python, which threads would take in turns.
        setup = workspace.directory, workspace.config, live.snapshot.manifest.id
        with ProcessPoolExecutor(processes, get_context("spawn"), _start_worker, setup) as pool:
            yield from pool.map(partial(_in_worker, work), blocks)
    else:
        with threadpool_limits(1, "blas"):
            yield from (work(live, block) for block in blocks)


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
    workspace, host = Workspace(directory, config), Host()
    _worker = Live(workspace.shelf.load(snapshot), workspace.store, host, Planner(config, host))
    threadpool_limits(1, "blas")


def _in_worker(work: Callable[[Live, list[str]], pl.DataFrame], users: list[str]) -> pl.DataFrame:
    return work(_worker, users)


def _slates(live: Live, users: list[str], pipeline: pb.Pipeline, k: int) -> pl.DataFrame:
    items, scores = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
    for user in users:
        reading = live.read(user)
        model, plan = reading.model, live.plan(reading.model, pipeline)
        query, limits = reading.query_and_limits(pb.RankRequest(query=pb.Query(user=user)), plan)
        outcome = run(model, plan, query, limits.eligible(model.stock), k)
        # A file has no place for a warning, and must not quietly hold worse answers.
        if reading.warnings:
            raise Unavailable("the store is unavailable, so nothing was exported")
        if outcome.opinions.warnings:
            raise PluginFailed(f"nothing was exported: {outcome.opinions.warnings[0]}")
        best, best_scores = outcome.top(k)
        items.append(best)
        scores.append(best_scores)
    counts = np.array([len(each) for each in items[1:]], int)
    distinct, places = np.unique(np.concatenate(items), return_inverse=True)
    return pl.DataFrame(
        {
            "user": pl.Series(users, dtype=pl.String).gather(np.repeat(np.arange(len(users)), counts)),
            "item": pl.Series(live.read("").model.catalogue.ids.take(distinct), dtype=pl.String).gather(
                places
            ),
            "rank": np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts) + 1,
            "score": np.concatenate(scores),
        }
    )
