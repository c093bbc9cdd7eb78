"""The threads that calls run on. Each service has its own, so that blocked writes hold up no read."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_LONGEST_QUEUE = 1000


class Lane(ThreadPoolExecutor):
    """A pool that knows when its queue is too long."""

    def __init__(self, name: str, threads: int, queue: int, wait: float = 0.0) -> None:
        super().__init__(threads, thread_name_prefix=name)
        self._queue = queue
        self._wait = wait
        self._unfinished: set[Future[Any]] = set()
        self._finish_times: deque[float] = deque(maxlen=_LONGEST_QUEUE)

    @property
    def full(self) -> bool:
        """A call behind n others will wait about as long as the last n took to finish."""
        ahead = len(self._unfinished)
        if ahead < self._queue:
            return False
        return ahead >= len(self._finish_times) or time.monotonic() - self._finish_times[-ahead] > self._wait

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = super().submit(fn, *args, **kwargs)
        self._unfinished.add(future)
        future.add_done_callback(self._finished)
        return future

    def _finished(self, future: Future[Any]) -> None:
        self._unfinished.discard(future)
        self._finish_times.append(time.monotonic())


class NoLane(ThreadPoolExecutor):
    """Runs a call on the spot. It is for refusals, which must not queue and wait for nothing."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future
