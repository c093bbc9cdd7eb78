"""One worker's server: the API on one engine, and the background work that keeps it fit to answer."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging import ERROR
from typing import TYPE_CHECKING

from shortlist_engine.errors import NotReady, ShortlistError
from shortlist_engine.serving.slates import SlateLog
from shortlist_engine.transport.access import tls_settings
from shortlist_engine.transport.admin import Admin
from shortlist_engine.transport.data import Data
from shortlist_engine.transport.gate import Gate
from shortlist_engine.transport.grpc_api import GrpcApi
from shortlist_engine.transport.handlers import handlers
from shortlist_engine.transport.health import Health
from shortlist_engine.transport.logs import log
from shortlist_engine.transport.port import Port
from shortlist_engine.transport.problems import Monitor
from shortlist_engine.transport.reloading import ConfigFollower, failing_pipelines

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine
    from shortlist_engine.transport.asgi import AsgiServer
    from shortlist_engine.transport.metrics import Metrics

DRAIN_SECONDS = 30.0
_LOOK_SECONDS = 0.2
_SHARED_LOOK_SECONDS = 1.0  # object storage charges for each request
_WATCHDOG_SECONDS = 0.1
_RETRY_SECONDS = 10


class Server:
    def __init__(self, engine: Engine, metrics: Metrics | None = None) -> None:
        self._engine = engine
        self._metrics = metrics
        self.data, self._admin = Data(engine.workspace), Admin(engine)
        self._slates = engine.slate_log = SlateLog(engine.workspace)
        if metrics:
            engine.observer, self.data.observer = metrics.count_answer, metrics.count_events
            self._slates.on_attributed = metrics.count_attributed
            self._slates.on_dropped = metrics.count_dropped_slate
        self._gate = Gate(engine, handlers(engine, self.data, self._admin), metrics)
        self._config = ConfigFollower(engine, self._gate)
        self._health = Health()
        self._answers, self._failing = False, ""
        self._last_trial: tuple[object, ...] = ()
        self.stuck = False
        self._http: AsgiServer | None = None
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="watcher", daemon=True)
        self._watchdog = threading.Thread(target=self._watch_calls, name="watchdog", daemon=True)
        self._snapshot_id: str | None = None
        self._troubles: dict[str, str] = {}
        self._monitor = Monitor(engine, metrics)

    def start(self, port: Port, http_port: Port | None = None, connection_seconds: int | None = None) -> None:
        """Warm the model, then listen. Clients are asked to connect anew every `connection_seconds`."""
        workspace = self._engine.workspace
        tls = workspace.config.server.tls
        credentials, tls_context = tls_settings(tls, workspace.directory) if tls else (None, None)
        self._follow_files()
        self._slates.start()
        self._grpc = GrpcApi(self._gate, self._health, port.shared, connection_seconds)
        self._check_calls()
        if http_port:
            from shortlist_engine.transport.asgi import AsgiServer
            from shortlist_engine.transport.http.connect import ConnectApp

            app = ConnectApp(self._gate, self._health, http_port.is_loopback)
            self._http = AsgiServer(app, http_port, tls_context, connection_seconds)
            self._http.start()
        port.number = self._grpc.start(str(port), credentials)
        self._watcher.start()
        self._watchdog.start()

    def stop(self, grace: float = DRAIN_SECONDS) -> None:
        """Take no new call, and let those in flight finish."""
        deadline = time.monotonic() + grace
        self._health.stop()
        if self._http:
            self._http.stop_listening(grace)
        self._grpc.stop(deadline)
        if self._http:
            self._http.wait()
        self._stopping.set()
        self._watchdog.join()
        self._gate.close(deadline)
        self._slates.stop()
        self._engine.slate_log = None
        self._watcher.join()
        self._admin.trainer.stop()
        self._monitor.close()

    def _watch_calls(self) -> None:
        """This has a thread of its own, since loading a snapshot can take long."""
        while not self._stopping.wait(_WATCHDOG_SECONDS):
            self._attempt("watching the calls", self._check_calls)

    def _check_calls(self) -> None:
        self._gate.cover_for_slow_calls()
        self._grpc.drop_slow_senders()
        stuck = self._gate.stuck_call()
        if stuck and not self.stuck:
            log("worker stuck", ERROR, rpc=stuck[0], trace=stuck[1])
        self.stuck = bool(stuck)
        self._health.set_ready(self._answers and not stuck)

    def _watch(self) -> None:
        shared = self._engine.workspace.config.storage.snapshots
        while not self._stopping.wait(_SHARED_LOOK_SECONDS if shared else _LOOK_SECONDS):
            self._follow_files()
            self._attempt("following the store", self._follow_store)
            self._attempt("starting the scheduled training", self._admin.trainer.start_if_due)
            self._attempt("looking for problems", lambda: self._monitor.look(self._troubles))

    def _follow_files(self) -> None:
        self._attempt("loading the snapshot", self._follow_snapshot)
        self._attempt("applying the config", self._config.look)
        self._attempt("answering", self._try_default_pipeline)

    def _try_default_pipeline(self) -> None:
        """A worker is healthy only if this answers. It is tried at each change, and again while it fails."""
        engine = self._engine
        if not engine.ready:
            self._answers = False
            return
        trial = (self._snapshot_id, engine.planner, self._failing and time.monotonic() // _RETRY_SECONDS)
        if trial != self._last_trial:
            self._failing = failing_pipelines(engine, engine.planner, ["default"]).get("default", "")
            self._last_trial = trial
        self._answers = not self._failing
        if self._failing:
            raise NotReady(f"the default pipeline cannot answer: {self._failing}")

    def _follow_snapshot(self) -> None:
        self._engine.refresh()
        snapshot = self._engine.snapshot
        if snapshot and snapshot.manifest.id != self._snapshot_id:
            self._snapshot_id = snapshot.manifest.id
            log("snapshot loaded", snapshot=self._snapshot_id)
        if snapshot and self._metrics:
            self._metrics.see_snapshot(snapshot.manifest.created)

    def _follow_store(self) -> None:
        if self._engine.ready:
            self._engine.live.catch_up()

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
    server, address = Server(engine), Port("127.0.0.1", port)
    server.start(address)
    try:
        yield str(address)
    finally:
        server.stop()
