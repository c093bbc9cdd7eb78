"""The transports over gRPC, blocking and asyncio, with their shared deadlines and retries."""

import asyncio
import random
import time
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from shortlist.channels import Channel, Pool, Tls
from shortlist.errors import DeadlineExceeded, InvalidArgument, Unavailable, error_for
from shortlist.rpcs import OUTCOME, REFUSED, Request, Rpc

_DEADLINES = {"Recommender": 10.0, "Data": 60.0, "Admin": 60.0}
_LONGEST_TIMEOUT = 1e7  # gRPC takes an infinite one to have passed already
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
# Fewer than a worker lets in, so that a large asyncio.gather waits here and is not refused there.
_CALLS_IN_FLIGHT = 16
# gRPC does not say whether a failed call was ever sent. So a call that must not run twice follows a health
# check on the same connection, and only a failure of that check is tried again.
_HEALTH_CHECK = Rpc("Health", "Check", "/grpc.health.v1.Health/Check", Empty, Empty, False, repeatable=True)


class _Network:
    _library: ModuleType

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

    def _call(self, channel: Channel, rpc: Rpc, request: Request, deadline: float) -> Any:
        """The response or, with asyncio, what to await for it."""
        return channel.stub(rpc)(request, timeout=deadline - time.monotonic(), metadata=self._metadata)

    def _pause_or_raise(
        self, failure: grpc.RpcError, rpc: Rpc, channel: Channel, tries: int, deadline: float
    ) -> float:
        """How long to wait before another try, if one is safe and worth making. rpc: the one that failed."""
        error = error_for(failure.code(), failure.details())
        outcome = next((value for name, value in failure.trailing_metadata() or () if name == OUTCOME), None)
        if outcome != REFUSED and not isinstance(error, Unavailable | DeadlineExceeded):
            raise error from None
        elsewhere = self._pool.shun(channel.address)
        pause = 0.0 if elsewhere else min(_FIRST_PAUSE * 2**tries, _LONGEST_PAUSE) * random.uniform(0.5, 1.5)
        safe = not rpc.streams and (outcome == REFUSED or rpc.repeatable)
        in_time = not isinstance(error, DeadlineExceeded) and time.monotonic() + pause < deadline
        if safe and in_time and tries < self._retries:
            return pause
        unreached = outcome is None and isinstance(error, Unavailable)
        hint = ". Is `shortlist serve` running there, with TLS set alike?" if unreached else ""
        raise type(error)(f"{channel.address}: {error}{hint}") from None


class BlockingNetwork(_Network):
    _library = grpc

    def send(self, rpc: Rpc, request: Request, timeout: float | None) -> Message:
        deadline, tries = self._deadline(rpc, timeout), 0
        while True:
            channel, sent = self._pool.take(rpc, time.monotonic()), _HEALTH_CHECK
            try:
                if not rpc.repeatable:
                    self._call(channel, sent, Empty(), deadline)
                return self._call(channel, sent := rpc, request, deadline)
            except grpc.RpcError as failure:
                time.sleep(self._pause_or_raise(failure, sent, channel, tries, deadline))
            tries += 1

    def close(self) -> None:
        for channel in self._pool.channels:
            if channel.opened:
                channel.opened.close()


class AsyncNetwork(_Network):
    _library = grpc.aio
    _room: asyncio.Semaphore | None = None

    async def send(self, rpc: Rpc, request: Request, timeout: float | None) -> Message:
        self._room = self._room or asyncio.Semaphore(max(_CALLS_IN_FLIGHT, 4 * len(self._pool.channels)))
        deadline, tries = self._deadline(rpc, timeout), 0
        while True:
            async with self._room:
                channel, sent = self._pool.take(rpc, time.monotonic()), _HEALTH_CHECK
                try:
                    if not rpc.repeatable:
                        await self._call(channel, sent, Empty(), deadline)
                    return await self._call(channel, sent := rpc, request, deadline)
                except grpc.RpcError as failure:
                    pause = self._pause_or_raise(failure, sent, channel, tries, deadline)
            await asyncio.sleep(pause)
            tries += 1

    async def close(self) -> None:
        for channel in self._pool.channels:
            if channel.opened:
                await channel.opened.close()
