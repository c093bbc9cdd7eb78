"""A worker process: one engine and one server, until the supervisor says to stop."""

import gc
import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from shortlist_engine.config import Config
from shortlist_engine.errors import ShortlistError
from shortlist_engine.transport.logs import log_as_json
from shortlist_engine.transport.port import Port
from shortlist_engine.transport.server import Server
from shortlist_engine.workspace import Workspace

HEARTBEAT_SECONDS = 0.5


@dataclass
class WorkerSettings:
    directory: Path
    config: Config
    port: Port
    http_port: Port | None = None
    metrics: bool = False
    connection_seconds: int | None = None


@dataclass(frozen=True)
class Heartbeat:
    stuck: bool
    config: Config | None  # if it has changed: a replacement must not start from an older one


def work(settings: WorkerSettings, core: int | None, supervisor: Connection) -> None:
    """Sends heartbeats once it listens, or the error that kept it from starting."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    log_as_json()
    from shortlist_engine.serving.engine import Engine

    with Workspace(settings.directory, settings.config) as workspace:
        try:
            workspace.store.sequence()  # a store that cannot be opened is told of now
            engine, metrics = Engine(workspace), None
            if settings.metrics:
                from shortlist_engine.transport.metrics import Metrics

                metrics = Metrics()
            server = Server(engine, metrics)
            gc.freeze()  # or each full collection would pause calls to walk the libraries' objects
            server.start(settings.port, settings.http_port, settings.connection_seconds)
        except (ShortlistError, OSError) as error:
            supervisor.send(error)
            return
        if core is not None:
            _pin_serving_threads(core)
        stopping = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        told = settings.config
        while not stopping.is_set():
            config = workspace.config
            supervisor.send(Heartbeat(server.stuck, None if config is told else config))
            told = config
            stopping.wait(HEARTBEAT_SECONDS)
        server.stop()


def _pin_serving_threads(core: int) -> None:
    """A hand-off between threads is cheaper on one core. Writes, loading and training stay free to move."""
    serving = ("grpc", "http", "recommender", "relief")
    free = {each.native_id for each in threading.enumerate() if each.name not in serving}
    for thread in set(map(int, os.listdir("/proc/self/task"))) - free:  # gRPC has threads of its own
        with suppress(OSError):  # it has ended, or a sandbox forbids this
            os.sched_setaffinity(thread, {core})


def _end_with_supervisor() -> None:
    """A worker that outlived a killed supervisor would keep the port from the next one."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
