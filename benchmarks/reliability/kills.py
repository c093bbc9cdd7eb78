"""SIGKILL in the middle of writes, imports, trainings and swaps, in turn.

python -m benchmarks.reliability.kills [--count 200] [--seed 0]

After each kill, every acknowledged batch must be stored once, any other whole or not at all, and the active
snapshot must load and answer. A new server starts after every fourth.
"""

import argparse
import itertools
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random

from benchmarks.reliability.shop import stock
from benchmarks.running import Running, running
from shortlist import Client, Unavailable
from shortlist_engine import cli
from shortlist_engine.serving.engine import Engine
from shortlist_engine.transport import local_client
from shortlist_engine.workspace import Workspace

_COMPONENTS = ("item_knn", "popular")
_BATCH = 200
_WRITERS = 2


class Killer:
    """Each batch of events, written or imported, is a group of its own."""

    def __init__(self, directory: Path, seed: int) -> None:
        self._directory, self._random = directory, Random(seed)
        self._acknowledged: set[str] = set()
        self._unanswered: list[str] = []
        # Forked from a process that has the libraries loaded, or most of the run would go on loading them.
        self._processes = multiprocessing.get_context("forkserver")
        self._processes.set_forkserver_preload(["benchmarks.reliability.shop", "shortlist_engine.cli"])

    def run(self, count: int) -> int:
        """How many events were acknowledged, and found stored once after every kill."""
        stock(self._directory, _COMPONENTS)
        rounds = count // 4
        for round in range(rounds + 1):
            with running(self._directory) as server, Client(server.address, retries=0, timeout=120) as client:
                self._check(client)
                while self._unanswered:
                    self._record(client, self._unanswered.pop())
                if round < rounds:
                    for command in ("import", "train", "swap"):
                        self._kill_command(command, f"batch-{round}-import")
                        self._check(client)
                    self._kill_server(server, client, f"batch-{round}")
                else:
                    self._check(client)
        return _BATCH * len(self._acknowledged)

    def _kill_command(self, command: str, prefix: str) -> None:
        """Let it run twice, to load its code and to be timed, and kill it at any moment of a later run."""
        news, sender = self._processes.Pipe(duplex=False)
        process = self._processes.Process(target=_repeat, args=(self._directory, command, prefix, sender))
        process.start()
        sender.close()
        done = [news.recv()]
        started = time.monotonic()
        done.append(news.recv())
        time.sleep(self._random.random() * (time.monotonic() - started))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL, f"{command} failed by itself"
        with news, suppress(EOFError):
            while True:
                done.append(news.recv())
        if command == "import":
            self._acknowledged.update(done)

    def _kill_server(self, server: Running, client: Client, prefix: str) -> None:
        def write(writer: int) -> None:
            for number in itertools.count():
                try:
                    self._record(client, group := f"{prefix}-{writer}-{number}")
                except Unavailable:
                    return self._unanswered.append(group)

        before = len(self._acknowledged)
        with ThreadPoolExecutor(_WRITERS) as pool:
            writers = [pool.submit(write, writer) for writer in range(_WRITERS)]
            while len(self._acknowledged) == before and not any(each.done() for each in writers):
                time.sleep(0.005)
            time.sleep(self._random.random() * 0.02)
            for pid in server.pids():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for writer in writers:
            writer.result()

    def _record(self, client: Client, group: str) -> None:
        client.record([row | {"event_id": f"{group}-{n}"} for n, row in enumerate(_rows(group))])
        self._acknowledged.add(group)

    def _check(self, client: Client) -> None:
        assert len(client.rank("shopper-1")) == 10
        with Workspace(self._directory) as workspace, local_client(Engine(workspace)) as newcomer:
            assert newcomer.rank("shopper-1").snapshot_id == workspace.snapshots.active()
            assert all(map(workspace.snapshots.load, workspace.snapshots.ids()))
            groups = workspace.store.export_events()["group"]
        sizes = dict(groups.filter(groups.str.starts_with("batch-")).value_counts().rows())
        assert self._acknowledged <= sizes.keys(), f"lost: {self._acknowledged - sizes.keys()}"
        assert set(sizes.values()) <= {_BATCH}, "a batch is half stored, or doubled"


def _rows(group: str) -> list[dict[str, str]]:
    return [{"user": f"writer-{n % 50}", "item": f"thing-{n % 13}", "group": group} for n in range(_BATCH)]


def _commands(directory: Path, command: str, group: str) -> Iterator[list[str]]:
    if command == "import":
        lines = ["user,item,group", *(",".join(row.values()) for row in _rows(group))]
        (path := directory / "events.csv").write_text("\n".join(lines))
        yield ["import", "events", str(path)]
    elif command == "train":
        yield ["train", f"--only={','.join(_COMPONENTS)}"]
    else:
        with Workspace(directory) as workspace:
            other = min(set(workspace.snapshots.ids()) - {workspace.snapshots.active()})
        yield ["snapshots", "activate", other]
        yield ["snapshots", "rollback"]


def _repeat(directory: Path, command: str, prefix: str, news: Connection) -> None:
    """Run a command over and over, and tell of each success."""
    sys.stdout = (directory / "output.txt").open("w")
    for number in itertools.count():
        for arguments in _commands(directory, command, group := f"{prefix}-{number}"):
            try:
                cli.main([*arguments, f"--dir={directory}"])
            except SystemExit as end:
                if end.code:
                    raise
        news.send(group)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        events = Killer(Path(folder), options.seed).run(options.count)
    print(f"{options.count // 4 * 4} kills; {events:,} acknowledged events, none lost or doubled")


if __name__ == "__main__":
    main()
