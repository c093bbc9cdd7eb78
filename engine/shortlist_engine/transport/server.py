"""One worker's server: the API on one engine, and the background work that keeps it fit to answer."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from logging import ERROR
from typing import TYPE_CHECKING

from shortlist_engine.serving.slates import SlateLog
from shortlist_engine.transport.access import tls_settings
from shortlist_engine.transport.admin import Admin
from shortlist_engine.transport.background import Background
from shortlist_engine.transport.data import Data
from shortlist_engine.transport.event_thread import SLOW_SECONDS, EventThread
from shortlist_engine.transport.gate import Gate
from shortlist_engine.transport.grpc_api import GrpcApi
from shortlist_engine.transport.handlers import handlers
from shortlist_engine.transport.health import Health
from shortlist_engine.transport.logs import log
from shortlist_engine.transport.port import Port
from shortlist_engine.transport.problems import Monitor
from shortlist_engine.transport.readers import Readers
from shortlist_engine.transport.reloading import ConfigFollower
from shortlist_engine.transport.trials import DefaultTrial

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine
    from shortlist_engine.transport.asgi import AsgiServer
    from shortlist_engine.transport.metrics import Metrics

DRAIN_SECONDS = 30.0
_LOOK_SECONDS = 0.2
_SHARED_LOOK_SECONDS = 1.0  # object storage charges for each request
_CALLS_LOOK_SECONDS = 0.1


class Server:
    def __init__(self, engine: Engine, metrics: Metrics | None = None) -> None:
        self._engine = engine
        self._metrics = metrics
        self.data, self._admin = Data(engine), Admin(engine)
        self._slates = engine.slate_log = SlateLog(engine.workspace)
        if metrics:
            engine.observer, self.data.observer = metrics.count_answer, metrics.count_events
            self._slates.on_attributed = metrics.count_attributed
            self._slates.on_dropped = metrics.count_dropped_slate
        self._gate = Gate(engine, handlers(engine, self.data, self._admin), metrics)
        self._config = ConfigFollower(engine, self._gate)
        self._health = Health()
        self._trial = DefaultTrial(engine)
        self.stuck = False
        self._http: AsgiServer | None = None
        self._http_thread = EventThread("http")
        self._readers = Readers()
        self._background = Background()
        self._snapshot_id: str | None = None
        self._monitor = Monitor(engine, metrics)

    def start(self, port: Port, http_port: Port | None = None, connection_seconds: int | None = None) -> None:
        """Warm the model, then listen. Clients are asked to connect anew every `connection_seconds`."""
        workspace = self._engine.workspace
        tls = workspace.config.server.tls
        credentials, tls_context = tls_settings(tls, workspace.directory) if tls else (None, None)
        loading = {"loading the snapshot": self._follow_snapshot}
        configuring = {"applying the config": self._config.look, "answering": self._trial.look}
        self._background.run(loading | configuring)
        self._slates.start()
        self._grpc = GrpcApi(self._gate, self._health, port.shared, connection_seconds)
        self._check_calls()
        if http_port:
            from shortlist_engine.transport.asgi import AsgiServer
            from shortlist_engine.transport.http.connect import ConnectApp

            app = ConnectApp(self._gate, self._health, http_port.is_loopback, self._http_thread)
            self._http = AsgiServer(app, http_port, tls_context, connection_seconds, self._http_thread)
            self._http.start()
        if port.shared or workspace.config.storage.store:  # there are other workers, or may be
            self.data.erasure_seconds = 1.5 * _LOOK_SECONDS
        port.number = self._grpc.start(str(port), credentials)
        watching = {
            "starting the scheduled training": self._admin.trainer.start_if_due,
            "looking for problems": lambda: self._monitor.look(self._background.troubles),
        }
        # Apart, since loading a snapshot or reaching the store can take long.
        shared = workspace.config.storage.snapshots
        self._background.repeat(_SHARED_LOOK_SECONDS if shared else _LOOK_SECONDS, loading | watching)
        self._background.repeat(_LOOK_SECONDS, {"following the store": self._follow_store})
        self._background.repeat(_LOOK_SECONDS, configuring)
        self._background.repeat(_CALLS_LOOK_SECONDS, {"watching the calls": self._check_calls})
        self._background.repeat(SLOW_SECONDS, {"relieving slow threads": self._relieve}, name="relief")

    def stop(self, grace: float = DRAIN_SECONDS) -> None:
        """Take no new call, and let those in flight finish."""
        deadline = time.monotonic() + grace
        self._health.stop()
        if self._http:
            self._http.stop_listening(grace)
        self._grpc.stop(deadline)
        if self._http:
            self._http.wait()
        self._background.stop()
        self._readers.close()
        self._gate.close(deadline)
        self._slates.stop()
        self._engine.slate_log = None
        self._admin.trainer.stop()
        self._monitor.close()

    def _relieve(self) -> None:
        self._grpc.thread.relieve_if_slow()
        self._http_thread.relieve_if_slow()
        self._readers.suit(self._gate.busy)

    def _check_calls(self) -> None:
        self._gate.cover_for_slow_calls()
        self._grpc.drop_slow_senders()
        stuck = self._gate.stuck_call()
        if stuck and not self.stuck:
            log("worker stuck", ERROR, rpc=stuck[0], trace=stuck[1])
        self.stuck = bool(stuck)
        self._health.set_ready(self._trial.passed and not stuck)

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


@contextmanager
def serve_in_thread(engine: Engine, port: int = 0) -> Iterator[str]:
    """Serve on loopback from this process, and yield the address."""
    server, address = Server(engine), Port("127.0.0.1", port)
    server.start(address)
    try:
        yield str(address)
    finally:
        server.stop()
