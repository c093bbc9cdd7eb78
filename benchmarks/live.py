"""How soon a trend reaches every worker, and what a flood of events since training costs a server.

    python -m benchmarks.live DIR [--events 2000000] [--items 20000] [--calls 2000]

DIR is a trained data directory. The benchmark works on copies of it.
"""

import argparse
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.commands import shortlist
from benchmarks.running import Running, running
from shortlist import Client
from shortlist_engine.workspace import Workspace

CONNECTIONS = 16  # each reaches one worker, so they miss one of two with a chance of 1 in 32,768
CROWD, BOT_EVENTS = 200, 3_000
EVENTS_A_USER = 10
PATIENCE_SECONDS = 60
IDLE_SHARE = 0.05  # of a core


class Costs(NamedTuple):
    start_up: float  # CPU seconds until the first answer
    catching_up: float  # CPU seconds from then until the server is idle
    rank: float  # CPU seconds a call, after that
    longest_call: float


def trend(directory: Path) -> None:
    with running(directory, "--workers=2") as server, ExitStack() as stack:
        clients = [stack.enter_context(Client(server.address, timeout=120)) for _ in range(CONNECTIONS)]
        # Every client asks once, so that its connection is open before the clock starts.
        slates = [client.rank(pipeline="trending", k=1000).ids for client in clients]
        bots_item, item = slates[0][-2:]
        clients[0].record([{"user": "bot", "item": bots_item}] * BOT_EVENTS)
        clients[0].record([{"user": f"fan-{n}", "item": item} for n in range(CROWD)])
        started, waiting = time.perf_counter(), clients
        while waiting and time.perf_counter() < started + PATIENCE_SECONDS:
            waiting = [client for client in waiting if item not in client.rank(pipeline="trending").ids]
        seconds = "never" if waiting else f"after {time.perf_counter() - started:.2f} s"
        bot_trends = any(bots_item in client.rank(pipeline="trending").ids for client in clients)
    print(f"An item that {CROWD} users take is trending on both workers: {seconds} (target 2 s)")
    print(f"An item that one user takes {BOT_EVENTS:,} times is trending: {'yes' if bot_trends else 'no'}")


def write_flood(folder: Path, known_users: list[str], events: int, items: int) -> None:
    """New items, and a day of long-tailed events on them by users both known and new."""
    random, count = np.random.default_rng(0), max(1, events // EVENTS_A_USER)
    users = pl.Series([*known_users[: count // 2], *(f"visitor-{n}" for n in range(count))][:count])
    ids = pl.Series([f"new-item-{n}" for n in range(items)])
    pl.DataFrame({"item": ids, "title": "New item " + ids}).write_parquet(folder / "items.parquet")
    flood = {
        "user": users[random.integers(count, size=events)],
        "item": ids[(random.random(events) ** 2 * items).astype(int)],
        "time": time.time() - np.linspace(86_400, 0, events),
    }
    pl.DataFrame(flood).write_parquet(folder / "events.parquet")


def import_flood(folder: Path, directory: Path) -> None:
    for what in ("items", "events"):
        shortlist("import", what, folder / f"{what}.parquet", f"--dir={directory}")


def timed_call(client: Client, user: str) -> float:
    started = time.perf_counter()
    client.rank(user)
    return time.perf_counter() - started


def longest_call_until_idle(server: Running, client: Client, users: list[str]) -> float:
    """Calls once a second, for as long as the server works in the background between the calls."""
    longest = 0.0
    for user in users[:PATIENCE_SECONDS]:
        longest = max(longest, timed_call(client, user))
        before = server.cpu_seconds()
        time.sleep(1)
        if server.cpu_seconds() - before < IDLE_SHARE:
            return longest
    print(f"The server was still busy after {PATIENCE_SECONDS} s, which counts in the cost of Rank.")
    return longest


def costs(directory: Path, users: list[str]) -> Costs:
    with running(directory, "--workers=1") as server, Client(server.address, timeout=120) as client:
        first = timed_call(client, users[0])
        start_up = server.cpu_seconds()
        early = longest_call_until_idle(server, client, users)
        idle = server.cpu_seconds()
        longest = max(first, early, *(timed_call(client, user) for user in users))
        return Costs(start_up, idle - start_up, (server.cpu_seconds() - idle) / len(users), longest)


def longest_call_during_flood(folder: Path, directory: Path, users: list[str]) -> float:
    with (
        running(directory, "--workers=1") as server,
        Client(server.address, timeout=120) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        importing, random, longest = pool.submit(import_flood, folder, directory), Random(0), 0.0
        while not importing.done():
            longest = max(longest, timed_call(client, random.choice(users)))
            time.sleep(0.02)
        importing.result()
        return max(longest, longest_call_until_idle(server, client, users))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--calls", type=int, default=2_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trending, directory = (
            Path(shutil.copytree(options.directory, folder / n)) for n in ("trend", "flood")
        )
        with Workspace(directory) as workspace:
            if workspace.config.storage.store:
                parser.error("a copy would write to the same database; give a directory with its own store")
            known = workspace.store.user_ids()
        trend(trending)  # which also compiles the kernels, so that neither start-up below pays for that
        users = Random(0).choices(known, k=options.calls)
        fresh = costs(directory, users)
        write_flood(folder, known, options.events, options.items)
        during = longest_call_during_flood(folder, directory, users)
        flooded = costs(directory, users)

    print(f"\nAfter {options.events:,} events on {options.items:,} new items")
    print(f"{'':28}{'fresh':>10}{'flooded':>10}{'ratio':>8}{'target':>8}")
    for label, before, after, target in [
        ("Start-up, CPU s", fresh.start_up, flooded.start_up, "2"),
        ("Rank, CPU ms", 1e3 * fresh.rank, 1e3 * flooded.rank, "1.5"),
    ]:
        print(f"{label:28}{before:10.2f}{after:10.2f}{after / before:8.2f}{target:>8}")
    print(f"{'Catching up later, CPU s':28}{fresh.catching_up:10.2f}{flooded.catching_up:10.2f}")
    print(f"{'Longest call, s':28}{fresh.longest_call:10.2f}{flooded.longest_call:10.2f}{'1 s':>16}")
    print(f"{'  while the flood arrives':28}{during:20.2f}{'1 s':>16}")


if __name__ == "__main__":
    main()
