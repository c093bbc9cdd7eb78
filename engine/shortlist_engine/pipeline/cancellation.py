"""Lets long work stop once its caller has cancelled or its deadline has passed."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Cancelled(BaseException):
    """Nobody waits for the answer any more. It is no `Exception`, so that no plugin's guard catches it."""


# Raises `Cancelled` if it is time to. A server sets it for each call.
current_check: ContextVar[Callable[[], None] | None] = ContextVar("current_check", default=None)
in_slow_step: set[int] = set()  # the ids of those threads


def checkpoint() -> None:
    """Call this between the steps of long work. It also shows a server that the call is not stuck."""
    if check := current_check.get():
        check()


@contextmanager
def slow_step() -> Iterator[None]:
    """Marks one-off work, such as building an index, whose length is no sign that the call is stuck."""
    in_slow_step.add(threading.get_ident())
    try:
        yield
        checkpoint()
    finally:
        in_slow_step.discard(threading.get_ident())
