"""Reads and writes on two workers: alone, while snapshots are swapped, and while the server retrains.

python -m benchmarks.reliability.load pairs [--count 10000]   write-then-read pairs
python -m benchmarks.reliability.load swaps [--count 20]      swaps, each followed by a rollback
python -m benchmarks.reliability.load soak [--count 600]      seconds, with a training every minute

No call is retried, and any that fails, warns or is stale ends the run.
"""

import argparse
import itertools
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.reliability.shop import QUICK, stock
from benchmarks.running import Running, running
from shortlist import Client

_CALLERS = 2
_PAUSE_SECONDS = 0.03
_MOST_GROWTH = 0.03


@dataclass
class Tally:
    """What one run got through. A fault raises."""

    pairs: list[int] = field(default_factory=lambda: [0] * _CALLERS)  # a write and then a read, by caller
    snapshots: list[str] = field(default_factory=list)  # each that every connection came to answer from
    memory: list[float] = field(default_factory=list)  # the server's, in MB, as the run went on

    def growth(self) -> float:
        """Of memory, from the second quarter to the last. In the first, caches are filling."""
        quarter = max(len(self.memory) // 4, 1)
        return median(self.memory[-quarter:]) / median(self.memory[quarter : 2 * quarter] or self.memory) - 1

    def __str__(self) -> str:
        swaps = f", {len(self.snapshots)} swaps, memory {self.growth():+.1%}" if self.memory else ""
        return f"{sum(self.pairs):,} write-then-read pairs{swaps}; no call failed or was stale"


class Trial:
    def __init__(self, server: Running, client: Client, items: list[str]) -> None:
        self._server, self._client, self._items = server, client, items[:100]
        self._pairs = [0] * _CALLERS
        self._tally = Tally()

    def pairs(self, count: int) -> Tally:
        self._tally = Tally()
        with ThreadPoolExecutor(_CALLERS) as pool:
            for done in [pool.submit(self._pair_up, caller, count // _CALLERS) for caller in range(_CALLERS)]:
                done.result()
        return self._tally

    def swaps(self, count: int) -> Tally:
        older = self._client.status().snapshot.id
        self._client.train(QUICK)
        with self._load():
            for _ in range(count):
                self._await(self._client.activate(older).id)
                self._await(self._client.roll_back().id)
                self._tally.memory.append(self._server.resident_mb())
        return self._tally

    def soak(self, seconds: int) -> Tally:
        started, trainings = time.monotonic(), 0
        with self._load():
            while (elapsed := time.monotonic() - started) < seconds or not trainings:
                if elapsed >= 60 * trainings:
                    self._client.train(QUICK)
                    self._await(self._client.status().snapshot.id)
                    trainings += 1
                self._tally.memory.append(self._server.resident_mb())
                time.sleep(1)
        return self._tally

    def _pair_up(self, caller: int, count: int) -> None:
        """The client takes its connections in turn, so the read often goes to the other worker."""
        client, items = self._client, self._items
        for _ in range(count):
            number = self._pairs[caller]
            if number % 4:
                user, taken = f"caller-{caller}-{number // len(items)}", number % len(items)
                client.record([{"user": user, "item": items[taken], "type": "purchase"}])
                slate = client.rank(user, allow=items, k=len(items))
                found = set(slate.ids)
                expected = {item for at, item in enumerate(items) if at > taken or at % 4 == 0}
            else:
                item, hidden = f"probe-{caller}", number % 12 == 0
                client.patch_items([{"item": item, "price": number, "hidden": hidden}])
                slate = client.rank("shopper-1", allow=[item], attributes=["price"])
                found = {each.attributes["price"] for each in slate}
                expected = set() if hidden else {number}
            assert found == expected and not slate.warnings, f"pair {number} is stale: {found ^ expected}"
            self._pairs[caller] += 1
            self._tally.pairs[caller] += 1

    @contextmanager
    def _load(self) -> Iterator[None]:
        self._tally, stopping = Tally(), threading.Event()

        def call(caller: int) -> None:
            for user in itertools.cycle(range(1, 300)):
                self._pair_up(caller, 1)
                slate = self._client.rank(f"shopper-{user}", pipeline=("default", "home")[user % 2])
                assert len(slate) == 10 and not slate.warnings
                if stopping.wait(_PAUSE_SECONDS):
                    return

        with ThreadPoolExecutor(_CALLERS) as pool:
            callers = [pool.submit(call, caller) for caller in range(_CALLERS)]
            try:
                yield
            finally:
                stopping.set()
        for caller in callers:
            caller.result()

    def _await(self, snapshot: str) -> None:
        """Until every connection answers from this snapshot."""
        deadline = time.monotonic() + 120
        while any(self._client.rank().snapshot_id != snapshot for _ in range(16)):
            assert time.monotonic() < deadline, "a worker never swapped"
            time.sleep(0.1)
        self._tally.snapshots.append(snapshot)


@contextmanager
def trial(directory: Path) -> Iterator[Trial]:
    items = stock(directory).items["item"].to_list()
    with (
        running(directory, "--workers=2") as server,
        Client(server.address, channels=9, retries=0, timeout=300) as client,
    ):
        yield Trial(server, client, items)


def main() -> None:
    counts = {"pairs": 10_000, "swaps": 20, "soak": 600}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=counts)
    parser.add_argument("--count", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, trial(Path(folder)) as each:
        print(tally := getattr(each, options.run)(options.count or counts[options.run]))
    if tally.memory and tally.growth() > _MOST_GROWTH:
        raise SystemExit(f"memory grew by over {_MOST_GROWTH:.0%}")


if __name__ == "__main__":
    main()
