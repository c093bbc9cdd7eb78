"""Lets long work stop once its caller has cancelled or its deadline has passed."""

from collections.abc import Callable
from contextvars import ContextVar


class Cancelled(BaseException):
    """Nobody waits for the answer any more. It is no `Exception`, so that no plugin's guard catches it."""


# Raises `Cancelled` if it is time to. A server sets it for each call.
current_check: ContextVar[Callable[[], None] | None] = ContextVar("current_check", default=None)


def checkpoint() -> None:
    """Call this between the steps of long work. It also shows a server that the call is not stuck."""
    if check := current_check.get():
        check()
