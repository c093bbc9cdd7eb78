"""Rank's throughput on one worker, alone and beside a steady stream of single writes to the catalogue.

    python -m benchmarks.writes DIRECTORY [--patches 200] [--new 20] [--seconds 4]

If DIRECTORY does not exist, it is first trained on generated data with 150,000 items. It is copied, and
stays as it is. The server has one core and the caller another. Every write goes to that server, as a call of
its own: a patch sets an item's price or its stock, and a new item has a title, a category and a price.
"""

import argparse
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.commands import shortlist
from benchmarks.load import Caller, capacity, user_ids
from benchmarks.quality import import_frames
from benchmarks.running import copied, running
from benchmarks.scale import generated
from shortlist.queries import build
from shortlist.rows import attribute_row
from shortlist.rpcs import RPCS
from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine.workspace import Workspace

ITEMS, EVENTS = 150_000, 600_000
ROUNDS = 5
TARGET = 0.7
KINDS: dict[str, dict[str, object]] = {
    "default": {},
    "filtered by price": {"filter": {"price": {"lt": 50}}},
    "a search": {"text": "word120"},
}


def title(rng: np.random.Generator) -> str:
    return " ".join(f"word{int(number)}" for number in 5000 * rng.random(4) ** 2)


def train(directory: Path) -> None:
    rng, (events, items) = np.random.default_rng(0), generated(20 * ITEMS)
    items = items.with_columns(title=pl.Series([title(rng) for _ in range(ITEMS)]), stock=pl.lit(10))
    import_frames(directory, events.filter(pl.col("user") < EVENTS // 20), items)
    shortlist("train", "--dir", directory)


def patches(ids: list[str]) -> Iterator[dict[str, object]]:
    rng = np.random.default_rng(1)
    for name in itertools.cycle(("price", "stock")):
        yield {"item": ids[rng.integers(len(ids))], name: int(rng.integers(1, 1000))}


def new_items() -> Iterator[dict[str, object]]:
    rng = np.random.default_rng(2)
    for number in itertools.count():
        yield {"item": f"new{number}", "title": title(rng), "category": f"c{number % 30}", "price": 9.5}


class Writer:
    """Sends single rows at a steady rate."""

    def __init__(self, address: str, rpc: str, rows: Iterator[dict[str, object]], rate: float) -> None:
        requests = (RPCS[rpc].request(items=[attribute_row("item", row)]).SerializeToString() for row in rows)
        self._caller, self._rate = Caller(address, requests, rpc), rate
        self.due, self.times = 0.0, list[float]()

    def step(self) -> None:
        while self._rate and self.due <= time.perf_counter():
            self._caller.send(self.due)
            self.due += 1 / self._rate
        self.collect(0)

    def collect(self, timeout: float) -> None:
        for accepted, took in self._caller.receive(timeout) if self._caller.waiting else ():
            assert accepted, "a write failed"
            self.times.append(took)

    def once(self) -> None:
        self._caller.send(time.perf_counter())
        self.finish()

    def finish(self) -> None:
        while self._caller.waiting:
            self.collect(1)


class Beside:
    """A caller of Rank that keeps the writers going."""

    def __init__(self, caller: Caller, writers: list[Writer]) -> None:
        self._writers, self.send, self.waiting, self._receive = (
            writers,
            caller.send,
            caller.waiting,
            caller.receive,
        )
        for writer in writers:
            writer.due = time.perf_counter()

    def receive(self, timeout: float) -> Iterator[tuple[bool, float]]:
        for writer in self._writers:
            writer.step()
        return self._receive(min(timeout, 0.001))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--patches", type=float, default=200, help="a second")
    parser.add_argument("--new", type=float, default=20, help="items a second")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    options = parser.parse_args()
    if not options.directory.exists():
        train(options.directory)
    servers_core, callers_core = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, {servers_core})
    with copied(options.directory) as directory, running(directory) as server:
        os.sched_setaffinity(0, {callers_core})
        snapshots = Workspace(directory).snapshots
        ids, users = (
            list(snapshots.load(snapshots.activated()[0]).data.catalogue.ids),
            user_ids(str(directory)),
        )
        writers = [
            Writer(server.address, "PatchItems", patches(ids), options.patches),
            Writer(server.address, "UpsertItems", new_items(), options.new),
        ]
        print(f"{len(ids):,} items, {options.patches:.0f} patches and {options.new:.0f} new items a second")
        print(f"{'Rank calls/s':22}{'alone':>8}{'beside':>8}{'kept':>7}{'by CPU':>8}  (target {TARGET:.0%})")
        for name, choice in KINDS.items():
            requests = [build(pb.RankRequest(), user=user, **choice).SerializeToString() for user in users]
            caller, rounds = Caller(server.address, itertools.cycle(requests)), []
            for writer in writers:  # Untimed, so that the index is built and the kernels are compiled.
                writer.once()
                capacity(caller, 0.3)
            for _, beside in itertools.product(range(options.rounds), ([], writers)):
                for writer in writers:
                    writer.finish()
                before, started = server.cpu_seconds(), time.perf_counter()
                rate = capacity(Beside(caller, beside), options.seconds)
                rounds.append(
                    (rate, rate * (time.perf_counter() - started) / (server.cpu_seconds() - before))
                )
            alone, both = np.array(rounds[::2]), np.array(rounds[1::2])
            kept, by_cpu = np.median(both / alone, axis=0)
            rates = f"{np.median(alone[:, 0]):8,.0f}{np.median(both[:, 0]):8,.0f}"
            print(f"{name:22}{rates}{kept:7.0%}{by_cpu:8.0%}", flush=True)
        p50, p99 = np.percentile([took * 1000 for writer in writers for took in writer.times], [50, 99])
        print(f"A write took {p50:.1f} ms, and {p99:.1f} ms at p99.")


if __name__ == "__main__":
    main()
