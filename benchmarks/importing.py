"""`shortlist import` as a user runs it, start-up included, and `shortlist --help`.

python -m benchmarks.importing [--events 2000000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.datasets import DATA
from benchmarks.store import generate

EVENTS_A_SECOND = 300_000
HELP_SECONDS = 0.3


def run(*arguments: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak gigabytes of one command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "shortlist_engine.cli", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def files(folder: Path, size: int) -> Iterator[tuple[str, int, list[object]]]:
    """A name, the number of events, and the arguments that import them."""
    events = generate(size, seed=0).cast({"time": pl.Int64})
    written = events.with_columns(pl.from_epoch("time").dt.to_string("%Y-%m-%d %H:%M:%S"))
    for name, write in {
        "CSV": events.write_csv,
        "CSV, written dates": written.write_csv,
        "CSV, all quoted": lambda path: events.write_csv(path, quote_style="always"),
        "Parquet": events.write_parquet,
        "JSON Lines": events.write_ndjson,
    }.items():
        write(folder / "events")
        yield name, size, [folder / "events"]
    if DATA.is_dir():
        yield "Gowalla", 810_128, [DATA / "gowalla/train.txt", "--sequences"]
        yield "Online Retail", 541_909, [DATA / "online-retail/online_retail.csv.gz"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    size = parser.parse_args().events
    print(f"--help: {min(run('--help')[0] for _ in range(5)):.2f} s (target {HELP_SECONDS})")
    print(f"{'':20}{'events':>12}{'events/s':>12}{'CPU s':>8}{'GB':>6}  (target {EVENTS_A_SECOND:,}/s)")
    with tempfile.TemporaryDirectory() as scratch:
        for name, count, arguments in files(Path(scratch), size):
            with tempfile.TemporaryDirectory() as directory:
                wall, cpu, memory = run("import", "events", *arguments, "--dir", directory)
            print(f"{name:20}{count:12,}{count / wall:12,.0f}{cpu:8.1f}{memory:6.1f}")


if __name__ == "__main__":
    main()
