"""The queues that calls wait in, and their threads. Each service has one, so blocked writes delay no read."""

import threading
import time
from collections import deque
from collections.abc import Callable
from logging import ERROR
from queue import SimpleQueue

from shortlist_engine.transport.calls import Call
from shortlist_engine.transport.logs import log

_LONGEST_QUEUE = 1000
_RECENT_CALLS = 64
_BUSY_CALLS = 3
_FLOOD = 0.5  # the share of recent calls refused
_QUIET_SECONDS = 0.1  # so long with no call ends a flood
_SLOW_SECONDS = 0.2
_SPARE_THREADS = 16
_CATCH_UP_SECONDS = 0.005


class CallQueue:
    """Holds only calls whose request has arrived whole, so a slow sender takes no place and no thread."""

    def __init__(
        self,
        name: str,
        answer: Callable[[Call], None],
        caught_up: threading.Event,
        threads: int,
        size: int,
        wait: float = 0.0,
    ) -> None:
        """It has room for `size` calls, and for more while they would wait less than `wait` seconds.

        caught_up: is clear while gRPC's events are many.
        """
        self._name, self._answer, self._caught_up = name, answer, caught_up
        self._usual_threads, self._size, self._wait = threads, size, wait
        self._waiting: SimpleQueue[Call | None] = SimpleQueue()  # None ends a thread
        self._unfinished: set[Call] = set()
        self.running: dict[int, Call] = {}  # by the thread's id
        self._finish_times: deque[float] = deque(maxlen=_LONGEST_QUEUE)
        self._refused = 0.0  # the share of recent calls
        self._last_arrival = 0.0
        self._threads = 0
        self._set_threads(threads)

    def refuses(self, now: float) -> bool:
        """Whether a call must be refused. One behind n others waits about as long as the last n took."""
        ahead, times = len(self._unfinished), self._finish_times
        if not ahead and now - self._last_arrival > _QUIET_SECONDS:
            self._refused = 0.0
        self._last_arrival = now
        # In a flood, refusing takes some of the CPU, so the usual queue would take too long.
        room = self._size if self._refused < _FLOOD else self._size // 16 + 1
        if ahead < room or (ahead < len(times) and now - times[-ahead] < self._wait):
            return False
        self._refused += (1 - self._refused) / _RECENT_CALLS
        return True

    @property
    def busy(self) -> bool:
        """Whether calls are waiting behind others."""
        return len(self._unfinished) > _BUSY_CALLS

    def enter(self, call: Call) -> None:
        """Give a call its place. `hand_over` or `answer` must follow."""
        self._refused -= self._refused / _RECENT_CALLS
        self._unfinished.add(call)

    def hand_over(self, call: Call) -> None:
        """To the queue's own threads."""
        self._waiting.put(call)

    def answer(self, call: Call) -> None:
        """On this thread."""
        thread = threading.get_ident()
        call.started = call.progressed = time.monotonic()
        self.running[thread] = call
        try:
            self._answer(call)
        except Exception as error:
            log("ending a call failed", ERROR, error)
        finally:
            del self.running[thread]
            self._unfinished.discard(call)
            self._finish_times.append(time.monotonic())

    def overdue(self, call: Call) -> bool:
        """Whether a call has waited too long in a flood, as those let in at its start have."""
        return self._refused >= _FLOOD and 0 < 2 * self._wait < call.started - call.queued

    def cover_for_slow_calls(self) -> None:
        """Keep a spare thread for each call that is slow or hung, so that the others go on."""
        now = time.monotonic()
        slow = sum(now - call.started > _SLOW_SECONDS for call in list(self.running.values()))
        self._set_threads(self._usual_threads + min(slow, _SPARE_THREADS))

    def close(self) -> None:
        self._set_threads(0)

    def _set_threads(self, count: int) -> None:
        for _ in range(count - self._threads):
            threading.Thread(target=self._work, name=self._name, daemon=True).start()
        for _ in range(self._threads - count):
            self._waiting.put(None)
        self._threads = count

    def _work(self) -> None:
        while call := self._waiting.get():
            # Busy threads would starve the one that takes gRPC's events of the GIL. Calls would then pile up
            # in gRPC's own queue, where they can be neither counted nor refused.
            if not self._caught_up.is_set():
                self._caught_up.wait(_CATCH_UP_SECONDS)
            self.answer(call)
