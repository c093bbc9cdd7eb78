"""Import, default training and serving on generated events with a long tail, through the command line.

python -m benchmarks.scale DATA_DIRECTORY EVENTS [--only import|train]

There are 20 events for each user and for each item. The directory is left trained, for other benchmarks.
`--only train` removes the snapshots of a directory that was imported before, and trains it again.
"""

import argparse
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.commands import cost
from benchmarks.running import running
from shortlist import Client


def generated(events: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Items lie in niches of 500. A user takes from two niches, and now and then from anywhere."""
    rng, count = np.random.default_rng(0), events // 20
    niches = max(count // 500, 1)

    def long_tail(values: int, size: int) -> np.ndarray:
        return (values * rng.random(size) ** 3).astype(np.int32)

    activity = rng.lognormal(0, 1, count)
    users = np.repeat(np.arange(count, dtype=np.int32), rng.multinomial(events, activity / activity.sum()))
    niche = long_tail(niches, 2 * count)[2 * users + (rng.random(events) < 0.3)]
    niche = np.where(rng.random(events) < 0.1, long_tail(niches, events), niche)
    ids = rng.permutation(count).astype(np.int32)
    log = {
        "user": users,
        "item": ids[niche * 500 + long_tail(500, events)],
        "time": rng.integers(17e8, 17.3e8, events).astype(np.int32),
    }
    items = {"item": ids, "category": np.arange(count) // 5000, "price": rng.lognormal(3, 1, count).round(2)}
    return pl.DataFrame(log).sort("time"), pl.DataFrame(items).with_columns(
        category=pl.format("c{}", "category")
    )


def measured(*arguments: object) -> str:
    used = cost(*arguments)
    return f"{used.seconds:,.1f} s ({used.cpu_seconds:,.0f} of CPU), {used.peak_gb:.2f} GB"


def served(directory: Path, workers: int, users: int) -> str:
    """Memory after 2,000 calls a worker. Each caller has a connection of its own, so all workers get some."""
    started, random = time.perf_counter(), np.random.default_rng(0)
    with running(directory, f"--workers={workers}") as server:
        ready = time.perf_counter() - started
        for _ in range(20 * workers):
            with Client(server.address) as client:
                client.rank_many([str(user) for user in random.integers(users, size=100)])
        return f"ready in {ready:.1f} s, {server.proportional_mb():,.0f} MB"


def imported(directory: Path, events: int) -> str:
    if directory.exists():
        sys.exit(f"{directory} exists; remove it to measure again")
    directory.mkdir(parents=True)
    files = {name: directory / f"{name}.csv" for name in ("events", "items")}
    list(map(pl.DataFrame.write_csv, generated(events), files.values()))
    costs = [f"{name} {measured('import', name, file, '--dir', directory)}" for name, file in files.items()]
    for file in files.values():
        file.unlink()
    return "; ".join(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("events", type=int)
    parser.add_argument("--only", choices=("import", "train"))
    options = parser.parse_args()
    directory, users = options.directory, options.events // 20
    if options.only != "train":
        print(f"import     {imported(directory, options.events)}", flush=True)
    if options.only != "import":
        shutil.rmtree(directory / "snapshots", ignore_errors=True)
        print(f"train      {measured('train', '--dir', directory)}", flush=True)
    if not options.only:
        print(f"1 worker   {served(directory, 1, users)}\n2 workers  {served(directory, 2, users)}")


if __name__ == "__main__":
    main()
