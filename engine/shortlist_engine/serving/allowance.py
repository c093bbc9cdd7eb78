"""A share of the time, for work that a request does itself only while such work is rare."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter, thread_time


class Allowance:
    def __init__(self, share: float, burst: float) -> None:
        """The share of the next `burst` seconds may be spent ahead."""
        self._share, self._burst = share, burst
        self._spent_until = 0.0

    def is_left(self) -> bool:
        return perf_counter() > self._spent_until - self._burst

    @contextmanager
    def spent(self) -> Iterator[None]:
        """One slow step, such as the loading of a kernel, takes no more than a quarter of the burst."""
        started = thread_time()
        yield
        taken = min((thread_time() - started) / self._share, self._burst / 4)
        now = perf_counter()
        self._spent_until = min(max(self._spent_until, now) + taken, now + 1.25 * self._burst)
