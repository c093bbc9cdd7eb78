"""`shortlist serve`: starts the workers, replaces those that die or get stuck, and drains them at the end."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from logging import ERROR, WARNING

from shortlist_engine.config import ServerConfig
from shortlist_engine.errors import InvalidInput, ShortlistError
from shortlist_engine.transport.access import Keys
from shortlist_engine.transport.logs import log, log_as_json
from shortlist_engine.transport.port import Port
from shortlist_engine.transport.server import DRAIN_SECONDS
from shortlist_engine.transport.trainer import THREAD_VARIABLES
from shortlist_engine.transport.worker import Heartbeat, WorkerSettings, work
from shortlist_engine.workspace import Workspace

_SPAWN = multiprocessing.get_context("spawn")  # gRPC does not survive a fork
_LOOK_SECONDS = 0.25
_RESTART_SECONDS = 1.0
_FROZEN_SECONDS = 10  # beyond `stuck_seconds`, since loading a large index can hold the GIL
# A connection stays with the worker that accepted it. Only new ones can reach a replacement.
_CONNECTION_SECONDS = 10


class Worker:
    """The supervisor's handle on a worker process."""

    def __init__(self, settings: WorkerSettings, core: int | None) -> None:
        self._settings, self.core = settings, core
        self._messages, sender = _SPAWN.Pipe(duplex=False)
        self.process = _SPAWN.Process(target=work, args=(settings, core, sender))
        self.process.start()
        sender.close()
        self.started = time.monotonic()
        self.heartbeat: Heartbeat | None = None  # the latest
        self.error: Exception | None = None
        self.silent_seconds = 0.0
        self.kill_time: float | None = None

    def read_messages(self) -> None:
        # Silence is counted in looks, so that a time in which all processes were suspended is none.
        self.silent_seconds += _LOOK_SECONDS if self.heartbeat else 0
        with suppress(EOFError):
            while self._messages.poll():
                message, self.silent_seconds = self._messages.recv(), 0
                if isinstance(message, Heartbeat):
                    self.heartbeat = message
                    self._settings.config = message.config or self._settings.config
                else:
                    self.error = message

    def wait_until_listening(self) -> None:
        self._messages.poll(None)
        self.read_messages()
        if not self.heartbeat:
            raise self.error or ShortlistError("a worker died as it started; its output above says why")

    def stop(self) -> None:
        if self.kill_time is None:
            self.kill_time = time.monotonic() + DRAIN_SECONDS + 5
            self.process.terminate()
        elif time.monotonic() > self.kill_time:
            self.process.kill()


class Supervisor:
    def __init__(self, settings: WorkerSettings, count: int, on_exit: Callable[[int | None], None]) -> None:
        self._settings, self._on_exit = settings, on_exit
        self.workers = [Worker(settings, core) for core in _cores_to_pin(count, settings.config.server)]
        self._replaced: dict[Worker, int] = {}  # those that still run, and their places among the workers

    def look(self) -> None:
        for place, worker in enumerate(self.workers):
            alive, pid = worker.process.is_alive(), worker.process.pid
            worker.read_messages()
            if not alive:
                if time.monotonic() < worker.started + _RESTART_SECONDS:
                    continue  # one that cannot start must not be tried without a pause
                cause = str(worker.error) if worker.error else None
                log("worker died", ERROR, worker=pid, exit_code=worker.process.exitcode, cause=cause)
            elif worker.silent_seconds > _FROZEN_SECONDS + self._settings.config.server.stuck_seconds:
                log("replacing a worker", ERROR, worker=pid, cause="it is frozen")
                worker.process.kill()
            elif worker.heartbeat and worker.heartbeat.stuck:
                log("replacing a worker", ERROR, worker=pid, cause="a call is stuck")
            else:
                continue
            self._replaced[worker] = place
            self.workers[place] = Worker(self._settings, worker.core)
        for worker, place in list(self._replaced.items()):
            if not worker.process.is_alive():
                del self._replaced[worker]
                self._on_exit(worker.process.pid)
            elif self.workers[place].heartbeat:  # until then, it goes on with the calls that it can answer
                worker.stop()

    def drain(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        while running := [w for w in (*self.workers, *self._replaced) if w.process.is_alive()]:
            for worker in running:
                worker.stop()
            running[0].process.join(_LOOK_SECONDS)


def serve(
    workspace: Workspace,
    port: Port,
    http_port: Port | None,
    count: int,
    metrics_port: Port | None,
    without_keys: bool,
    announce: Callable[[str], None],
) -> None:
    """Serve until SIGTERM or Ctrl-C. A count of 0 starts a worker for each core."""
    log_as_json()
    check_exposure(workspace, port, without_keys)
    count = _worker_count(count)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    config = workspace.config
    seconds = config.server.connection_seconds or (_CONNECTION_SECONDS if count > 1 else None)
    settings = WorkerSettings(workspace.directory, config, port, http_port, bool(metrics_port), seconds)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        stack.enter_context(port.claimed())
        if http_port:
            stack.enter_context(http_port.claimed())
        on_exit = stack.enter_context(_serving_metrics(metrics_port)) if metrics_port else lambda _: None
        supervisor = Supervisor(settings, count, on_exit)
        stack.callback(supervisor.drain)
        for worker in supervisor.workers:
            worker.wait_until_listening()
        announce(f"Listening on {port}")
        if http_port:
            announce(f"HTTP at {'https' if config.server.tls else 'http'}://{http_port}")
        if metrics_port:
            announce(f"Metrics at http://{metrics_port}/metrics")
        while True:
            time.sleep(_LOOK_SECONDS)
            supervisor.look()


def _worker_count(asked: int) -> int:
    if asked == 1:
        return 1
    from shortlist_engine.kernels.run import cores

    if asked > (usable := cores()):
        log("more workers than usable cores, which only slows them", WARNING, workers=asked, cores=usable)
    return asked or usable


def _cores_to_pin(count: int, config: ServerConfig) -> Sequence[int | None]:
    """A core for each worker, if there are just as many. With more, the system finds the idle ones."""
    if sys.platform == "linux" and config.pin_workers and len(cores := os.sched_getaffinity(0)) == count:
        return sorted(cores)
    return [None] * count


def check_exposure(workspace: Workspace, port: Port, without_keys: bool) -> None:
    keys = Keys(workspace.config.server.keys)
    if port.is_loopback:
        return
    if not keys and not without_keys:
        raise InvalidInput(
            f"anyone who can reach {port.host} could read and erase your data; set API keys under "
            "[server.keys] in shortlist.toml, or give --without-keys"
        )
    if not workspace.config.server.tls:
        log("listening beyond loopback with no TLS; set [server.tls] unless a proxy encrypts", WARNING)


@contextmanager
def _serving_metrics(port: Port) -> Iterator[Callable[[int | None], None]]:
    """Yields what to call with the id of a process that has died."""
    from prometheus_client import CollectorRegistry, multiprocess, start_http_server

    with tempfile.TemporaryDirectory(prefix="shortlist-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)
        try:
            server, _ = start_http_server(port.number, port.host, registry)
        except OSError as error:
            raise InvalidInput(f"cannot serve metrics on {port}: {error.strerror}") from None
        port.number = server.server_port
        with server:
            try:
                yield multiprocess.mark_process_dead
            finally:
                server.shutdown()
