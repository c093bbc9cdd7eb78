"""How well the default pipeline does the jobs that shops and feeds bring, through a running server.

    python -m benchmarks.jobs [JOB...] [--validation] [--cases N] [--keep DIR] [--retrain] [--baselines]

`weekly` stands for next-order at eight cut-offs, a week apart. Whole runs on the test parts are merged into
results/jobs.json. Settings are to be chosen with --validation, which leaves the test parts unread.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from benchmarks.commands import cost, shortlist
from benchmarks.jobs.protocols import JOBS, WEEKLY, Case, Job
from benchmarks.jobs.scoring import RESULTS, calibration, score
from benchmarks.quality import import_frames
from benchmarks.running import running
from shortlist import Client, Slate

_USUAL = [name for name in JOBS if name not in WEEKLY[1:]]


def prepare(job: Job, directory: Path, retrain: bool) -> dict[str, float]:
    """Import and train, unless that is done. Returns what a training took."""
    if not (directory / "store.db").exists():
        import_frames(directory, job.train, job.items)
    elif not retrain and json.loads(shortlist("status", "--json", "--dir", directory))["snapshot"]:
        return {}
    # With no earlier model, no guard can hold the new one back, and nothing is learned twice.
    shutil.rmtree(directory / "snapshots", ignore_errors=True)
    taken = cost("train", "--dir", directory)
    return {"train_cpu_seconds": round(taken.cpu_seconds, 1), "peak_gb": round(taken.peak_gb, 2)}


def answers(job: Job, cases: list[Case], directory: Path) -> list[Slate]:
    """From a server on a copy of the directory, since a replay writes to it."""
    shared = {"k": job.k, "allow_repeats": job.allow_repeats, "allow": job.allow}
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(shutil.copytree(directory, Path(scratch, "data"))) as server,
        Client(server.address, timeout=300) as client,
    ):
        if not any(case.before for case in cases):
            return client.rank_many(
                [{"user": case.user, "history": case.history} for case in cases], **shared
            )
        slates = []
        for case in cases:
            client.record(case.before)
            slates.append(client.rank(case.user, **shared))
        return slates


def measure(job: Job, directory: Path | None, most: int | None, retrain: bool) -> dict[str, object]:
    """With no directory, only the baseline."""
    cases = job.cases[:most]

    def scores(rankings: Iterable[list[str]]) -> dict[str, float]:
        found = score(rankings, cases, job.k)
        return {f"{name}@{job.k}": found[name] for name in job.measures}

    figures: dict[str, object] = {"cases": len(cases), "baseline": scores(job.baseline(cases))}
    if directory:
        figures |= prepare(job, directory, retrain)
        slates = answers(job, cases, directory)
        figures["shortlist"] = scores([slate.ids for slate in slates])
        if any(case.own for case in cases):
            figures["probability"] = calibration(slates, cases)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=_USUAL, metavar="JOB", help=", ".join([*JOBS, "weekly"]))
    parser.add_argument("--validation", action="store_true", help="use only the training parts")
    parser.add_argument("--cases", type=int, metavar="N", help="ask only the first N questions")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the trained data directories here")
    parser.add_argument("--retrain", action="store_true", help="train again in a kept directory")
    parser.add_argument("--baselines", action="store_true", help="measure only the naive baselines")
    options = parser.parse_args()
    names = [each for name in options.jobs for each in (WEEKLY if name == "weekly" else [name])]
    if unknown := set(names) - set(JOBS):
        parser.error(f"unknown job {min(unknown)!r}; valid: {', '.join(JOBS)}, weekly")

    part = "validation" if options.validation else "test"
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            directory = None if options.baselines else Path(options.keep or scratch, f"{name}-{part}")
            figures = measure(JOBS[name](options.validation), directory, options.cases, options.retrain)
            print(name, part, json.dumps(figures), flush=True)
            if not (options.validation or options.cases or options.baselines):
                results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
                RESULTS.write_text(json.dumps(results | {name: figures}, indent=1) + "\n")


if __name__ == "__main__":
    main()
