"""How one definition of a method serves both clients.

A method is a generator: it yields each call that it wants made, and is sent the response. `Client` drives it
by blocking and `AsyncClient` by awaiting.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine, Generator
from functools import wraps
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar, overload

from shortlist.errors import ShortlistError
from shortlist.rpcs import RPCS

if TYPE_CHECKING:
    from shortlist.clients import AsyncClient, Client

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Call(NamedTuple):
    rpc: str
    request: Any
    timeout: float | None = None
    delay: float = 0.0  # seconds to wait first


Steps = Generator[Call, Any, _T]


class method(Generic[_P, _T]):
    def __init__(self, define: Callable[Concatenate[Any, _P], Steps[_T]]) -> None:
        @wraps(define)
        def blocking(client: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
            return _block(define(client, *args, **kwargs), client._transport.send)

        @wraps(define)
        async def awaiting(client: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
            return await _await(define(client, *args, **kwargs), client._transport.send)

        self._forms = (blocking, awaiting)

    @overload
    def __get__(self, client: Client, owner: Any) -> Callable[_P, _T]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: Any) -> Callable[_P, Coroutine[Any, Any, _T]]: ...
    @overload
    def __get__(self, client: None, owner: Any) -> Callable[..., Any]: ...
    def __get__(self, client: Any, owner: Any) -> Any:
        form = self._forms[hasattr(owner, "__aenter__")]
        return form if client is None else MethodType(form, client)


def _block(steps: Steps[_T], send: Callable[..., Any]) -> _T:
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


async def _await(steps: Steps[_T], send: Callable[..., Any]) -> _T:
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
