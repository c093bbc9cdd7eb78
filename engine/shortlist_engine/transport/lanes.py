"""The threads that calls run on. Each service has its own, so that blocked writes hold up no read."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_LONGEST_QUEUE = 1000
_RECENT_CALLS = 64
_FLOOD = 0.5  # the share of recent calls refused
# In seconds: how long busy threads work between rests, usually and just after a refusal; the longest rest;
# and the gap between arrivals that ends one.
_CALM_TURN, _PRESSED_TURN, _LONGEST_REST, _LULL = 0.1, 0.005, 0.006, 0.0003


class Lane(ThreadPoolExecutor):
    """A pool that knows when its queue is too long."""

    def __init__(self, name: str, threads: int, queue: int, wait: float = 0.0) -> None:
        super().__init__(threads, thread_name_prefix=name)
        self._queue = queue
        self._wait = wait
        self._unfinished: set[Future[Any]] = set()
        self._finish_times: deque[float] = deque(maxlen=_LONGEST_QUEUE)
        self._resting = threading.Lock()
        self._arrived = self._rested = 0.0
        self._refused = 0.0  # the share of recent calls
        self._call = threading.local()

    def admits(self) -> bool:
        """Whether a new call may queue. One behind n others waits about as long as the last n took."""
        now, ahead = time.monotonic(), len(self._unfinished)
        if not ahead:
            self._rested = now
            if now - self._arrived > _CALM_TURN:  # a quiet spell ends an overload
                self._refused = 0.0
        self._arrived = now
        # In a flood, refusing takes much of the CPU, so the usual queue would take too long.
        room = self._queue if self._refused < _FLOOD else self._queue // 16 + 1
        times = self._finish_times
        admitted = ahead < room or (ahead < len(times) and now - times[-ahead] < self._wait)
        self._refused += ((not admitted) - self._refused) / _RECENT_CALLS
        return admitted

    def overdue(self) -> bool:
        """Whether this thread's call has waited too long in a flood, as those let in at its start have."""
        return self._refused >= _FLOOD and 0 < 2 * self._wait < time.monotonic() - self._call.queued

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = super().submit(self._run, time.monotonic(), fn, *args, **kwargs)
        self._unfinished.add(future)
        future.add_done_callback(self._finished)
        return future

    def _finished(self, future: Future[Any]) -> None:
        self._unfinished.discard(future)
        self._finish_times.append(time.monotonic())

    def _run(self, queued: float, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._call.queued = queued
        with self._resting:
            self._rest_if_due()
        return fn(*args, **kwargs)

    def _rest_if_due(self) -> None:
        """Let gRPC's dispatch thread catch up.

        Busy threads can starve it of the GIL. Calls then pile up in gRPC's own queue, where they can be
        neither counted nor refused.
        """
        started = time.monotonic()
        if started - self._rested < (_PRESSED_TURN if self._refused > 0.01 else _CALM_TURN):
            return
        while (now := time.monotonic()) < started + _LONGEST_REST:
            time.sleep(_LULL)
            if self._arrived < now:
                break
        self._rested = time.monotonic()


class NoLane(ThreadPoolExecutor):
    """Runs a call on the spot. It is for refusals, which must not queue and wait for nothing."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future
