"""A server on grpcio's binding of the gRPC core library. No other module uses that binding.

`grpc.server` waits for each request on a thread of its pool, so slow senders take every thread, and it
changes threads four times in a call. Here one thread takes all events, and waits for no sender. The binding
mirrors gRPC's C API but is private to grpcio, so CI runs the oldest supported release and the pinned one.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from logging import ERROR
from queue import SimpleQueue

import grpc
from grpc import StatusCode
from grpc._cython import cygrpc

from shortlist_engine.errors import InvalidInput
from shortlist_engine.transport.event_thread import EventThread
from shortlist_engine.transport.logs import log

_FLUSH_SECONDS = 0.25
_IDLE_SECONDS = 0.1
_BUSY_STREAMS = 4
_EVENTS_AT_ONCE = 2048
_NO_EVENT = cygrpc.CompletionType.queue_timeout


class Stream:
    """The server's end of one call. It is safe to share among threads."""

    def __init__(self, event: cygrpc.RequestCallEvent, server: "CoreServer") -> None:
        self.path: bytes = event.call_details.method
        self.headers: dict[str, str] = dict(event.invocation_metadata)
        self.timeout: float = event.call_details.deadline - time.time()
        self._start = event.call.start_server_batch
        self._open = server.open_streams
        self._server = server  # whose completion queue must outlive every call
        # Each may be started once. Popping from a list decides between two threads.
        self._headers = [cygrpc.SendInitialMetadataOperation(None, 0)]
        self._closing = [cygrpc.ReceiveCloseOnServerOperation(0)]
        self._open.add(self)

    def receive(self, then: Callable[[bytes | None], None]) -> None:
        """Pass the next message, or None if there is none, to `then` on the thread that takes the events."""
        operation = cygrpc.ReceiveMessageOperation(0)
        self._start((operation,), lambda _: then(operation.message()))

    def messages(self) -> Iterator[bytes]:
        """Each message in turn, waiting for it."""
        arrivals: SimpleQueue[bytes | None] = SimpleQueue()
        while True:
            self.receive(arrivals.put)
            if (message := arrivals.get()) is None:
                return
            yield message

    def send(self, message: bytes) -> None:
        """Send one of several messages, and wait until it is on its way."""
        sent: SimpleQueue[object] = SimpleQueue()
        self._start((*_take(self._headers), cygrpc.SendMessageOperation(message, 0)), sent.put)
        sent.get()

    def finish(
        self,
        code: StatusCode = StatusCode.OK,
        details: str = "",
        message: bytes | None = None,
        trailers: tuple[tuple[str, str], ...] | None = None,
    ) -> None:
        status = cygrpc.SendStatusFromServerOperation(trailers, code.value[0], details.encode(), 0)
        sending = () if message is None else (cygrpc.SendMessageOperation(message, 0),)
        self._start((*_take(self._headers), *sending, status, *_take(self._closing)), self._closed)

    def is_closed(self) -> bool:
        """Whether the call is over, as it is once cancelled. It is watched only from the first asking on."""
        if closing := _take(self._closing):
            self._start(closing, self._closed)
        return self not in self._open

    def _closed(self, _: object) -> None:
        self._open.discard(self)


class Rebuff:
    """A status that ends a call unread, at the least cost."""

    def __init__(self, code: StatusCode, details: str, trailers: tuple[tuple[str, str], ...]) -> None:
        self._status = trailers, code.value[0], details.encode(), 0

    def send(self, event: cygrpc.RequestCallEvent) -> None:
        headers = cygrpc.SendInitialMetadataOperation(None, 0)
        status = cygrpc.SendStatusFromServerOperation(*self._status)
        event.call.start_server_batch((headers, status), lambda _: None)


class CoreServer:
    def __init__(
        self,
        screen: Callable[[bytes], Rebuff | None],
        accept: Callable[[Stream], None],
        options: Mapping[str, int],
        caught_up: threading.Event,
    ) -> None:
        """screen: is given each new call's path, and may turn the call away.
        accept: takes the others. Both run on the thread that takes the events, so they must be brief.
        caught_up: is clear while that thread works through the events of many calls.
        """
        self.open_streams: set[Stream] = set()
        self._screen, self._accept, self._caught_up = screen, accept, caught_up
        self._events = cygrpc.CompletionQueue()
        self._server = cygrpc.Server(tuple(options.items()), False)
        self._server.register_completion_queue(self._events)
        self._listening = threading.Lock()  # held to ask for a call, which must not follow the shutdown
        self._stopping = self._stopped = False
        self.thread = EventThread("grpc")

    def start(self, address: str, credentials: grpc.ServerCredentials | None) -> int:
        """Listen, and return the port."""
        port = self._server.add_http2_port(address.encode(), credentials and credentials._credentials)
        if not port:
            raise InvalidInput(f"cannot listen on {address}")
        self._server.start()
        self._server.request_call(self._events, self._events, self._arrived)
        self.thread.start(self._take_events)
        return port

    def stop(self, deadline: Callable[[Stream], float]) -> None:
        """Take no new call, and cancel those that are still open at their deadlines."""
        hung_up = threading.Event()
        with self._listening:
            self._stopping = True
            self._server.shutdown(self._events, lambda _: hung_up.set())
        while not all(s.is_closed() or time.monotonic() >= deadline(s) for s in list(self.open_streams)):
            time.sleep(0.02)
        hung_up.wait(_FLUSH_SECONDS)  # and no longer, since an idle client may take long to
        self._server.cancel_all_calls()
        hung_up.wait()
        self._stopped = True
        self.thread.join()

    def _arrived(self, event: cygrpc.RequestCallEvent) -> None:
        with self._listening:
            if not self._stopping:
                self._server.request_call(self._events, self._events, self._arrived)
        if not event.success:
            return
        if rebuff := self._screen(event.call_details.method):
            rebuff.send(event)
        else:
            self._accept(Stream(event, self))

    def _take_events(self, wait: bool) -> bool:
        poll, deadline = self._events.poll, time.time() + _IDLE_SECONDS if wait else 0
        for _ in range(_EVENTS_AT_ONCE):
            event = poll(deadline)
            if event.completion_type == _NO_EVENT:
                break
            if deadline and len(self.open_streams) > _BUSY_STREAMS:
                self._caught_up.clear()
            deadline = 0
            try:
                event.tag(event)
            except Exception as error:
                log("taking a call failed", ERROR, error)
        if not self._caught_up.is_set():
            self._caught_up.set()
        return not (deadline and self._stopped)


def _take(once: list[cygrpc.Operation]) -> tuple[cygrpc.Operation, ...]:
    try:
        return (once.pop(),)
    except IndexError:
        return ()
