"""`shortlist import` as a user runs it, start-up included, and `shortlist --help`.

python -m benchmarks.importing [--events 2000000]    each format
python -m benchmarks.importing --gigabytes 5         one large CSV; needs four times that in TMPDIR
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.commands import cost
from benchmarks.datasets import DATA
from benchmarks.store import generate

EVENTS_A_SECOND = 500_000
PEAK_GB = 2
HELP_SECONDS = 0.3

Case = tuple[str, int, list[object]]  # a name, the number of events, and the arguments that import them


def formats(folder: Path, size: int) -> Iterator[Case]:
    events = generate(size, seed=0).cast({"time": pl.Int64})
    written = events.with_columns(pl.from_epoch("time").dt.to_string("%Y-%m-%d %H:%M:%S"))
    nested = events.select(pl.exclude("item"), items=pl.concat_list(pl.struct(item_id="item")))
    for name, write in {
        "CSV": events.write_csv,
        "CSV, written dates": written.write_csv,
        "CSV, all quoted": lambda path: events.write_csv(path, quote_style="always"),
        "Parquet": events.write_parquet,
        "JSON Lines": events.write_ndjson,
        "JSON Lines, nested": nested.write_ndjson,
    }.items():
        write(folder / "events")
        yield name, size, [folder / "events"]
    if DATA.is_dir():
        yield "Gowalla", 810_128, [DATA / "gowalla/train.txt", "--sequences"]
        yield "Online Retail", 541_909, [DATA / "online-retail/online_retail.csv.gz"]


def large_csv(folder: Path, gigabytes: float) -> Iterator[Case]:
    """A shop's log in order of time, with a user for every 50 events and 200,000 items."""
    random, rows, count = np.random.default_rng(0), 500_000, 0
    users = int(gigabytes * 1e9 / 50 / 50) + 1
    with (folder / "events.csv").open("wb") as file:
        while file.tell() < gigabytes * 1e9:
            drawn = pl.DataFrame(
                {"u": random.random(rows), "i": random.random(rows), "t": random.random(rows)}
            )
            drawn.select(
                user=pl.format("user-{}", (pl.col("u") ** 2 * users).cast(pl.Int64)),
                item=pl.format("item-{}", (pl.col("i") ** 3 * 200_000).cast(pl.Int64)),
                type=pl.when(pl.col("t") < 0.1).then(pl.lit("purchase")).otherwise(pl.lit("view")),
                time=pl.from_epoch(1_700_000_000 + (pl.int_range(rows) + count) // 4),
            ).write_csv(file, include_header=not count, datetime_format="%Y-%m-%d %H:%M:%S")
            count += rows
    yield f"CSV, {gigabytes:g} GB", count, [folder / "events.csv"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--gigabytes", type=float)
    given = parser.parse_args()
    print(f"--help: {min(cost('--help').seconds for _ in range(5)):.2f} s (target {HELP_SECONDS})")
    targets = f"(targets {EVENTS_A_SECOND:,}/s, {PEAK_GB} GB)"
    print(f"{'':20}{'events':>12}{'events/s':>12}{'CPU s':>8}{'GB':>6}  {targets}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cases = large_csv(folder, given.gigabytes) if given.gigabytes else formats(folder, given.events)
        for name, count, arguments in cases:
            with tempfile.TemporaryDirectory() as directory:
                seconds, cpu, memory = cost("import", "events", *arguments, "--dir", directory)
            print(f"{name:20}{count:12,}{count / seconds:12,.0f}{cpu:8.1f}{memory:6.2f}", flush=True)


if __name__ == "__main__":
    main()
