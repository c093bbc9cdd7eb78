"""The transports over gRPC, blocking and asyncio, with their shared deadlines and retries."""

import asyncio
import random
import time
from collections.abc import Sequence
from typing import Any

import grpc

from shortlist.channels import Channel, Pool, Tls
from shortlist.errors import DeadlineExceeded, InvalidArgument, ResourceExhausted, Unavailable, error_for
from shortlist.rpcs import Rpc

_DEADLINES = {"Recommender": 10.0, "Data": 60.0, "Admin": 60.0}
_LONGEST_TIMEOUT = 1e7  # gRPC takes an infinite one to have passed already
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
# Fewer than a worker lets in, so that a large asyncio.gather waits here and is not refused there.
_CALLS_IN_FLIGHT = 16


class _Network:
    _library: Any

    def __init__(
        self,
        address: str | Sequence[str],
        api_key: str | None,
        tls: Tls | bool | None,
        timeout: float | None,
        retries: int,
        channels: int,
    ) -> None:
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise InvalidArgument("an API key is printable ASCII; look for a stray line break")
        addresses = list(address) if isinstance(address, list | tuple) else [address]
        self._pool = Pool(self._library, addresses, channels, tls, secret=bool(api_key))  # type: ignore[arg-type]
        self._metadata = (("authorization", f"Bearer {api_key}"),) if api_key else None
        self._timeout = timeout
        self._retries = retries

    def _deadline(self, rpc: Rpc, timeout: float | None) -> float:
        if timeout is None:
            timeout = _DEADLINES[rpc.service] if self._timeout is None else self._timeout
        return time.monotonic() + min(timeout, _LONGEST_TIMEOUT)

    def _pause_or_raise(self, failure: Any, rpc: Rpc, channel: Channel, tries: int, deadline: float) -> float:
        """How long to wait before another try, if one is safe and worth making."""
        error = error_for(failure.code(), failure.details())
        overloaded = isinstance(error, ResourceExhausted) and "overloaded" in str(error)
        if not overloaded and not isinstance(error, Unavailable | DeadlineExceeded):
            raise error from None
        elsewhere = self._pool.shun(channel.address)
        pause = 0.0 if elsewhere else min(_FIRST_PAUSE * 2**tries, _LONGEST_PAUSE) * random.uniform(0.5, 1.5)
        unreached = str(error).startswith("failed to connect")
        safe = not rpc.streams and (overloaded or unreached or rpc.repeatable)
        in_time = not isinstance(error, DeadlineExceeded) and time.monotonic() + pause < deadline
        if safe and in_time and tries < self._retries:
            return pause
        hint = ". Is `shortlist serve` running there, with TLS set alike?" if unreached else ""
        raise type(error)(f"{channel.address}: {error}{hint}") from None


class BlockingNetwork(_Network):
    _library = grpc

    def send(self, rpc: Rpc, request: Any, timeout: float | None) -> Any:
        deadline, tries = self._deadline(rpc, timeout), 0
        while True:
            now = time.monotonic()
            channel = self._pool.take(rpc, now)
            try:
                return channel.stub(rpc)(request, timeout=deadline - now, metadata=self._metadata)
            except grpc.RpcError as failure:
                time.sleep(self._pause_or_raise(failure, rpc, channel, tries, deadline))
            tries += 1

    def close(self) -> None:
        for channel in self._pool.channels:
            if channel.opened:
                channel.opened.close()


class AsyncNetwork(_Network):
    _library = grpc.aio
    _room: asyncio.Semaphore | None = None

    async def send(self, rpc: Rpc, request: Any, timeout: float | None) -> Any:
        self._room = self._room or asyncio.Semaphore(max(_CALLS_IN_FLIGHT, 4 * len(self._pool.channels)))
        deadline, tries = self._deadline(rpc, timeout), 0
        while True:
            async with self._room:
                now = time.monotonic()
                channel = self._pool.take(rpc, now)
                try:
                    return await channel.stub(rpc)(request, timeout=deadline - now, metadata=self._metadata)
                except grpc.RpcError as failure:
                    pause = self._pause_or_raise(failure, rpc, channel, tries, deadline)
            await asyncio.sleep(pause)
            tries += 1

    async def close(self) -> None:
        for channel in self._pool.channels:
            if channel.opened:
                await channel.opened.close()
