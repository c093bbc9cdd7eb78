"""How one definition of a method serves both clients.

A method is a generator: it yields each call that it wants made, and is sent the response. `Client` drives it
by blocking and `AsyncClient` by awaiting.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import wraps
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar, overload

from google.protobuf.message import Message

from shortlist.errors import ShortlistError
from shortlist.rpcs import RPCS, Request, Rpc

if TYPE_CHECKING:
    from shortlist.clients import AsyncClient, Client

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Call(NamedTuple):
    rpc: str
    request: Request
    timeout: float | None = None
    delay: float = 0.0  # seconds to wait first


Steps = Generator[Call, Any, _T]  # what is sent back is the response of whichever RPC was called


class method(Generic[_P, _T]):
    def __init__(self, define: Callable[Concatenate[Any, _P], Steps[_T]]) -> None:
        @wraps(define)
        def blocking(client: Client, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
            return _block(define(client, *args, **kwargs), client._transport.send)

        @wraps(define)
        async def awaiting(client: AsyncClient, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
            return await _await(define(client, *args, **kwargs), client._transport.send)

        self._forms = (blocking, awaiting)

    @overload
    def __get__(self, client: Client, owner: type) -> Callable[_P, _T]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: type) -> Callable[_P, Coroutine[object, None, _T]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., object]: ...
    def __get__(self, client: object, owner: type) -> Callable[..., object]:
        form = self._forms[hasattr(owner, "__aenter__")]
        return form if client is None else MethodType(form, client)


def _block(steps: Steps[_T], send: Callable[[Rpc, Request, float | None], Message]) -> _T:
    try:
        call = next(steps)
        while True:
            if call.delay:
                time.sleep(call.delay)
            try:
                response = send(RPCS[call.rpc], call.request, call.timeout)
            except ShortlistError as error:
                call = steps.throw(error)
            else:
                call = steps.send(response)
    except StopIteration as stop:
        return stop.value


async def _await(steps: Steps[_T], send: Callable[[Rpc, Request, float | None], Awaitable[Message]]) -> _T:
    try:
        call = next(steps)
        while True:
            if call.delay:
                await asyncio.sleep(call.delay)
            try:
                response = await send(RPCS[call.rpc], call.request, call.timeout)
            except ShortlistError as error:
                call = steps.throw(error)
            else:
                call = steps.send(response)
    except StopIteration as stop:
        return stop.value
