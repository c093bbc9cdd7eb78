"""How good the recommendations are with no tuning by the user, beside tuned peers.

    python -m benchmarks.quality [--sets a,b] [--parts product,generators,peers] [--keep DIR] [--validation]
    python -m benchmarks.quality_report

The product is run as a user would: CSV files, `import`, `train` with no config, `export recommendations`.
Each result is merged into the results file as soon as it is known.
"""

import argparse
import fcntl
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.datasets import LOADERS, Benchmark
from benchmarks.quality_peers import PEERS, measure
from benchmarks.quality_scorer import score

RESULTS = Path(__file__).parent / "results/quality.json"
PARTS = ("product", "generators", "peers")

# A group ("product", "generators", "rankers" or "peers"), a name, and its figures.
Result = tuple[str, str, dict[str, Any]]


class Product:
    """The command line, on one data directory."""

    def __init__(self, benchmark: Benchmark, directory: Path) -> None:
        self.benchmark, self.directory = benchmark, directory

    def train(self) -> dict[str, float]:
        self.directory.mkdir(parents=True, exist_ok=True)
        for noun, frame in (("events", self.benchmark.train), ("items", self.benchmark.items)):
            if frame is not None:
                path = self.directory / f"{noun}.csv"
                frame.with_columns(pl.col(pl.List(pl.String)).list.join("|")).write_csv(path)
                subprocess.run(self._command("import", noun, path), check=True)
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(self._command("train")).pid, 0)
        if status:
            sys.exit("the training failed")
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return {
            "train_seconds": round(time.perf_counter() - started, 1),
            "train_cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
            "peak_gb": round(peak_bytes / 1e9, 2),
        }

    def components(self) -> dict[str, Any]:
        """Empty before the training."""
        status = subprocess.run(self._command("status", "--json"), check=True, stdout=subprocess.PIPE)
        return (json.loads(status.stdout)["snapshot"] or {}).get("components", {})

    def scores(self, *options: str) -> dict[str, float]:
        path, k = self.directory / "recommendations.csv", self.benchmark.k
        subprocess.run(self._command("export", "recommendations", path, "-k", k, *options), check=True)
        exported = pl.read_csv(path, schema_overrides={"user": pl.String, "item": pl.String})
        return score(exported, self.benchmark.test, k)

    def _command(self, *arguments: object) -> list[str]:
        return [
            sys.executable,
            "-m",
            "shortlist_engine.cli",
            *map(str, (*arguments, "--dir", self.directory)),
        ]


def results(benchmark: Benchmark, parts: list[str], directory: Path) -> Iterator[Result]:
    product = Product(benchmark, directory)
    if "product" in parts or ("generators" in parts and not product.components()):
        costs = product.train()
        yield "product", "Shortlist", product.scores() | costs
    if "generators" in parts:
        for name, fitted in product.components().items():
            if fitted["role"] == "generator":
                yield "generators", name, product.scores("--generators", name, "--rankers", "none")
            else:
                yield "rankers", name, product.scores("--rankers", name)
    if "peers" in parts:
        for name, peer in PEERS.items():
            yield "peers", name, measure(peer, benchmark)


def record(path: Path, task: str, data_set: str, benchmark: Benchmark, result: Result) -> None:
    group, name, figures = result
    with path.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Parts may run side by side.
        file.seek(0)
        everything = json.loads(file.read() or "{}")
        entry = everything.setdefault(task, {}).setdefault(data_set, {})
        entry |= {"k": benchmark.k, "users": benchmark.test["user"].n_unique()}
        if group == "product":
            # Those were figures of the training before this one.
            entry |= {"generators": {}, "rankers": {}}
        entry.setdefault(group, {})[name] = figures
        file.truncate(0)
        file.write(json.dumps(everything, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sets", default=",".join(LOADERS), help="default: %(default)s")
    parser.add_argument("--parts", default=",".join(PARTS), help="default: %(default)s")
    parser.add_argument("--keep", type=Path, help="keep the data directories here, for later parts to use")
    parser.add_argument("--validation", action="store_true", help="leave the test part unread")
    parser.add_argument("--results", type=Path, default=RESULTS, help="the JSON file to merge results into")
    options = parser.parse_args()
    sets, parts = options.sets.split(","), options.parts.split(",")
    for given, valid in ((sets, LOADERS), (parts, PARTS)):
        if unknown := set(given) - set(valid):
            parser.error(f"unknown {min(unknown)!r}; valid: {', '.join(valid)}")

    task = "validation" if options.validation else "test"
    with tempfile.TemporaryDirectory() as scratch:
        for name in sets:
            benchmark = LOADERS[name]().validation() if options.validation else LOADERS[name]()
            for result in results(benchmark, parts, Path(options.keep or scratch, f"{name}-{task}")):
                print(name, task, *result, flush=True)
                record(options.results, task, name, benchmark, result)


if __name__ == "__main__":
    main()
