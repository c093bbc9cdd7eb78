"""`shortlist serve`: starts the workers, replaces those that die, and drains them at the end."""

import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from logging import ERROR, WARNING
from multiprocessing.connection import wait

from shortlist_engine.errors import InvalidInput, ShortlistError
from shortlist_engine.transport.access import Keys
from shortlist_engine.transport.logs import log, log_as_json
from shortlist_engine.transport.port import Port
from shortlist_engine.transport.server import DRAIN_SECONDS
from shortlist_engine.transport.trainer import THREAD_VARIABLES
from shortlist_engine.transport.worker import work
from shortlist_engine.workspace import Workspace

_SPAWN = multiprocessing.get_context("spawn")  # gRPC does not survive a fork
_RESTART_SECONDS = 1.0


class Worker:
    def __init__(self, workspace: Workspace, port: Port, measured: bool) -> None:
        self._news, sender = _SPAWN.Pipe(duplex=False)
        arguments = (workspace.directory, workspace.config, str(port), measured, sender)
        self.process = _SPAWN.Process(target=work, args=arguments)
        self.process.start()
        sender.close()

    def wait_until_listening(self) -> None:
        try:
            error = self._news.recv()
        except EOFError:
            raise ShortlistError("a worker died as it started; its output above says why") from None
        if error:
            raise error

    def last_words(self) -> str | None:
        """Why a worker that has ended could not start, if it said."""
        with suppress(EOFError):
            return str(self._news.recv() or "") or None
        return None


def serve(
    workspace: Workspace,
    port: Port,
    count: int,
    metrics_port: Port | None,
    without_keys: bool,
    announce: Callable[[str], None],
) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    log_as_json()
    check_exposure(workspace, port, without_keys)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    workers: list[Worker] = []
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        stack.enter_context(port.claimed())
        retire = stack.enter_context(_serving_metrics(metrics_port)) if metrics_port else None
        stack.callback(_drain, workers)
        workers.extend(Worker(workspace, port, bool(retire)) for _ in range(count))
        for worker in workers:
            worker.wait_until_listening()
        announce(f"Listening on {port}")
        if metrics_port:
            announce(f"Metrics at http://{metrics_port}/metrics")
        while True:
            wait([worker.process.sentinel for worker in workers])
            for place, dead in enumerate(worker.process for worker in workers):
                if not dead.is_alive():
                    cause = workers[place].last_words()
                    log("worker died", ERROR, worker=dead.pid, exit_code=dead.exitcode, cause=cause)
                    if retire:
                        retire(dead.pid)
                    workers[place] = Worker(workspace, port, bool(retire))
                    time.sleep(_RESTART_SECONDS)  # one that cannot start must not be tried without a pause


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


def _drain(workers: list[Worker]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    deadline = time.monotonic() + DRAIN_SECONDS + 5
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))
        worker.process.kill()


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
