"""What an event and an item cost in disk, memory and CPU time, for the sizing model in docs/scaling.md.

python -m benchmarks.sizing [--events 1000000] [--items 50000] [--only wmf,item_knn,popular]

It trains on a small generated shop, on one with more events and on one with more items. The differences
are the costs. Each user has 20 events, and popularity follows a power law. It needs Linux.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.commands import cost
from shortlist_engine.workspace import Workspace

EVENTS, ITEMS = 100_000, 5_000
MEASURES = ("store, bytes", "snapshot, bytes", "training's peak memory, bytes", "training's CPU time, µs")


def measure(events: int, items: int, only: str) -> np.ndarray:
    random = np.random.default_rng(0)
    drawn = (items * random.random(events) ** 3).astype(int)
    drawn[:items] = np.arange(items)
    frame = pl.DataFrame({"user": np.arange(events) // 20, "item": random.permutation(drawn)})
    frame = frame.cast(pl.String).with_columns(time=1.7e9 + pl.int_range(events))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shortlist.toml").write_text("[generators.wmf]\nfactors = 128\n")
        with Workspace(folder) as workspace:
            workspace.store.import_events(frame)
        used = cost("train", f"--dir={folder}", f"--only={only}")
        snapshot = sum(path.stat().st_size for path in Path(folder, "snapshots").rglob("*") if path.is_file())
        store = os.path.getsize(Path(folder, "store.db"))
        return np.array([store, snapshot, used.peak_gb * 1e9, used.cpu_seconds * 1e6])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--items", type=int, default=50_000)
    parser.add_argument("--only", default="wmf,item_knn,popular")
    options = parser.parse_args()
    measure(EVENTS, ITEMS, options.only)  # so that no kernel is compiled in a run that counts
    base = measure(EVENTS, ITEMS, options.only)
    an_event = (measure(options.events, ITEMS, options.only) - base) / (options.events - EVENTS)
    an_item = (measure(max(EVENTS, options.items), options.items, options.only) - base) / (
        options.items - ITEMS
    )
    an_item -= an_event * max(options.items - EVENTS, 0) / (options.items - ITEMS)
    print(f"{'':32}{'an event':>12}{'an item':>12}{'the small shop':>18}")
    for name, event, item, whole in zip(MEASURES, an_event, an_item, base, strict=True):
        print(f"{name:32}{event:12,.1f}{item:12,.0f}{whole:18,.0f}")


if __name__ == "__main__":
    main()
