"""What every call passes through: the key, the queue, the deadline, and the report of its end."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable
from functools import partial
from logging import ERROR, INFO
from typing import TYPE_CHECKING, Any

import grpc
from google.protobuf.message import DecodeError
from grpc import StatusCode

from shortlist.rpcs import RPCS, Rpc
from shortlist_engine.config import ServerConfig
from shortlist_engine.errors import InvalidInput, ShortlistError
from shortlist_engine.transport.access import NEEDED, Keys
from shortlist_engine.transport.handlers import Handler
from shortlist_engine.transport.lanes import Lane, NoLane
from shortlist_engine.transport.logs import log
from shortlist_engine.transport.status import status_of

if TYPE_CHECKING:
    from shortlist_engine.transport.metrics import Metrics

_OVERLOADED = "the server is overloaded, and did not start this call; try again soon"
_NO_KEY = "this call needs a valid API key, in the header `authorization: Bearer KEY`"
_SERVERS_FAULTS = {StatusCode.INTERNAL, StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED}
_NO_LANE = NoLane()


class Gate(grpc.GenericRpcHandler):
    def __init__(self, handlers: dict[str, Handler], config: ServerConfig, metrics: Metrics | None) -> None:
        self._keys = Keys(config.keys)
        self._log_calls = config.log_calls
        self._metrics = metrics
        self._lanes = {
            "Recommender": Lane("recommender", config.threads, config.queue, config.wait_ms / 1000),
            # Writes that wait together share one sync of the disk.
            "Data": Lane("data", threads=16, queue=128),
            # A stream keeps its thread for as long as the caller likes.
            "streams": Lane("stream", threads=16, queue=16),
            "Admin": Lane("admin", threads=4, queue=32),
        }
        self._routes: dict[str, tuple[Rpc, Lane, grpc.RpcMethodHandler]] = {}
        for name, rpc in RPCS.items():
            lane = self._lanes["streams" if rpc.streams else rpc.service]
            answer = partial(self._answer, rpc, lane, handlers[name])
            self._routes[rpc.path] = rpc, lane, _method(answer, lane, rpc.streams)

    def service(self, details: Any) -> grpc.RpcMethodHandler | None:
        """Choose how a new call is answered. This runs on gRPC's one dispatch thread, so it must be brief."""
        if details.method not in self._routes:
            return None
        rpc, lane, answer = self._routes[details.method]
        if self._keys:
            scopes = self._keys.scopes(dict(details.invocation_metadata).get("authorization", ""))
            if not scopes:
                return self._refusal(rpc, StatusCode.UNAUTHENTICATED, _NO_KEY)
            if NEEDED[rpc.service] not in scopes:
                message = f"{rpc.name} needs a key with the scope {NEEDED[rpc.service]}"
                return self._refusal(rpc, StatusCode.PERMISSION_DENIED, message)
        if not lane.admits():
            return self._refusal(rpc, StatusCode.RESOURCE_EXHAUSTED, _OVERLOADED)
        return answer

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.shutdown()

    def _refusal(self, rpc: Rpc, code: StatusCode, message: str) -> grpc.RpcMethodHandler:
        def refuse(_: Any, context: grpc.ServicerContext) -> None:
            if self._metrics:
                self._metrics.count_call(rpc.name, code)
            if self._log_calls:
                _log_call(rpc, context, code)
            context.abort(code, message)

        # Taken as a stream, the request is never read.
        return _method(refuse, _NO_LANE, streams=True)

    def _answer(
        self, rpc: Rpc, lane: Lane, handle: Handler, payload: Any, context: grpc.ServicerContext
    ) -> bytes:
        started = time.perf_counter()
        code, message, response = StatusCode.OK, "", b""
        fault: BaseException | None = None
        try:
            if not context.time_remaining():
                code, message = StatusCode.DEADLINE_EXCEEDED, "the deadline passed before the call started"
            elif lane.overdue():
                code, message = StatusCode.RESOURCE_EXHAUSTED, _OVERLOADED
            else:
                request = map(partial(_parse, rpc), payload) if rpc.streams else _parse(rpc, payload)
                response = handle(request).SerializeToString()
        except ShortlistError as error:
            code, message = status_of(error)
            fault = error if code in _SERVERS_FAULTS else None
        except grpc.RpcError:
            code, message = StatusCode.CANCELLED, "the caller left the stream"
        except (Exception, SystemExit) as error:
            code, message, fault = StatusCode.INTERNAL, "internal error", error
        seconds = time.perf_counter() - started
        if self._metrics:
            self._metrics.count_call(rpc.name, code, seconds)
        if fault or self._log_calls:
            request_id = _log_call(rpc, context, code, seconds, fault)
            message += f"; reference {request_id}" if code is StatusCode.INTERNAL else ""
        if code is not StatusCode.OK:
            context.abort(code, message)
        return response


def _method(behaviour: Callable[..., Any], lane: Any, streams: bool) -> grpc.RpcMethodHandler:
    behaviour.experimental_thread_pool = lane  # type: ignore[attr-defined]
    return (grpc.stream_unary_rpc_method_handler if streams else grpc.unary_unary_rpc_method_handler)(
        behaviour
    )


def _parse(rpc: Rpc, payload: bytes) -> Any:
    # Left to gRPC, this would run on the dispatch thread, and a bad message would be INTERNAL.
    try:
        return rpc.request.FromString(payload)
    except DecodeError:
        raise InvalidInput(f"this is not a valid {rpc.request.__name__}, or is nested too deeply") from None


def _log_call(
    rpc: Rpc, context: Any, code: StatusCode, seconds: float = 0, fault: BaseException | None = None
) -> str:
    request_id = dict(context.invocation_metadata()).get("x-request-id", "")[:64] or uuid.uuid4().hex[:16]
    fields = {"request_id": request_id, "rpc": rpc.name, "code": code.name, "ms": round(seconds * 1000, 3)}
    log("call", ERROR if fault else INFO, fault, **fields)
    return request_id
