"""Two replicas on PostgreSQL: whether a write to one shows at the other, and what PostgreSQL adds to a call.

python scripts/cluster.py python -m benchmarks.replicas [--rounds 10000] [--calls 5000]

Either may be 0, to leave that part out.
"""

import argparse
import os
import secrets
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import tomlkit

from benchmarks.running import running
from shortlist import Client
from shortlist_engine.offline.training.train import train
from shortlist_engine.testing.data import fill
from shortlist_engine.testing.world import World
from shortlist_engine.workspace import Workspace

TARGET_MS = 0.5
WRITERS = 4
ROUNDS_A_REPORT = 1_000


@contextmanager
def new_database(server: str) -> Iterator[str]:
    """The URL of an empty database. No connection is held, so that the server may restart meanwhile."""
    name = f"shortlist_test_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    try:
        yield psycopg.conninfo.make_conninfo(server, dbname=name)
    finally:
        with psycopg.connect(server, autocommit=True) as admin:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def stale_answers(one: Client, other: Client, items: Sequence[str], rounds: int) -> Counter[str]:
    """In each round an event, a hiding and an erasure go to one replica, and the next call to the other.

    A writer for each of `items` does its share of the rounds, at the same time as the others.
    """

    def write_and_read(item: str) -> Counter[str]:
        def offered(client: Client, user: str) -> bool:
            return item in client.rank(user, k=1000).ids

        stale: Counter[str] = Counter()
        for number in range(rounds // len(items)):
            writer, reader = (one, other) if number % 2 else (other, one)
            user = f"visitor-{secrets.token_hex(8)}"
            writer.record([{"user": user, "item": item}])
            stale["event"] += offered(reader, user)
            writer.forget(user)
            stale["erasure"] += not offered(reader, user)
            writer.patch_items([{"item": item, "hidden": True}])
            stale["hidden item"] += offered(reader, user)
            writer.patch_items([{"item": item, "hidden": False}])
        return stale

    total: Counter[str] = Counter()
    with ThreadPoolExecutor(len(items)) as pool:
        for stale in pool.map(write_and_read, items):
            total.update(stale)
    return total


def median_ms(clients: Sequence[Client], users: Sequence[str], calls: int, writing: bool) -> list[float]:
    """The clients take turns, so that each meets the same state of the machine."""
    times: list[list[float]] = [[] for _ in clients]
    for number in range(calls):
        user = users[number % len(users)]
        for client, taken in zip(clients, times, strict=True):
            if writing:
                client.record([{"user": user, "item": f"item-{number % 100:03}"}])
            started = time.perf_counter()
            client.rank(user)
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken) * 1000 for taken in times]


def print_latencies(clients: Sequence[Client], users: Sequence[str], calls: int) -> None:
    def row(name: str, writing: bool) -> None:
        near, far = median_ms(clients, users, calls, writing)
        print(f"{name:32}{near:8.2f}{far:12.2f}{far - near:8.2f}", flush=True)

    print(f"{'Median Rank call, ms':32}{'SQLite':>8}{'PostgreSQL':>12}{'added':>8}  (target {TARGET_MS})")
    row("no write since training", writing=False)
    row("right after a write", writing=True)
    row("users with newer events", writing=False)
    for client in clients:
        client.upsert_items([{"item": "new", "category": "jazz"}])
    row("after a write, with a new item", writing=True)


def print_freshness(one: Client, other: Client, items: Sequence[str], rounds: int) -> None:
    total: Counter[str] = Counter()
    done = 0
    while step := min(ROUNDS_A_REPORT, rounds - done) // len(items) * len(items):
        total.update(stale_answers(one, other, items, step))
        done += step
        counts = ", ".join(f"{write} {count}" for write, count in total.items())
        print(f"Stale answers in {done:,} rounds: {counts}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10_000)
    parser.add_argument("--calls", type=int, default=5_000)
    options = parser.parse_args()
    world = World.planted()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(new_database(os.environ["SHORTLIST_TEST_POSTGRES"]))
        shared = {"store": url, "snapshots": str(root / "shared")}
        clients = []
        for name, storage in (("alone", {}), ("one", shared), ("other", shared)):
            (root / name).mkdir()
            (root / name / "shortlist.toml").write_text(tomlkit.dumps({"storage": storage}))
            with Workspace(root / name) as workspace:
                if not workspace.snapshots.active():
                    fill(workspace.store, **vars(world))
                    train(workspace, only=["item_knn", "wmf", "popular", "logistic"])
            clients.append(stack.enter_context(Client(stack.enter_context(running(root / name)).address)))
        alone, one, other = clients

        if options.calls:
            print_latencies([alone, one], list(world.users), options.calls)
        print_freshness(one, other, list(world.items)[:WRITERS], options.rounds)


if __name__ == "__main__":
    main()
