"""What every call passes through, over gRPC or HTTP: the key, the queue, the deadline and the log."""

from __future__ import annotations

import sys
import threading
import time
import traceback
import uuid
from functools import partial
from logging import ERROR, INFO
from typing import TYPE_CHECKING

from google.protobuf.message import Message
from grpc import StatusCode

from shortlist.rpcs import RPCS, Rpc
from shortlist_engine.errors import ShortlistError
from shortlist_engine.pipeline.cancellation import Cancelled, current_check, in_slow_step
from shortlist_engine.serving.live import arrival
from shortlist_engine.transport import tokens
from shortlist_engine.transport.access import Keys
from shortlist_engine.transport.calls import Call
from shortlist_engine.transport.event_thread import EventThread
from shortlist_engine.transport.handlers import Handler
from shortlist_engine.transport.logs import log
from shortlist_engine.transport.queues import CallQueue
from shortlist_engine.transport.status import Refusal, status_of

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine
    from shortlist_engine.transport.metrics import Metrics

OVERLOADED = "the server is overloaded, and did not start this call; try again soon"
_QUICK = ("Rank", "Generate", "Page")
_THREADS = 2
_SERVERS_FAULTS = {StatusCode.INTERNAL, StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED}


class Gate:
    """A protocol calls `admit` on the headers, and `submit` once the request has arrived. Neither waits."""

    def __init__(self, engine: Engine, handlers: dict[str, Handler], metrics: Metrics | None) -> None:
        config = engine.workspace.config.server
        self.keys = Keys(config.keys)
        self.config = config
        self._handlers = handlers
        self.caught_up = threading.Event()
        self.caught_up.set()
        self._tokens = tokens.TokenPolicy(engine)
        self._metrics = metrics
        # One at a time suits only calls that do not wait, as they do for a database on another machine.
        self._quick = () if config.threads or engine.workspace.config.storage.store else _QUICK
        queue = partial(CallQueue, answer=self._answer, caught_up=self.caught_up)
        self._queues = {
            "Recommender": queue(
                "recommender",
                threads=config.threads or _THREADS,
                size=config.queue,
                wait=config.wait_ms / 1000,
            ),
            # Writes that wait together share one sync of the disk.
            "Data": queue("data", threads=16, size=128),
            # A stream keeps its thread for as long as the caller likes.
            "streams": queue("stream", threads=16, size=16),
            "Admin": queue("admin", threads=4, size=32),
        }
        self._queue_of = {
            name: self._queues["streams" if r.streams else r.service] for name, r in RPCS.items()
        }

    @property
    def busy(self) -> bool:
        return self._queues["Recommender"].busy

    def turns_away(self, rpc: Rpc) -> bool:
        """Whether there is no room for a call, which is then counted as refused. Most of a flood ends so."""
        if self.config.log_calls or not self._queue_of[rpc.name].refuses(time.monotonic()):
            return False
        if self._metrics:
            self._metrics.count_call(rpc.name, StatusCode.RESOURCE_EXHAUSTED)
        return True

    def admit(self, call: Call) -> bool:
        """Whether the request is worth reading. If not, the call has been refused."""
        try:
            if self.keys and (user := self.keys.authorize(call.headers.get("authorization", ""), call.rpc)):
                call.token_user, call.largest_body = user, tokens.REQUEST_BYTES
                self._tokens.count_call(user)
        except Refusal as refusal:
            self.refuse(call, refusal.code, refusal.message, refusal.code is StatusCode.RESOURCE_EXHAUSTED)
            return False
        return self._has_room(call, call.arrived)

    def submit(self, call: Call, thread: EventThread) -> bool:
        """Whether the call is left for `thread`, which is the present one, to answer."""
        call.queued, queue = time.monotonic(), self._queue_of[call.rpc.name]
        if self._has_room(call, call.queued):
            queue.enter(call)
            if call.rpc.name in self._quick and thread.hold(queue, call):
                return True
            queue.hand_over(call)
        return False

    def refuse(self, call: Call, code: StatusCode, message: str, retry: bool = False) -> None:
        if self._metrics:
            self._metrics.count_call(call.rpc.name, code)
        if self.config.log_calls:
            _log_call(call, code)
        call.fail(code, message, retry)

    def cover_for_slow_calls(self) -> None:
        for service in ("Recommender", "Admin"):
            self._queues[service].cover_for_slow_calls()

    def stuck_call(self) -> tuple[str, list[str]] | None:
        """The name and stack of a Recommender call that has made no progress for too long, if any."""
        since = time.monotonic() - self.config.stuck_seconds
        for thread, call in list(self._queues["Recommender"].running.items()):
            stuck = thread not in in_slow_step and call.progressed < since
            if stuck and (frame := sys._current_frames().get(thread)):
                stack = traceback.extract_stack(frame)
                return call.rpc.name, [f"{each.filename}:{each.lineno} in {each.name}" for each in stack]
        return None

    def close(self, deadline: float) -> None:
        """End the threads. Writes that have begun may finish; an answer that nobody waits for need not."""
        for name, queue in self._queues.items():
            queue.close()
            while name != "Recommender" and queue.running and time.monotonic() < deadline:
                time.sleep(0.01)

    def _has_room(self, call: Call, now: float) -> bool:
        if full := self._queue_of[call.rpc.name].refuses(now):
            self.refuse(call, StatusCode.RESOURCE_EXHAUSTED, OVERLOADED, retry=True)
        return not full

    def _answer(self, call: Call) -> None:
        if self._queue_of[call.rpc.name].overdue(call):
            return self.refuse(call, StatusCode.RESOURCE_EXHAUSTED, OVERLOADED, retry=True)
        code, message, response = StatusCode.OK, "", b""
        fault: BaseException | None = None
        current_check.set(call.checkpoint)
        arrival.set(call.queued)
        try:
            call.checkpoint()
            response = call.encode(self._handle(call))
        except Refusal as refusal:
            code, message = refusal.code, refusal.message
        except ShortlistError as error:
            code, message = status_of(error)
            fault = error if code in _SERVERS_FAULTS else None
        except Cancelled:
            late = time.monotonic() >= call.deadline
            code = StatusCode.DEADLINE_EXCEEDED if late else StatusCode.CANCELLED
            message = "the deadline passed" if late else "the caller left"
        except BaseException as error:
            code, message, fault = StatusCode.INTERNAL, "internal error", error
        seconds = time.monotonic() - call.started
        if self._metrics:
            self._metrics.count_call(call.rpc.name, code, seconds)
        if fault or self.config.log_calls:
            request_id = _log_call(call, code, seconds, fault)
            message += f"; reference {request_id}" if code is StatusCode.INTERNAL else ""
        if code is StatusCode.OK:
            call.succeed(response)
        else:
            call.fail(code, message)

    def _handle(self, call: Call) -> Message:
        handle, request = self._handlers[call.rpc.name], call.request()
        if call.token_user is None:
            return handle(request)
        assert isinstance(request, Message)  # a token opens no stream
        return self._tokens.answer(call.token_user, request, handle)


def _log_call(call: Call, code: StatusCode, seconds: float = 0, fault: BaseException | None = None) -> str:
    request_id = call.headers.get("x-request-id", "")[:64] or uuid.uuid4().hex[:16]
    ms = round(seconds * 1000, 3)
    log(
        "call",
        ERROR if fault else INFO,
        fault,
        request_id=request_id,
        rpc=call.rpc.name,
        code=code.name,
        ms=ms,
    )
    return request_id
