"""The ASGI application: Connect's unary calls, health probes and the OpenAPI description."""

import asyncio
import json
import math
import re
import time
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from google.protobuf.message import Message
from grpc import StatusCode
from starlette.types import Receive, Scope, Send

from shortlist.rpcs import RPCS, Rpc
from shortlist_engine.transport.calls import BODY_SECONDS, SLOW_SENDER, Call
from shortlist_engine.transport.event_thread import EventThread
from shortlist_engine.transport.gate import Gate
from shortlist_engine.transport.health import Health
from shortlist_engine.transport.http import origins
from shortlist_engine.transport.http.json_form import as_json, from_json
from shortlist_engine.transport.http.openapi import description
from shortlist_engine.transport.status import Refusal

_JSON, _BINARY = "application/json", "application/proto"
_RPCS = {rpc.path: rpc for rpc in RPCS.values() if not rpc.streams}
_TIMEOUT = re.compile(r"[0-9]{1,10}")
_PAUSE_SECONDS = 5  # the longest within a body
_HTTP_STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.CANCELLED: 499,
    StatusCode.UNIMPLEMENTED: 501,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    kind: str = _JSON
    headers: origins.Headers = ()


def _error(code: StatusCode, message: str, status: int = 0, headers: origins.Headers = ()) -> Reply:
    name = "canceled" if code is StatusCode.CANCELLED else code.name.lower()
    body = json.dumps({"code": name, "message": message}).encode()
    return Reply(status or _HTTP_STATUS.get(code, 500), body, _JSON, headers)


class HttpCall(Call):
    def __init__(
        self, rpc: Rpc, headers: Mapping[str, str], timeout: float, kind: str, receive: Receive
    ) -> None:
        super().__init__(rpc, headers, timeout)
        self._kind, self._receive = kind, receive
        self._loop = asyncio.get_running_loop()
        self._disconnect: object | None = None
        self._left = False
        self.reply: asyncio.Future[Reply] = self._loop.create_future()

    async def read_body(self) -> None:
        if int(self.headers.get("content-length", 0)) > self.largest_body:
            raise self.too_large()
        if self.headers.get("content-encoding", "identity") not in ("identity", "gzip"):
            raise Refusal(StatusCode.UNIMPLEMENTED, "the only content encodings are identity and gzip")
        body, last_moment = bytearray(), self._loop.time() + min(BODY_SECONDS, self.deadline - self.arrived)
        while True:
            try:
                async with asyncio.timeout_at(min(self._loop.time() + _PAUSE_SECONDS, last_moment)):
                    part = await self._receive()
            except TimeoutError:
                raise Refusal(StatusCode.DEADLINE_EXCEEDED, SLOW_SENDER) from None
            if part["type"] == "http.disconnect":
                raise Refusal(StatusCode.CANCELLED, "the call ended without a request")
            body += part["body"]
            if len(body) > self.largest_body:
                raise self.too_large()
            if not part["more_body"]:
                self.body = bytes(body)
                return

    def request(self) -> Message:
        body = self._unzipped() if self.headers.get("content-encoding") == "gzip" else self.body
        return from_json(body or b"{}", self.rpc.request) if self._kind == _JSON else self.parse(body)

    def encode(self, response: Message) -> bytes:
        return as_json(response) if self._kind == _JSON else response.SerializeToString()

    def caller_left(self) -> bool:
        """It is watched only from the first asking on."""
        if self._disconnect is None:
            self._disconnect = asyncio.run_coroutine_threadsafe(self._await_disconnect(), self._loop)
        return self._left

    def succeed(self, response: bytes) -> None:
        self._send(Reply(200, response, self._kind))

    def fail(self, code: StatusCode, message: str, retry: bool = False) -> None:
        self._send(_error(code, message, headers=((b"retry-after", b"1"),) if retry else ()))

    def _send(self, reply: Reply) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._settle, reply)

    def _settle(self, reply: Reply) -> None:
        if not self.reply.done():  # it is once the deadline has passed
            self.reply.set_result(reply)

    async def _await_disconnect(self) -> None:
        await self._receive()
        self._left = True
        self._settle(_error(StatusCode.CANCELLED, "the caller left"))

    def _unzipped(self) -> bytes:
        unzipper = zlib.decompressobj(wbits=31)
        try:
            body = unzipper.decompress(self.body, self.largest_body + 1)
        except zlib.error:
            body = b""
        if len(body) > self.largest_body:
            raise self.too_large()
        if not unzipper.eof or unzipper.unused_data:
            raise Refusal(StatusCode.INVALID_ARGUMENT, "the body is not one whole gzip stream")
        return body


class ConnectApp:
    def __init__(self, gate: Gate, health: Health, on_loopback: bool, thread: EventThread) -> None:
        self._gate, self._health, self._on_loopback, self._thread = gate, health, on_loopback, thread

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        sharing: origins.Headers = ()
        try:
            if self._on_loopback and not self._gate.keys:
                origins.check_host(headers.get("host", ""))
            if "origin" in headers:
                sharing = origins.shared_with(headers["origin"], self._gate.config.allowed_origins)
        except Refusal as refusal:
            reply = _error(refusal.code, refusal.message)
        else:
            rpc = _RPCS.get(scope["path"])
            if rpc and scope["method"] == "POST":
                reply = await self._call(rpc, headers, receive)
            else:
                reply = self._other(scope["method"], scope["path"])
        described = (b"content-type", reply.kind.encode()), (b"content-length", b"%d" % len(reply.body))
        await send(
            {
                "type": "http.response.start",
                "status": reply.status,
                "headers": described + reply.headers + sharing,
            }
        )
        await send({"type": "http.response.body", "body": reply.body})

    async def _call(self, rpc: Rpc, headers: dict[str, str], receive: Receive) -> Reply:
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind not in (_JSON, _BINARY):
            return _error(
                StatusCode.UNIMPLEMENTED, f"set the header `content-type` to {_JSON} or {_BINARY}", 415
            )
        milliseconds = headers.get("connect-timeout-ms")
        if milliseconds and not _TIMEOUT.fullmatch(milliseconds):
            return _error(StatusCode.INVALID_ARGUMENT, "`connect-timeout-ms` must be a whole number")
        timeout = int(milliseconds) / 1000 if milliseconds else math.inf
        call = HttpCall(rpc, headers, timeout, kind, receive)
        if self._gate.admit(call):
            try:
                await call.read_body()
                if self._gate.submit(call, self._thread):
                    asyncio.get_running_loop().stop()
            except Refusal as refusal:
                self._gate.refuse(call, refusal.code, refusal.message)
        if not milliseconds:
            return await call.reply
        try:
            return await asyncio.wait_for(call.reply, call.deadline - time.monotonic())
        except TimeoutError:
            return _error(StatusCode.DEADLINE_EXCEEDED, "the deadline passed")

    def _other(self, method: str, path: str) -> Reply:
        if path in _RPCS:
            if method == "OPTIONS":
                return Reply(200, headers=origins.PREFLIGHT)
            return _error(StatusCode.UNIMPLEMENTED, "call it with POST", 405, ((b"allow", b"POST, OPTIONS"),))
        if method in ("GET", "HEAD"):
            if path == "/openapi.json":
                return Reply(200, description())
            if path in ("/healthz", "/readyz"):
                status = self._health.status("" if path == "/readyz" else "shortlist.v1.Admin")
                return Reply(200 if status.status == status.SERVING else 503, as_json(status))
        return _error(StatusCode.UNIMPLEMENTED, "there is no such method; /openapi.json lists them", 404)
