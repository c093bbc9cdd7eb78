"""Training on Ray beside training on this machine: the time, the difference in the models, and memory.

python scripts/cluster.py python -m benchmarks.ray_training [--events N] [--only NAMES] [--shards N...]

It reads the workers' memory from /proc, so they must run on this machine. On one machine Ray brings no more
cores, so all the time that it adds is overhead.
"""

import argparse
import itertools
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from benchmarks.scale import generated
from shortlist_engine.api import State, Strings, VectorIndex
from shortlist_engine.config import Config, TrainingConfig
from shortlist_engine.offline.training.fitter import Fitter, Job
from shortlist_engine.offline.training.reporter import Reporter
from shortlist_engine.offline.training.search import rule_of_thumb
from shortlist_engine.registry.instances import to_train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.testing.data import dataset


def difference(one: Any, other: Any) -> float:
    """The largest difference between two states, as a share of the largest number in its array."""
    if isinstance(one, dict):
        return max((difference(one[name], other[name]) for name in one.keys() | other.keys()), default=0.0)
    if isinstance(one, VectorIndex):
        return difference(one.vectors, other.vectors)
    if isinstance(one, Strings):
        return float(list(one) != list(other))
    if isinstance(one, np.ndarray | float) or sp.issparse(one):
        if np.shape(one) != np.shape(other):
            return 1.0
        one, other = one * 1.0, other * 1.0
        return float(np.max(abs(one - other)) / (np.max(abs(one)) or 1)) if np.prod(np.shape(one)) else 0.0
    return float(one != other)


@contextmanager
def peak_memory() -> Iterator[Counter[str]]:
    """The most MB that a busy Ray worker had resident: its own, and with the pages that a node shares."""
    peaks: Counter[str] = Counter()
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            for process in Path("/proc").glob("[0-9]*"):
                with suppress(OSError):
                    if (process / "cmdline").read_bytes().startswith(b"ray::work_on"):
                        resident, shared = map(int, (process / "statm").read_text().split()[1:3])
                        for kind, pages in (("own", resident - shared), ("all", resident)):
                            peaks[kind] = max(peaks[kind], pages * os.sysconf("SC_PAGE_SIZE") // 10**6)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=4_000_000)
    parser.add_argument("--only", default="item_knn,wmf")
    parser.add_argument("--shards", type=int, nargs="+", default=[32, 8, 2, 1])
    options = parser.parse_args()
    data = dataset(generated(options.events)[0].with_columns(pl.col("user", "item").cast(str)))
    jobs = [
        rule_of_thumb(each, data) for each in to_train(Config(), PluginRegistry(), options.only.split(","))
    ]

    def fitted(job: Job, **settings: object) -> tuple[State, float]:
        started = time.perf_counter()
        with threadpool_limits(1, "blas"):
            [fit] = Fitter(TrainingConfig(**settings), Reporter()).fit([job], data)
        return fit.state, time.perf_counter() - started

    print(f"{len(data.events.items):,} events, {data.n_users:,} users, {data.n_items:,} items")
    print(f"{'':10}{'shards':>7}{'here, s':>9}{'on Ray, s':>11}{'difference':>12}{'own MB':>8}{'all MB':>8}")
    # From many shards to few, since a worker keeps some of the memory that it has freed.
    for shards, job in itertools.product(sorted(options.shards, reverse=True), jobs):
        here, seconds = fitted(job, shards=shards)
        with peak_memory() as peaks:
            there, on_ray = fitted(job, shards=shards, ray=os.environ["SHORTLIST_TEST_RAY"])
        figures = (
            f"{seconds:9.1f}{on_ray:11.1f}{difference(here, there):12.1e}{peaks['own']:8}{peaks['all']:8}"
        )
        print(f"{job.instance.name:10}{shards:7}{figures}", flush=True)


if __name__ == "__main__":
    main()
