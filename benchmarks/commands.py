"""Runs `shortlist` commands for the benchmarks. One that fails ends the run."""

import os
import subprocess
import sys
from typing import NamedTuple

# A child's peak memory starts from its parent's, so a small Python starts the command and reports on it.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, peak_bytes / 1e9)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "shortlist_engine.cli", *map(str, arguments)]


def shortlist(*arguments: object, **variables: str) -> str:
    """What the command prints. `variables` are added to its environment."""
    return subprocess.check_output(command(*arguments), text=True, env=os.environ | variables)


def cost(*arguments: object) -> Cost:
    """What the command takes, from start to exit. What it prints goes to standard error."""
    report = subprocess.check_output([sys.executable, "-c", _MEASURE, *command(*arguments)], text=True)
    return Cost(*map(float, report.split()))
