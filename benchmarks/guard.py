"""Whether the guard lets ordinary weekly retrainings of Online Retail go live, and stops a scrambled feed.

python -m benchmarks.guard [--weeks 10] [--only NAMES]

A customer is erased between every two trainings. At the end, a week arrives again with its items shuffled.
"""

import argparse
import tempfile

import polars as pl

from benchmarks.datasets import online_retail_lines
from shortlist_engine.offline.training.train import train
from shortlist_engine.workspace import Workspace

DAY, WEEK = 86_400, 7 * 86_400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeks", type=int, default=10)
    parser.add_argument("--only", type=lambda names: names.split(","))
    options = parser.parse_args()

    events, items = online_retail_lines()
    end = events.select(pl.col("time").max() // DAY * DAY - DAY).item()  # 8 December 2011
    cuts = [end - WEEK * back for back in range(options.weeks, -1, -1)]
    feeds = [
        events.filter(pl.col("time").is_between(start, cut, "left"))
        for start, cut in zip([0, *cuts], cuts, strict=False)
    ]
    shuffled = feeds[-1].with_columns(pl.col("item").shuffle(seed=0), pl.col("time") + WEEK)
    customers = iter(feeds[0]["user"].unique(maintain_order=True))

    with tempfile.TemporaryDirectory() as folder, Workspace(folder) as workspace:

        def goes_live(label: str, feed: pl.DataFrame) -> bool:
            workspace.store.import_events(feed)
            workspace.store.forget(next(customers))
            manifest, held_back = train(workspace, only=options.only)
            score = manifest.validation.get("default", float("nan"))
            print(
                f"{label:10} {len(feed):7,} events, validation {score:.4f}: {held_back or 'live'}", flush=True
            )
            return not held_back

        workspace.store.upsert("item", ((item, {"title": title}) for item, title in items.iter_rows()))
        goes_live("start", feeds[0])
        ordinary = [goes_live(f"week {number}", feed) for number, feed in enumerate(feeds[1:], 1)]
        scrambled = [goes_live("scrambled", shuffled), goes_live("again", shuffled.clear())]
    print(f"Went live: {sum(ordinary)} of {len(ordinary)} ordinary, {sum(scrambled)} of 2 scrambled.")


if __name__ == "__main__":
    main()
