"""`shortlist serve` in processes of its own, for benchmarks that call it. It reads /proc, so needs Linux."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.commands import command


@dataclass
class Running:
    address: str
    pid: int

    def pids(self) -> list[int]:
        """The supervisor's, then its children's."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        return [self.pid, *map(int, children)]

    def _stats(self) -> list[list[str]]:
        return [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in self.pids()]

    def cpu_seconds(self) -> float:
        """By each process's own clock, as clock_getcpuclockid(3) numbers it. /proc counts only ticks."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.pids())

    def proportional_mb(self) -> float:
        """With a page that several processes map counted once."""
        lines = (
            line for pid in self.pids() for line in Path(f"/proc/{pid}/smaps_rollup").read_text().split("\n")
        )
        return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6

    def resident_mb(self) -> float:
        return sum(int(stat[21]) for stat in self._stats()) * os.sysconf("SC_PAGE_SIZE") / 1e6


@contextmanager
def copied(directory: Path | str) -> Iterator[Path]:
    """A data directory to write to, and then throw away."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(shutil.copytree(directory, Path(folder, "data")))


@contextmanager
def running(directory: Path | str, *arguments: str, **variables: str) -> Iterator[Running]:
    serve = command("serve", f"--dir={directory}", "--port=0", *arguments)
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, env=os.environ | variables) as process:
        try:
            assert process.stdout
            yield Running(process.stdout.readline().split()[-1], process.pid)
        finally:
            process.terminate()
