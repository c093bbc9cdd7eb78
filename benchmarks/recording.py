"""Durable events a second, from dicts through the SDK and gRPC to the disk.

python -m benchmarks.recording [--events 300000] [--folder PATH]

The store is made under --folder, which should be on the disk to be measured and not in memory.
"""

import argparse
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.running import running
from shortlist import Client

BATCH = 1_000
TARGET = 50_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=300_000)
    parser.add_argument("--folder", default=".")
    options = parser.parse_args()
    draw = random.Random(0).randrange
    events = [
        {"user": f"u{draw(100_000)}", "item": f"i{draw(50_000)}", "type": "view"}
        for _ in range(options.events)
    ]
    batches = [events[start : start + BATCH] for start in range(0, len(events), BATCH)]
    singles = [[event] for event in events[:2000]]
    ways = {
        f"batches of {BATCH:,}, 1 caller (target {TARGET:,})": (1, "record", batches),
        f"batches of {BATCH:,}, 4 callers": (4, "record", batches),
        "one stream": (1, "record_stream", [events]),
        "single events, 1 caller": (1, "record", singles),
        "single events, 16 callers": (16, "record", singles),
    }
    print(f"{'':48}{'events/s':>10}{'server CPU µs':>15}{'client CPU µs':>15}")
    for name, (callers, method, calls) in ways.items():
        with (
            tempfile.TemporaryDirectory(dir=options.folder) as directory,
            running(directory) as server,
            Client(server.address) as client,
            ThreadPoolExecutor(callers) as pool,
        ):
            before = time.perf_counter(), server.cpu_seconds(), time.process_time()
            stored = sum(recorded.stored for recorded in pool.map(getattr(client, method), calls))
            after = time.perf_counter(), server.cpu_seconds(), time.process_time()
            assert stored == sum(map(len, calls)) == client.status().counts["events"]
        wall, theirs, ours = ((end - start) / stored for start, end in zip(before, after, strict=True))
        print(f"{name:48}{1 / wall:10,.0f}{theirs * 1e6:15.1f}{ours * 1e6:15.1f}")


if __name__ == "__main__":
    main()
