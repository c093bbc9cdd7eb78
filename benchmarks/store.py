"""The store alone: imports, durable live writes, and the reads behind training and every request.

    python benchmarks/store.py [--events 2000000] [--url postgresql://...]

With --url the database must hold no store yet, and is left filled.
"""

import argparse
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from shortlist_engine.store import Event, Store, open_store

BATCH = 1_000
FOLLOWED = 100_000
TARGETS = {"import": 500_000, "record, counted ids": 120_000}  # a second


def generate(events: int, seed: int) -> pl.DataFrame:
    """Long-tailed events in time order, with 40 to a user and 20 to an item on average."""
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "user": (random.random(events) ** 2 * (events // 40)).astype(int),
            "item": (random.random(events) ** 3 * (events // 20)).astype(int),
            "rating": random.integers(1, 6, events).astype(float),
            "time": 1.6e9 + np.arange(events),
        }
    ).cast({"user": pl.String, "item": pl.String})


def measure(name: str, count: int, work: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    target = f"  target {TARGETS[name]:,}/s" if name in TARGETS else ""
    each = f"{1e6 * wall / count:10.2f} µs{1e6 * cpu / count:10.2f} µs CPU"
    print(f"{name:28}{count / wall:12,.0f}/s{each}{target}")


def record(store: Store, events: list[Event]) -> None:
    for start in range(0, len(events), BATCH):
        store.record(events[start : start + BATCH])


def run(store: Store, size: int, live: int) -> None:
    frame = generate(size, seed=0)
    measure("import", size, lambda: store.import_events(frame))
    measure("import again", size, lambda: store.import_events(frame))
    measure("read", size, store.read)

    snapshot = store.sequence()
    users = frame["user"].sample(5_000, seed=1).to_list()
    measure("sequence", len(users), lambda: [store.sequence() for _ in users])
    pairs = frame.select("user", "item").sample(live, with_replacement=True, seed=2).rows()
    prefix = uuid.uuid4().hex
    for name, make_id in [("counted", lambda n: f"{prefix}{n:010}"), ("random", lambda _: uuid.uuid4().hex)]:
        events = [Event(user, item, "click", event_id=make_id(n)) for n, (user, item) in enumerate(pairs)]
        measure(f"record, {name} ids", live, partial(record, store, events))
    measure("fresh, others wrote", len(users), lambda: [store.fresh(f"x{user}", snapshot) for user in users])
    newest = store.sequence()
    measure(
        "catalogue changes, none",
        1_000,
        lambda: [store.catalogue_changes(snapshot, newest - BATCH) for _ in range(1_000)],
    )
    items = [(str(n), {"price": n / 7, "brand": f"b{n % 99}", "tags": ["a", "b"]}) for n in range(size // 20)]
    measure("upsert", len(items), lambda: store.upsert("item", items))
    measure("counts", 1_000, lambda: [store.counts() for _ in range(1_000)])
    measure("follow events", FOLLOWED, lambda: store.events_after(0, FOLLOWED))
    measure("latest events", FOLLOWED, lambda: store.latest_events(0, FOLLOWED))
    trained = store.sequence()
    flood = frame.with_columns(item="new" + pl.col("item").str.tail(4), time=pl.col("time") + size)
    import_id = store.import_events(flood).import_id or 0
    measure("catalogue after a flood", 1, lambda: store.catalogue_changes(trained, trained))
    measure("undo an import", size, lambda: store.undo_import(import_id))
    measure("forget", 1, lambda: store.forget(users[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--live", type=int, default=200_000, help="events to record")
    parser.add_argument("--url")
    options = parser.parse_args()
    # In the working directory, as the system's temporary folder may be in memory, where syncs are free.
    with tempfile.TemporaryDirectory(dir=".") as folder, open_store(Path(folder), options.url) as store:
        if store.sequence():
            parser.error("the database already holds a store; give an empty one")
        run(store, options.events, options.live)
        print(f"files: {sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
