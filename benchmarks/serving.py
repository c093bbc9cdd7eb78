"""Rank over gRPC, beside its peers: calls a second, latency, and the server's CPU time for each call.

    python -m benchmarks.serving DIRECTORY [--other NAME PYTHONPATH DIRECTORY] [--chart FILE.png]

DIRECTORY is a trained data directory. It is copied, and stays as it is. `--other` adds another installation
of Shortlist, such as an earlier release, with a directory that it has trained on the same events.

Every server has the same one core, and the caller another. Half of the users have fresh events, which every
server is sent. Shortlist logs its slates, and no answer is cached. The servers take turns, and each figure is
the median of its rounds. The caller writes bare HTTP/2 frames, since grpcio's client is slow.
"""

import argparse
import itertools
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import serving_peer
from benchmarks.load import Caller, calls, fresh_events
from benchmarks.running import Running, copied, running
from shortlist import Client
from shortlist.queries import build
from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine.serving.slates import FLUSH_SECONDS

IN_FLIGHT = 8
USERS = 20_000
PIPELINES = ("fast", "default")
# How many times a peer's calls a second each pipeline is to answer.
TARGETS = [
    ("default", "implicit", 1.3),
    ("default", "two stages", 2.0),
    ("default", "implicit with Faiss", None),
    ("fast", "implicit", 2.0),
    ("fast", "implicit with Faiss", 1.0),
]


class Figures(NamedTuple):
    rate: float  # with `IN_FLIGHT` calls in flight
    cpu: float  # µs a call, likewise
    lone_cpu: float  # with one call at a time, as are the latencies
    p50: float
    p99: float


class Contender:
    def __init__(self, server: Running, users: list[str], pipeline: str | None = None) -> None:
        self.server, self.pipeline = server, pipeline
        requests = [build(pb.RankRequest(), user=user, pipeline=pipeline) for user in users]
        self._requests = itertools.cycle([each.SerializeToString() for each in requests])
        self.rounds: list[Figures] = []

    def slates(self, users: list[str]) -> list[list[str]]:
        with Client(self.server.address) as client:
            return [client.rank(user, pipeline=self.pipeline).ids for user in users]

    def take_turn(self, seconds: float) -> None:
        caller = Caller(self.server.address, self._requests)  # A server hangs up on one that is long silent.
        calls(caller, seconds / 20, 1)
        start = self.server.cpu_seconds()
        lone = calls(caller, seconds / 2, 1)
        middle, started = self.server.cpu_seconds(), time.perf_counter()
        count = len(calls(caller, seconds, IN_FLIGHT))
        rate = count / (time.perf_counter() - started)
        if self.pipeline:  # so that its last slates are logged at its own cost, and not in another's turn
            time.sleep(FLUSH_SECONDS)
        cpu, lone_cpu = (self.server.cpu_seconds() - middle) / count, (middle - start) / len(lone)
        self.rounds.append(Figures(rate, cpu * 1e6, lone_cpu * 1e6, *np.percentile(lone, [50, 99]) * 1000))

    def column(self, figure: str) -> np.ndarray:
        return np.array([getattr(each, figure) for each in self.rounds])


def record(contenders: dict[str, Contender], events: list[dict[str, object]]) -> None:
    """Send every server the events, and see that they change its answers."""
    users = [str(event["user"]) for event in events[:100]]
    before = {name: each.slates(users) for name, each in contenders.items()}
    for address in {each.server.address for each in contenders.values()}:
        with Client(address, timeout=60) as client:
            client.record(events)
    for name, each in contenders.items():
        assert not any(before[name]) or each.slates(users) != before[name], f"{name} ignores fresh events"
    time.sleep(5)  # for Shortlist to attribute them


def spread(ratios: np.ndarray) -> str:
    return "{1:.2f} ({0:.2f} to {2:.2f})".format(*np.percentile(ratios, [25, 50, 75]))


def report(contenders: dict[str, Contender], other: str | None) -> Iterator[str]:
    yield f"{'':22}{f'{IN_FLIGHT} in flight':>18}{'one at a time':>27}"
    yield f"{'':22}{'calls/s':>9}{'CPU µs':>9}{'CPU µs':>9}{'p50 ms':>9}{'p99 ms':>9}"
    for name, each in contenders.items():
        yield "{:22}{:9,.0f}{:9,.0f}{:9,.0f}{:9.2f}{:9.2f}".format(name, *np.median(each.rounds, axis=0))
    yield "Ratios within a round: the median, and the middle half of the rounds."
    for pipeline, peer, target in TARGETS:
        ratios = contenders[f"Shortlist, {pipeline}"].column("rate") / contenders[peer].column("rate")
        yield f"{f'{pipeline}: calls/s over {peer}':45}{spread(ratios)}" + f"  target {target}" * bool(target)
    for pipeline in PIPELINES if other else ():
        ours, theirs = (contenders[f"{name}, {pipeline}"].column("cpu") for name in ("Shortlist", other))
        line = f"{f'{pipeline}: CPU over {other}':45}{spread(ours / theirs)}"
        yield line + "  target at most 0.5" * (pipeline == "default")


def chart(contenders: dict[str, Contender], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 2.6), layout="constrained")
    colours = ["#2b6cb0" if name.startswith("Shortlist") else "#a0aec0" for name in contenders]
    rates = [np.median(each.column("rate")) for each in contenders.values()]
    axes.bar_label(axes.barh(list(contenders), rates, color=colours), fmt="{:,.0f}", padding=3)
    axes.set(xlabel="Rank calls a second on one core", yinverted=True)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--other", nargs=3, metavar=("NAME", "PYTHONPATH", "DIRECTORY"))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=float, default=0.7, help="of each turn at full load")
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    servers_core, callers_core = sorted(os.sched_getaffinity(0))[:2]
    other = options.other[0] if options.other else None
    with ExitStack() as stack:
        directory = stack.enter_context(copied(options.directory))
        users, events = fresh_events(serving_peer.data_of(directory), USERS)
        os.sched_setaffinity(0, {servers_core})
        contenders = {
            name: Contender(stack.enter_context(serving_peer.peer(name, directory)), users)
            for name in serving_peer.PEERS
        }
        servers = {}
        if other:
            theirs = stack.enter_context(copied(options.other[2]))
            servers[other] = stack.enter_context(running(theirs, PYTHONPATH=options.other[1]))
        started = time.perf_counter()
        servers["Shortlist"] = stack.enter_context(running(directory))
        ready = time.perf_counter() - started
        for (name, server), pipeline in itertools.product(servers.items(), PIPELINES):
            contenders[f"{name}, {pipeline}"] = Contender(server, users, pipeline)
        os.sched_setaffinity(0, {callers_core})

        record(contenders, events)
        for _, contender in itertools.product(range(options.rounds), contenders.values()):
            contender.take_turn(options.seconds)
    print(*report(contenders, other), f"A restarted server was ready in {ready:.1f} s.", sep="\n")
    if options.chart:
        chart(contenders, options.chart)


if __name__ == "__main__":
    main()
