"""A worker process: one engine and one server, until the supervisor says to stop."""

import gc
import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from shortlist_engine.config import Config
from shortlist_engine.errors import ShortlistError
from shortlist_engine.transport.logs import log_as_json
from shortlist_engine.transport.server import Server
from shortlist_engine.workspace import Workspace


def work(directory: Path, config: Config, address: str, measured: bool, supervisor: Connection) -> None:
    """Sends None once it listens, or the error that kept it from starting."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    log_as_json()
    from shortlist_engine.serving.engine import Engine

    with Workspace(directory, config) as workspace:
        try:
            workspace.store.sequence()  # a store that cannot be opened is told of now
            engine, metrics = Engine(workspace), None
            if measured:
                from shortlist_engine.transport.metrics import Metrics

                metrics = Metrics(engine)
            server = Server(engine, metrics, shares_port=True)
            gc.freeze()  # or each full collection would pause calls to walk the libraries' objects
            server.start(address)
        except (ShortlistError, OSError) as error:
            supervisor.send(error)
            return
        stopping = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        supervisor.send(None)
        # Python runs a handler only when this thread wakes, and the signal may have gone to another.
        while not stopping.wait(0.1):
            pass
        server.stop()


def _end_with_supervisor() -> None:
    """A worker that outlived a killed supervisor would keep the port from the next one."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
