"""One threaded gRPC server on one engine, with health and reflection."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from logging import ERROR
from typing import TYPE_CHECKING

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from shortlist.rpcs import SERVICES
from shortlist_engine.errors import ShortlistError
from shortlist_engine.transport.access import credentials
from shortlist_engine.transport.admin import Admin
from shortlist_engine.transport.data import Data
from shortlist_engine.transport.gate import Gate
from shortlist_engine.transport.handlers import handlers
from shortlist_engine.transport.logs import log

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine
    from shortlist_engine.transport.metrics import Metrics

DRAIN_SECONDS = 30.0
_LOOK_SECONDS = 0.2
_SHARED_LOOK_SECONDS = 1.0  # object storage charges for each request
_OPTIONS = [
    ("grpc.max_receive_message_length", 32 << 20),
    ("grpc.keepalive_time_ms", 60_000),  # or a caller that vanished in mid-call would keep its thread
]


class Server:
    def __init__(self, engine: Engine, metrics: Metrics | None = None, shares_port: bool = False) -> None:
        self._engine = engine
        self._metrics = metrics
        self.data, self._admin = Data(engine.workspace), Admin(engine)
        if metrics:
            engine.observer, self.data.observer = metrics.count_answer, metrics.count_events
        self._gate = Gate(handlers(engine, self.data, self._admin), engine.workspace.config.server, metrics)
        options = [("grpc.so_reuseport", int(shares_port)), *_OPTIONS]
        # This pool is left to health and reflection, which so answer however long the other queues are.
        self._grpc = grpc.server(ThreadPoolExecutor(16), [self._gate], options=options)
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._grpc)
        names = [*(service.full_name for service in SERVICES), health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._grpc)
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="watcher", daemon=True)
        self._ready: bool | None = None
        self._snapshot_id: str | None = None
        self._troubles: dict[str, str] = {}

    def start(self, address: str) -> int:
        """Warm the model, then listen. Returns the port."""
        workspace = self._engine.workspace
        tls = workspace.config.server.tls
        secrets = credentials(tls, workspace.directory) if tls else None
        self._attempt("loading the snapshot", self._follow_snapshot)
        port = (
            self._grpc.add_secure_port(address, secrets) if secrets else self._grpc.add_insecure_port(address)
        )
        self._grpc.start()
        self._watcher.start()
        return port

    def stop(self, grace: float = DRAIN_SECONDS) -> None:
        """Take no new call, and let those in flight finish."""
        self._stopping.set()
        self._health.enter_graceful_shutdown()
        self._grpc.stop(grace).wait()
        self._gate.close()
        self._watcher.join()
        self._admin.trainer.stop()

    def _watch(self) -> None:
        shared = self._engine.workspace.config.storage.snapshots
        while not self._stopping.wait(_SHARED_LOOK_SECONDS if shared else _LOOK_SECONDS):
            self._attempt("loading the snapshot", self._follow_snapshot)
            self._attempt("following the store", self._follow_store)
            self._attempt("starting the scheduled training", self._admin.trainer.start_if_due)

    def _follow_snapshot(self) -> None:
        try:
            self._engine.refresh()
        finally:
            self._tell_health(self._engine.ready)
        snapshot = self._engine.snapshot
        if snapshot and snapshot.manifest.id != self._snapshot_id:
            self._snapshot_id = snapshot.manifest.id
            log("snapshot loaded", snapshot=self._snapshot_id)
        if snapshot and self._metrics:
            self._metrics.see_snapshot(snapshot.manifest.created)

    def _follow_store(self) -> None:
        if self._engine.ready:
            self._engine.live.catch_up()

    def _tell_health(self, ready: bool) -> None:
        if ready != self._ready:
            self._ready = ready
            states = health_pb2.HealthCheckResponse
            for name in (health.OVERALL_HEALTH, *(service.full_name for service in SERVICES)):
                # Data and Admin work with no model, since they are how the first one comes about.
                serving = ready or name.endswith(("Data", "Admin"))
                self._health.set(name, states.SERVING if serving else states.NOT_SERVING)

    def _attempt(self, task: str, work: Callable[[], None]) -> None:
        """Serving goes on whatever befalls a background task. A lasting trouble is logged once."""
        try:
            work()
            self._troubles.pop(task, None)
        except Exception as error:
            cause = str(error) if isinstance(error, ShortlistError) else type(error).__name__
            if self._troubles.get(task) != cause:
                self._troubles[task] = cause
                log(f"{task} failed", ERROR, error, cause=cause)


@contextmanager
def serve_in_thread(engine: Engine, port: int = 0) -> Iterator[str]:
    """Serve on loopback from this process, and yield the address."""
    server = Server(engine)
    port = server.start(f"127.0.0.1:{port}")
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop()
