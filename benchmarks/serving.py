"""Rank over gRPC, beside `implicit` behind grpcio.

    python -m benchmarks.serving DATA_DIRECTORY [--seconds 1] [--chart FILE.png]

Each server has one core and the caller another. Users are drawn at random and no answer is cached. All take
turns over several rounds, and each figure is the median of its rounds. The load generator writes bare HTTP/2
frames, because h2load can send only one request body, and so only one user.
"""

import argparse
import itertools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np

from benchmarks import serving_peer
from benchmarks.load import Caller, capacity, wave
from benchmarks.running import running
from shortlist import Client
from shortlist.queries import build
from shortlist.v1 import recommender_pb2 as pb

ROUNDS = 7
OURS = {
    "Shortlist, wmf alone": {"generators": ["wmf"], "rankers": []},
    "Shortlist, fast": {"pipeline": "fast"},
    "Shortlist, default": {},
}


def median_ms(call: Callable[[str], object], users: Iterator[str], seconds: float) -> float:
    times, end = [], time.perf_counter() + seconds
    while (started := time.perf_counter()) < end:
        call(next(users))
        times.append(time.perf_counter() - started)
    return float(np.median(times)) * 1000


def measure(address: str, options: dict, users: list[str], seconds: float) -> list[float]:
    requests = [build(pb.RankRequest(), user=user, **options).SerializeToString() for user in users]
    caller = Caller(address, itertools.cycle(requests))
    most = capacity(caller, seconds)
    at_half = [took * 1000 for _, took in wave(caller, most / 2, seconds)]
    with Client(address) as client:
        alone = median_ms(lambda user: client.rank(user, **options), itertools.cycle(users), seconds)
    return [most, alone, *np.percentile(at_half, [50, 99])]


def chart(calls: dict[str, float], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 2.6), layout="constrained")
    colours = ["#2b6cb0" if name in OURS else "#a0aec0" for name in calls]
    axes.bar_label(axes.barh(list(calls), list(calls.values()), color=colours), fmt="{:,.0f}", padding=3)
    axes.set(xlabel="Rank calls a second on one core", yinverted=True)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    data, rng = serving_peer.data_of(options.directory), np.random.default_rng(0)
    known = np.flatnonzero(np.diff(data.sequences.indptr))
    serving_peer.trained(options.directory)

    servers_core, callers_core = sorted(os.sched_getaffinity(0))[:2]
    with ExitStack() as stack:
        os.sched_setaffinity(0, {servers_core})
        rows = {
            kind: (stack.enter_context(serving_peer.peer(kind, options.directory)), {})
            for kind in serving_peer.KINDS
        }
        started = time.perf_counter()
        ours = stack.enter_context(running(options.directory)).address
        ready = time.perf_counter() - started
        rows |= {name: (ours, choices) for name, choices in OURS.items()}
        os.sched_setaffinity(0, {callers_core})

        rounds, explaining = [], []
        for _ in range(ROUNDS):
            users = data.user_ids.take(rng.choice(known, 10_000))
            rounds.append([measure(*row, users, options.seconds) for row in rows.values()])
            with Client(ours) as client:
                # In turns, call by call, and each for a user of its own.
                calls = zip(itertools.cycle([client.rank, client.explain]), users[-200:])
                explaining += [timeit(partial(call, user), number=1) * 1000 for call, user in calls]

    figures = dict(zip(rows, np.median(rounds, axis=0), strict=True))
    print(f"{'':22}{'':18}{'through the SDK':>20}{'at half load':>16}")
    print(f"{'':22}{'calls/s':>8}{'× implicit':>12}{'p50 ms':>8}{'× implicit':>12}{'p50 ms':>8}{'p99 ms':>8}")
    for name, (calls, alone, p50, p99) in figures.items():
        more, sooner = calls / figures["implicit"][0], figures["implicit"][1] / alone
        print(f"{name:22}{calls:8,.0f}{more:12.2f}{alone:8.2f}{sooner:12.2f}{p50:8.2f}{p99:8.2f}")
    rank, explain = np.median(np.reshape(explaining, (-1, 2)), axis=0)
    print(f"Explain: {explain:.2f} ms, {explain / rank:.2f} times Rank.")
    print(f"A restarted server was ready in {ready:.1f} s.")
    if options.chart:
        chart({name: row[0] for name, row in figures.items()}, options.chart)


if __name__ == "__main__":
    main()
