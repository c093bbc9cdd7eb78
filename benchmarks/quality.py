"""How good the recommendations are with no tuning by the user, beside tuned peers.

    python -m benchmarks.quality [--sets a,b] [--parts product,generators,peers] [--keep DIR] [--validation]
    python -m benchmarks.quality_report

The product is run as a user would: CSV files, `import`, `train` with no config, `export recommendations`.
Each result is merged into the results file as soon as it is known.
"""

import argparse
import fcntl
import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from benchmarks.commands import cost, shortlist
from benchmarks.datasets import LOADERS, Benchmark
from benchmarks.quality_peers import PEERS, measure
from benchmarks.quality_scorer import score

RESULTS = Path(__file__).parent / "results/quality.json"
PARTS = ("product", "generators", "peers")

# A group ("product", "generators", "rankers" or "peers"), a name, and its figures.
Result = tuple[str, str, Mapping[str, object]]


def import_frames(directory: Path, events: pl.DataFrame, items: pl.DataFrame | None) -> None:
    """As a user would, from CSV files."""
    with tempfile.TemporaryDirectory() as scratch:
        for noun, frame in (("events", events), ("items", items)):
            if frame is not None:
                path = Path(scratch, f"{noun}.csv")
                frame.with_columns(pl.col(pl.List(pl.String)).list.join("|")).write_csv(path)
                shortlist("import", noun, path, "--dir", directory)


class Product:
    """The command line, on one data directory."""

    def __init__(self, benchmark: Benchmark, directory: Path) -> None:
        self.benchmark, self.directory = benchmark, directory

    def train(self) -> dict[str, float]:
        import_frames(self.directory, self.benchmark.train, self.benchmark.items)
        taken = cost("train", "--dir", self.directory)
        return {
            "train_seconds": round(taken.seconds, 1),
            "train_cpu_seconds": round(taken.cpu_seconds, 1),
            "peak_gb": round(taken.peak_gb, 2),
        }

    def roles(self) -> dict[str, str]:
        """Of the trained components, by name. Empty before the training."""
        if not self.directory.exists():
            return {}
        snapshot = json.loads(shortlist("status", "--json", "--dir", self.directory))["snapshot"]
        return {name: fitted["role"] for name, fitted in snapshot["components"].items()} if snapshot else {}

    def scores(self, *options: str) -> dict[str, float]:
        path, k = self.directory / "recommendations.csv", self.benchmark.k
        shortlist("export", "recommendations", path, "-k", k, *options, "--dir", self.directory)
        exported = pl.read_csv(path, schema_overrides={"user": pl.String, "item": pl.String})
        return score(exported, self.benchmark.test, k)


def results(benchmark: Benchmark, parts: list[str], directory: Path) -> Iterator[Result]:
    product = Product(benchmark, directory)
    if "product" in parts or ("generators" in parts and not product.roles()):
        costs = product.train()
        yield "product", "Shortlist", product.scores() | costs
    if "generators" in parts:
        for name, role in product.roles().items():
            if role == "generator":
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
