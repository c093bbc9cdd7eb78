"""Two waves of five times a worker's capacity: the latency of accepted calls, memory, and recovery.

python -m benchmarks.overload DATA_DIRECTORY [--seconds 30]

Calls are sent on a schedule, whether or not earlier ones have been answered, and timed from when they were
due. The server has one core, for all its threads, and the caller another.
"""

import argparse
import itertools
import os

import numpy as np

from benchmarks.load import Caller, capacity, user_ids, wave
from benchmarks.running import copied, running
from shortlist.v1 import recommender_pb2 as pb

TIMES_CAPACITY = 5


def summary(ended: list[tuple[bool, float]], rate: float, seconds: float) -> str:
    accepted, refused = ([took * 1000 for ok, took in ended if ok is wanted] for wanted in (True, False))
    p50, p99, refusal = *np.percentile(accepted, [50, 99]), np.percentile(refused or [0], 99)
    return f"{rate:9.0f}{len(accepted) / seconds:11.0f}{p50:8.1f}{p99:8.1f}{len(refused):9}{refusal:8.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    users = user_ids(options.directory)
    requests = [pb.RankRequest(query=pb.Query(user=user)).SerializeToString() for user in users]
    servers_core, callers_core = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, {servers_core})
    with copied(options.directory) as directory, running(directory) as server:
        os.sched_setaffinity(0, {callers_core})
        caller = Caller(server.address, itertools.cycle(requests))
        calm = options.seconds / 6
        most = capacity(caller, calm)
        print(f"Capacity: {most:.0f} calls/s in {server.resident_mb():.0f} MB.")
        print(f"Target: {0.7 * most:.0f} accepted/s, which is 70% of it, with a p99 under 100 ms.")
        print("offered/s accepted/s  p50 ms  p99 ms  refused  p99 ms    MB  CPU s")
        for share, seconds in [(TIMES_CAPACITY, options.seconds), (0.5, calm)] * 2:
            before = server.cpu_seconds()
            ended = wave(caller, share * most, seconds)
            usage = f"{server.resident_mb():6.0f}{server.cpu_seconds() - before:7.1f}"
            print(summary(ended, share * most, seconds) + usage, flush=True)


if __name__ == "__main__":
    main()
