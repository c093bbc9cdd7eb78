"""Two waves of five times a worker's capacity: the latency of accepted calls, memory, and recovery.

python -m benchmarks.overload DATA_DIRECTORY [--seconds 60]

Calls are sent on a schedule, whether or not earlier ones have been answered, and timed from when they were
due.
"""

import argparse
import itertools

import numpy as np

from benchmarks.load import Caller, capacity, user_ids, wave
from benchmarks.running import running
from shortlist.v1 import recommender_pb2 as pb

TIMES_CAPACITY = 5


def summary(ended: list[tuple[bool, float]], rate: float, seconds: float) -> str:
    accepted, refused = ([took * 1000 for ok, took in ended if ok is wanted] for wanted in (True, False))
    p50, p99, refusal = *np.percentile(accepted, [50, 99]), np.percentile(refused or [0], 99)
    return f"{rate:9.0f}{len(accepted) / seconds:11.0f}{p50:8.1f}{p99:8.1f}{len(refused):9}{refusal:8.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    users = user_ids(options.directory)
    requests = [pb.RankRequest(query=pb.Query(user=user)).SerializeToString() for user in users]
    with running(options.directory) as server:
        caller = Caller(server.address, itertools.cycle(requests))
        calm = options.seconds / 6
        most = capacity(caller, calm)
        print(f"Capacity: {most:.0f} calls/s in {server.resident_mb():.0f} MB. Target: p99 < 100 ms.")
        print("offered/s accepted/s  p50 ms  p99 ms  refused  p99 ms    MB  CPU s")
        for share, seconds in [(TIMES_CAPACITY, options.seconds), (0.5, calm)] * 2:
            before = server.cpu_seconds()
            ended = wave(caller, share * most, seconds)
            usage = f"{server.resident_mb():6.0f}{server.cpu_seconds() - before:7.1f}"
            print(summary(ended, share * most, seconds) + usage, flush=True)


if __name__ == "__main__":
    main()
