"""What the call after a large write costs, in CPU time and with no network.

python -m benchmarks.reliability.bulk [--items 1000000]

The other sizes follow from the catalogue's: a tenth as many new items, as many new events, and a user with
a tenth as many events.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from shortlist_engine.offline.training.train import train
from shortlist_engine.pipeline.request import Request
from shortlist_engine.serving.engine import Engine
from shortlist_engine.store import Event
from shortlist_engine.workspace import Workspace

_CONFIG = "[generators.wmf]\nfactors = 32\niterations = 1\nindex = {method = 'exact'}"


def run(directory: Path, size: int) -> dict[str, float]:
    """Milliseconds for one Rank after each kind of write."""
    draw, tenth, costs = np.random.default_rng(0).integers, size // 10, {}

    def items(prefix: str, count: int) -> list[tuple[str, dict]]:
        rows = enumerate(draw(0, 500, count).tolist())
        return [(f"{prefix}{n}", {"category": f"c{x}", "tags": [f"t{x % 7}"], "price": x}) for n, x in rows]

    def events(count: int, users: int, prefix: str, among: int) -> pl.DataFrame:
        numbers = pl.DataFrame({"user": draw(0, users, count), "item": draw(0, among, count)})
        return numbers.select(user=pl.format("u{}", "user"), item=pl.format(prefix + "{}", "item"))

    def call(name: str, user: str = "u1") -> None:
        started = time.process_time()
        slate = engine.rank(Request(user))
        costs[name] = 1000 * (time.process_time() - started)
        assert len(slate.ids) == 10 and not slate.provenance.warnings

    (directory / "shortlist.toml").write_text(_CONFIG)
    with Workspace(directory) as workspace:
        store, engine = workspace.store, Engine(workspace)
        store.upsert("item", items("i", size))
        store.import_events(events(size // 5, tenth // 5, "i", tenth))
        train(workspace, only=["item_knn", "wmf", "content", "popular"])
        engine.refresh()
        engine.live.catch_up()  # as a server does; here it never gets to a write before the caller
        for _ in range(2):  # the first round loads kernels
            call("nothing written")
            store.patch("item", [("i5", {"hidden": not store.get("item", ["i5"])["i5"].get("hidden")})])
            call("one item hidden")
            store.upsert("item", items(f"one{len(costs)}-", 1))
            store.record([Event("u2", f"one{len(costs)}-0")])
            call("one new item")
        store.import_events(events(tenth, 1, "i", tenth))
        call(f"a user's {tenth:,} events, first call", "u0")
        call("their next call", "u0")
        store.record([Event("u0", "i7")])
        call("their call after one more event", "u0")
        store.import_events(events(size, tenth, "i", size))
        call(f"{size:,} events")
        store.upsert("item", items("new", tenth))
        call(f"{tenth:,} new items")
        store.import_events(events(size, tenth, "new", tenth))
        call(f"{size:,} events on the new items")
        store.record([Event("u3", "new0")])
        call("one more event on a new item")
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        for name, cost in run(Path(folder), parser.parse_args().items).items():
            print(f"{name:44}{cost:10,.1f} ms")


if __name__ == "__main__":
    main()
