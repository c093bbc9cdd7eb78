"""The thread that takes a protocol's events. Between them it answers quick calls itself.

Passing a call to another thread, and the GIL back and forth, costs about as much as a quick answer. If an
answer turns out slow, a new thread takes over the events, and for a while calls go to their queue's threads.
"""

import threading
import time
from collections import deque
from collections.abc import Callable

from shortlist_engine.transport.calls import Call
from shortlist_engine.transport.queues import CallQueue

SLOW_SECONDS = 0.025
_REST_SECONDS = 1.0
_RUN_SECONDS = 0.008  # of answers between two looks at the events. Like work done together keeps caches warm.


class EventThread:
    def __init__(self, name: str) -> None:
        self._name = name
        self._held: deque[tuple[CallQueue, Call]] = deque()
        # When the present answer began. Popping from the list decides whether it ended or was relieved.
        self._answering: list[float] = []
        self._rest_until = 0.0
        self._finished = threading.Event()

    def start(self, take_events: Callable[[bool], bool]) -> None:
        """take_events: handles those that have come, and first waits if told to. False ends the thread."""
        self._take_events = take_events
        self._start_thread()

    def join(self) -> None:
        self._finished.wait()

    def hold(self, queue: CallQueue, call: Call) -> bool:
        """Keep a call until the events are taken, unless answers are slow. Only this thread may ask."""
        if call.queued < self._rest_until:
            return False
        self._held.append((queue, call))
        return True

    def relieve_if_slow(self) -> None:
        """For one other thread to call often."""
        answering, now = self._answering, time.monotonic()
        if any(now - started > SLOW_SECONDS for started in answering[:]) and _claim(answering):
            self._rest_until = now + _REST_SECONDS
            while self._held:
                queue, call = self._held.popleft()
                queue.hand_over(call)
            self._start_thread()

    def _start_thread(self) -> None:
        """It has the cores of the thread that starts it."""
        threading.Thread(target=self._run, name=self._name, daemon=True).start()

    def _run(self) -> None:
        held = self._held
        while self._take_events(not held):
            end = time.monotonic() + _RUN_SECONDS
            while held and (now := time.monotonic()) < end:
                queue, call = held.popleft()
                self._answering = answering = [now]
                queue.answer(call)
                if not _claim(answering):
                    return
        self._finished.set()


def _claim(once: list[float]) -> bool:
    try:
        once.pop()
    except IndexError:
        return False
    return True
