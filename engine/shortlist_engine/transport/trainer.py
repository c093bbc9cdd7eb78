"""Runs `shortlist train` for a server, in a process of its own, on request or on a schedule."""

import os
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from copy import deepcopy
from logging import ERROR, INFO, WARNING
from pathlib import Path

from google.protobuf import json_format

from shortlist.v1.admin_pb2 import Training
from shortlist_engine.errors import NotReady, OutOfSpace, Unavailable
from shortlist_engine.snapshots.folder import write_file
from shortlist_engine.transport.logs import log
from shortlist_engine.workspace import Workspace

# A worker runs with these set to 1. A training has a budget of its own.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

_FILE = "training.json"
_LOCK = "server-training"
_REPORT_LENGTH = 8000
_EXPIRY_SECONDS = 60


def last_training(directory: Path) -> Training:
    try:
        return json_format.Parse((directory / _FILE).read_bytes(), Training())
    except (FileNotFoundError, json_format.ParseError):
        return Training()


class Trainer:
    """The latest training's state is in a file, so that any worker can tell it.

    The worker that started it holds a lock in the store until it ends, which keeps out other workers and
    other replicas, and shows when a state of "running" has outlived its worker.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._running: tuple[subprocess.Popen[str], threading.Thread] | None = None
        self._next_look = self._next_expiry = 0.0
        self._expirer = ThreadPoolExecutor(1, "expirer")
        self._expiry: Future[int] | None = None

    def start(self, only: str = "") -> Training:
        command = [sys.executable, "-P", "-m", "shortlist_engine.cli", "train"]
        command += [f"--dir={self._workspace.directory}", *([f"--only={only}"] if only else [])]
        with ExitStack() as held:
            if not held.enter_context(self._workspace.store.exclusive(_LOCK)):
                raise NotReady("a training is already running; wait for it to end")
            training = Training(id=uuid.uuid4().hex[:16], state=Training.STATE_RUNNING)
            training.start_time.GetCurrentTime()
            self._save(training)
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                env={name: value for name, value in os.environ.items() if name not in THREAD_VARIABLES},
            )
            with suppress(ProcessLookupError):  # serving comes first
                os.setpriority(os.PRIO_PROCESS, process.pid, max(10, os.getpriority(os.PRIO_PROCESS, 0)))
            log("training started", training=training.id)
            follower = threading.Thread(target=self._follow, args=(process, training, held.pop_all()))
            follower.start()
            self._running = process, follower
        return training

    def latest(self) -> Training:
        training = self._load()
        if training.state == Training.STATE_RUNNING:
            with self._workspace.store.exclusive(_LOCK) as free:
                if free and (training := self._load()).state == Training.STATE_RUNNING:
                    self._end(training, False, "the worker that started it died; train again")
        return training

    def start_if_due(self) -> None:
        """Keep the schedule: train if no one has for a while, and something has been written since.

        It also deletes the events that have passed `keep_days`.
        """
        try:
            self._start_if_due()
        finally:
            self._expire_events()

    def _start_if_due(self) -> None:
        minutes, now = self._workspace.config.training.every_minutes, time.time()
        if minutes is None or now < self._next_look:
            return
        self._next_look = now + min(minutes * 6, 10)
        newest = self._workspace.snapshots.latest()
        last = max(newest.created if newest else 0, self._load().end_time.ToNanoseconds() / 1e9)
        trained = newest.sequence if newest else 0
        if now >= last + minutes * 60 and self._workspace.store.sequence() > trained:
            with suppress(NotReady):
                self.start()

    def stop(self) -> None:
        self._expirer.shutdown()
        if self._running:
            process, follower = self._running
            process.terminate()
            follower.join()

    def _expire_events(self) -> None:
        """In another thread, as it can take seconds. Its failure is raised here until a later try works."""
        idle = not self._expiry or self._expiry.done()
        if idle and self._workspace.config.storage.keep_days and time.monotonic() >= self._next_expiry:
            self._next_expiry = time.monotonic() + _EXPIRY_SECONDS
            self._expiry = self._expirer.submit(self._workspace.store.expire)
        elif idle and self._expiry:
            self._expiry.result()

    def _follow(self, process: subprocess.Popen[str], started: Training, held: ExitStack) -> None:
        with held:
            output, complaints = process.communicate()
            code = process.returncode
            self._end(deepcopy(started), code == 0, _report(code, output, complaints))

    def _end(self, training: Training, succeeded: bool, report: str) -> None:
        training.state = Training.STATE_SUCCEEDED if succeeded else Training.STATE_FAILED
        training.report = report[-_REPORT_LENGTH:]
        training.end_time.GetCurrentTime()
        if not succeeded:
            log("training ended", ERROR, training=training.id, succeeded=False, cause=training.report)
        elif cause := self._held_back():
            training.held_back = cause
            log("training ended", WARNING, training=training.id, succeeded=True, active=False, cause=cause)
        else:
            log("training ended", INFO, training=training.id, succeeded=True, active=True)
        with suppress(OutOfSpace):
            self._save(training)

    def _held_back(self) -> str | None:
        with suppress(Unavailable):
            if latest := self._workspace.snapshots.latest():
                return latest.held_back_notice()
        return None

    def _load(self) -> Training:
        return last_training(self._workspace.directory)

    def _save(self, training: Training) -> None:
        try:
            write_file(self._workspace.directory / _FILE, json_format.MessageToJson(training).encode())
        except OSError as error:
            raise OutOfSpace(f"cannot write to the data directory: {error.strerror}") from error


def _report(code: int, output: str, complaints: str) -> str:
    if code == 0:
        return output.strip()
    if code < 0:
        return f"it was stopped by signal {-code}; if the server did not stop, memory may have run out"
    # A bug's traceback may quote users' data, so only a message meant for users is passed on.
    told = [line.removeprefix("error: ") for line in complaints.splitlines() if line.startswith("error: ")]
    return told[-1] if told else "it failed unexpectedly; run `shortlist train` to see why"
