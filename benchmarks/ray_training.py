"""Training on Ray beside training on this machine: the time, the difference in the models, and memory.

python scripts/cluster.py python -m benchmarks.ray_training [--data gowalla] [--only wmf,item_knn]

It reads the workers' memory from /proc, so they must run on this machine. On one machine Ray brings no more
cores, so all the time that it adds is overhead.
"""

import argparse
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from benchmarks.datasets import LOADERS
from shortlist_engine.api import Strings, VectorIndex
from shortlist_engine.config import Config, TrainingConfig
from shortlist_engine.offline.training.fitter import Fitter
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
    """The most MB that a Ray worker had resident, by the task that it was running."""
    peaks: Counter[str] = Counter()
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            for process in Path("/proc").glob("[0-9]*"):
                with suppress(OSError):
                    if (title := (process / "cmdline").read_bytes()).startswith(b"ray::"):
                        task = title[5:].partition(b"\0")[0].decode().strip("() ")
                        pages = int((process / "statm").read_text().split()[1])
                        peaks[task] = max(peaks[task], pages * os.sysconf("SC_PAGE_SIZE") // 10**6)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=LOADERS, default="gowalla")
    parser.add_argument("--only", default="wmf,item_knn")
    options = parser.parse_args()
    data = dataset(LOADERS[options.data]().train)
    jobs = [
        rule_of_thumb(each, data) for each in to_train(Config(), PluginRegistry(), options.only.split(","))
    ]
    here, there = (
        Fitter(TrainingConfig(ray=address), Reporter())
        for address in (None, os.environ["SHORTLIST_TEST_RAY"])
    )
    print(f"{len(data.events.items):,} events, {data.n_users:,} users, {data.n_items:,} items")
    print(f"{'':12}{'here, s':>9}{'on Ray, s':>11}{'difference':>12}  peak MB of a worker, by task")
    for job in jobs:
        seconds, states = [], []
        with threadpool_limits(1, "blas"):
            # Apart from the timed fits. It also starts workers and loads kernels.
            with peak_memory() as peaks:
                here.fit([job], data)
                there.fit([job], data)
            for fitter in (here, there):
                started = time.perf_counter()
                states.append(fitter.fit([job], data)[0].state)
                seconds.append(time.perf_counter() - started)
        memory = ", ".join(f"{task} {peaks[task]}" for task in ("work_on_task", "work_on_block"))
        print(
            f"{job.instance.name:12}{seconds[0]:9.1f}{seconds[1]:11.1f}{difference(*states):12.1e}  {memory}"
        )


if __name__ == "__main__":
    main()
