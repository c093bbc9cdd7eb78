"""Runs an ASGI application on uvicorn, in a thread of this process."""

import asyncio
import ssl
from typing import Self

import uvicorn
import uvloop
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from shortlist_engine.transport.event_thread import EventThread
from shortlist_engine.transport.port import Port

# Longer than load balancers keep an idle connection, so that they never send into one that is closing.
_IDLE_SECONDS = 75
_HEADER_SECONDS = 10
_HEADER_BYTES = 64 << 10


class AsgiServer:
    """Listens from its construction, and answers inside a `with` block. It keeps no access log."""

    def __init__(
        self,
        app: ASGIApp,
        port: Port,
        tls: ssl.SSLContext | None = None,
        connection_seconds: int | None = None,
        thread: EventThread | None = None,
    ) -> None:
        """An application that leaves `thread` a call to answer must stop the loop, which soon runs on."""
        config = uvicorn.Config(
            app,
            http=_LimitedHeaders,
            ws="none",
            interface="asgi3",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            limit_connection_max_age=connection_seconds,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        self._server = uvicorn.Server(config)
        self._socket, self._thread = port.listen(), thread or EventThread("http")
        self.url = f"{'https' if tls else 'http'}://{port}"

    def start(self) -> None:
        self._runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self._loop = self._runner.get_loop()
        self._serving = self._loop.create_task(self._server.serve([self._socket]))
        self._serving.add_done_callback(lambda _: self._loop.stop())
        self._thread.start(self._take_events)

    def stop_listening(self, grace: float) -> None:
        """Take no new request, and give those in flight so many seconds. `wait` returns once they end."""
        self._server.config.timeout_graceful_shutdown = round(grace)
        self._server.should_exit = True

    def wait(self) -> None:
        self._thread.join()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_listening(grace=1)
        self.wait()

    def _take_events(self, wait: bool) -> bool:
        if not wait:
            self._loop.stop()  # after one round
        self._loop.run_forever()
        if ended := self._serving.done():
            self._runner.close()
        return not ended


class _LimitedHeaders(HttpToolsProtocol):
    """Closes a connection whose headers, or whose refused body, never end. uvicorn limits neither."""

    _header_bytes: int | None = 0  # None while a body is being read
    _header_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._header_timer = self.loop.call_later(_HEADER_SECONDS, transport.close)

    def data_received(self, data: bytes) -> None:
        self._header_bytes = None if self._header_bytes is None else self._header_bytes + len(data)
        super().data_received(data)
        if self._header_bytes and self._header_bytes > _HEADER_BYTES:
            self.send_400_response("The headers are too long.")
        elif (self._header_bytes or (self.cycle and self.cycle.response_complete)) and not self._header_timer:
            self._header_timer = self.loop.call_later(_HEADER_SECONDS, self.transport.close)

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        if self._header_timer:
            self._header_timer.cancel()
            self._header_timer = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()
