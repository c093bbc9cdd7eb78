"""The API over gRPC, with the standard health and reflection services."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

import grpc
from google.protobuf.message import DecodeError, Message
from grpc import StatusCode
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest

from shortlist.rpcs import FAILED, OUTCOME, REFUSED, RPCS, SERVICES, Rpc
from shortlist_engine.transport.calls import BODY_SECONDS, REQUEST_BYTES, SLOW_SENDER, Call
from shortlist_engine.transport.gate import OVERLOADED, Gate
from shortlist_engine.transport.grpc_core import CoreServer, Rebuff, Stream
from shortlist_engine.transport.health import Health

_HEALTH = "grpc.health.v1.Health"
_RPCS = {rpc.path.encode(): rpc for rpc in RPCS.values()}
_STANDARD_STREAMS = 1000  # health watches and reflection, which need no key and take a thread each
_STANDARD_GRACE_SECONDS = 3.0
_OVERLOADED = Rebuff(StatusCode.RESOURCE_EXHAUSTED, OVERLOADED, ((OUTCOME, REFUSED),))


class GrpcCall(Call):
    def __init__(self, rpc: Rpc, stream: Stream) -> None:
        super().__init__(rpc, stream.headers, stream.timeout)
        self._stream = stream

    def request(self) -> Message | Iterator[Message]:
        if len(self.body) > self.largest_body:
            raise self.too_large()
        return map(self.parse, self._stream.messages()) if self.rpc.streams else self.parse(self.body)

    def caller_left(self) -> bool:
        return self._stream.is_closed()

    def succeed(self, response: bytes) -> None:
        self._stream.finish(message=response)

    def fail(self, code: StatusCode, message: str, retry: bool = False) -> None:
        self._stream.finish(code, message, trailers=((OUTCOME, REFUSED if retry else FAILED),))


class GrpcApi:
    def __init__(self, gate: Gate, health: Health, shares_port: bool, connection_seconds: int | None) -> None:
        self._gate, self._health = gate, health
        options = {
            "grpc.enable_channelz": 0,
            "grpc.so_reuseport": int(shares_port),
            "grpc.max_receive_message_length": REQUEST_BYTES,
            "grpc.keepalive_time_ms": 60_000,  # or the stream of a caller that vanished would keep its thread
        }
        if connection_seconds:
            options["grpc.max_connection_age_ms"] = connection_seconds * 1000
        self._server = CoreServer(self._screen, self._accept, options, gate.caught_up)
        self.thread = self._server.thread
        self._receiving: set[GrpcCall] = set()
        self._standard_streams: set[Stream] = set()
        names = [*(service.full_name for service in SERVICES), _HEALTH, reflection.SERVICE_NAME]
        self._reflection = reflection.ReflectionServicer(names)
        self._standard: dict[bytes, Callable[[Stream], None]] = {
            f"/{_HEALTH}/Check".encode(): lambda stream: stream.receive(partial(self._check, stream)),
            f"/{_HEALTH}/Watch".encode(): partial(self._on_a_thread, self._watch),
            f"/{reflection.SERVICE_NAME}/ServerReflectionInfo".encode(): partial(
                self._on_a_thread, self._reflect
            ),
        }

    def start(self, address: str, credentials: grpc.ServerCredentials | None) -> int:
        return self._server.start(address, credentials)

    def stop(self, deadline: float) -> None:
        # A watch has only to say NOT_SERVING, and reflection may stay open for ever.
        brief = min(deadline, time.monotonic() + _STANDARD_GRACE_SECONDS)
        self._server.stop(lambda stream: brief if stream in self._standard_streams else deadline)

    def drop_slow_senders(self) -> None:
        since = time.monotonic() - BODY_SECONDS
        for call in list(self._receiving):
            if call.arrived < since and self._stop_receiving(call):
                self._gate.refuse(call, StatusCode.DEADLINE_EXCEEDED, SLOW_SENDER)

    def _screen(self, path: bytes) -> Rebuff | None:
        return _OVERLOADED if (rpc := _RPCS.get(path)) and self._gate.turns_away(rpc) else None

    def _accept(self, stream: Stream) -> None:
        if rpc := _RPCS.get(stream.path):
            call = GrpcCall(rpc, stream)
            if not self._gate.admit(call):
                return
            if rpc.streams:
                self._gate.submit(call, self.thread)
            else:
                self._receiving.add(call)
                stream.receive(partial(self._received, call))
        elif standard := self._standard.get(stream.path):
            standard(stream)
        else:
            stream.finish(StatusCode.UNIMPLEMENTED, "there is no such method")

    def _received(self, call: GrpcCall, body: bytes | None) -> None:
        if not self._stop_receiving(call):
            return
        if body is None:
            self._gate.refuse(call, StatusCode.CANCELLED, "the call ended without a request")
        else:
            call.body = body
            self._gate.submit(call, self.thread)

    def _stop_receiving(self, call: GrpcCall) -> bool:
        """True only for the first to ask, of the request's arrival and its timeout."""
        try:
            self._receiving.remove(call)
        except KeyError:
            return False
        return True

    def _check(self, stream: Stream, request: bytes | None) -> None:
        try:
            status = self._health.status(HealthCheckRequest.FromString(request or b"").service)
        except DecodeError:
            return stream.finish(StatusCode.INVALID_ARGUMENT, "this is not a valid request")
        if status.status == HealthCheckResponse.SERVICE_UNKNOWN:
            stream.finish(StatusCode.NOT_FOUND, "there is no such service")
        else:
            stream.finish(message=status.SerializeToString())

    def _watch(self, stream: Stream) -> Iterator[Message]:
        request = HealthCheckRequest.FromString(next(stream.messages(), b""))
        return self._health.watch(request.service, stream.is_closed)

    def _reflect(self, stream: Stream) -> Iterator[Message]:
        requests = map(ServerReflectionRequest.FromString, stream.messages())
        return self._reflection.ServerReflectionInfo(requests, None)

    def _on_a_thread(self, answers: Callable[[Stream], Iterator[Message]], stream: Stream) -> None:
        def run() -> None:
            try:
                for answer in answers(stream):
                    stream.send(answer.SerializeToString())
                stream.finish()
            except DecodeError:
                stream.finish(StatusCode.INVALID_ARGUMENT, "this is not a valid request")
            finally:
                self._standard_streams.discard(stream)

        if len(self._standard_streams) >= _STANDARD_STREAMS:
            return stream.finish(StatusCode.RESOURCE_EXHAUSTED, "too many streams are open")
        self._standard_streams.add(stream)
        threading.Thread(target=run, name="standard stream", daemon=True).start()
