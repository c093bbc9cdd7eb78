"""What the log of served slates costs: CPU beside a default Rank's, bytes, and the time of a report.

python -m benchmarks.slates DIRECTORY [--slates 10000000] [--calls 10000]

DIRECTORY is a trained data directory, such as `shortlist demo --dir` makes. It is copied, and stays as it is.
"""

import argparse
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from benchmarks.running import Running, running
from shortlist import Client
from shortlist_engine.data.durations import DAY
from shortlist_engine.offline.results.report import results
from shortlist_engine.serving.slates import attribution_rules
from shortlist_engine.store import FILE, Event
from shortlist_engine.store.slates import Served, new_key
from shortlist_engine.workspace import Workspace

BATCH = 5_000


def spend(server: Running, users: list[str]) -> float:
    """The server's CPU for each call, in µs."""
    with Client(server.address, timeout=60) as client:
        before = server.cpu_seconds()
        for user in users:
            client.rank(user, placement="home")
        return (server.cpu_seconds() - before) / len(users) * 1e6


def rank_cpu(directory: Path, calls: int) -> None:
    """Two servers, one with the log and one without, answer the same calls at the same time."""
    with Workspace(directory) as workspace:
        users = Random(0).choices(workspace.store.user_ids(), k=calls)
    with tempfile.TemporaryDirectory() as folder:
        on, off = (Path(shutil.copytree(directory, Path(folder, name))) for name in ("on", "off"))
        (on / "shortlist.toml").write_text("")
        (off / "shortlist.toml").write_text("[results]\nlog_slates = false")
        with running(on) as logging, running(off) as plain, ThreadPoolExecutor(2) as pool:
            list(pool.map(spend, (logging, plain), [users[:200]] * 2))
            with_log, without = pool.map(spend, (logging, plain), [users] * 2)
    print(f"A Rank's CPU: {with_log:.0f} µs logged, {without:.0f} not: {with_log / without - 1:+.1%}")


def large_log(count: int) -> None:
    """Thirty days of slates of ten items, for a million users in an experiment. One in twenty is clicked."""
    random, start, writing, attributing = Random(0), time.time() - 30 * DAY + 3600, 0.0, 0.0
    lists = [[f"sku{random.randrange(100_000):05}" for _ in range(10)] for _ in range(1000)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shortlist.toml").write_text(
            '[experiments.trial]\nvariants = { a = "default", b = "fast" }'
        )
        with Workspace(folder) as workspace:
            store, rules = workspace.store, attribution_rules(workspace.config)
            [trial] = rules.ends
            for first in range(0, count, BATCH):
                slates, clicks = [], []
                for number in range(first, first + BATCH):
                    moment, user = start + number / count * 29.9 * DAY, random.randrange(1_000_000)
                    source = ("default", "fast")[user % 2], f"place{number % 10}", trial, "ab"[user % 2]
                    slate = Served(
                        new_key(moment),
                        f"u{user:07}",
                        *source,
                        "20270101-000000-0000000",
                        lists[number % 1000],
                    )
                    slates.append(slate)
                    if number % 20 == 0:
                        clicks.append(
                            Event(
                                slate.user,
                                slate.items[0],
                                "click",
                                time=moment + 5,
                                recommendation_id=slate.key,
                            )
                        )
                began = time.process_time()
                store.slates.append(slates)
                writing += time.process_time() - began
                store.record(clicks)
                began = time.process_time()
                store.slates.attribute(rules, store.sequence())
                attributing += time.process_time() - began
            began, cpu = time.perf_counter(), time.process_time()
            report = results(workspace)
            seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
            sizes = dict(store._database.query("SELECT name, sum(pgsize) FROM dbstat GROUP BY name"))
        whole = Path(folder, FILE).stat().st_size
    logged, clicked = (
        sum(getattr(row, name) for row in report.rows) for name in ("slates", "clicked_slates")
    )
    print(f"A report on {logged:,} slates, {clicked:,} clicked: {seconds:.2f} s, {cpu:.2f} s of CPU")
    print(f"CPU: {writing / logged * 1e6:.1f} µs a slate, {attributing / clicked * 1e6:.0f} µs a click")
    own = sizes["slates"] + sizes["slates_by_owner"]
    print(f"Bytes a slate: {own / logged:.0f}; {whole / logged:.0f} with the participants and the clicks")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--slates", type=int, default=10_000_000)
    parser.add_argument("--calls", type=int, default=10_000)
    options = parser.parse_args()
    if options.calls:
        rank_cpu(options.directory, options.calls)
    if options.slates:
        large_log(options.slates)


if __name__ == "__main__":
    main()
