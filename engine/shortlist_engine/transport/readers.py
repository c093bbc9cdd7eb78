"""The threads on which gRPC reads its sockets. Left alone, they interrupt an answer for every packet.

That takes half of a core in a flood. Linux's batch policy has them wait for their turn, and then read many
packets at once. It would also have them wait behind other programs, so it lasts only while calls queue.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

_LASTS_SECONDS = 1.0


class Readers:
    def __init__(self) -> None:
        self._possible = hasattr(os, "SCHED_BATCH") and os.sched_getscheduler(0) == os.SCHED_OTHER
        self._batching, self._until = False, 0.0

    def suit(self, busy: bool) -> None:
        """For one thread to call often."""
        now = time.monotonic()
        self._until = now + _LASTS_SECONDS if busy else self._until
        if self._possible and self._batching != (now < self._until):
            self._set(not self._batching)

    def close(self) -> None:
        if self._batching:
            self._set(False)

    def _set(self, batching: bool) -> None:
        self._batching, policy = batching, os.SCHED_BATCH if batching else os.SCHED_OTHER
        for name in Path("/proc/self/task").glob("*/comm"):
            with suppress(OSError):  # it has ended, or a sandbox forbids this
                if name.read_text() == "event_engine\n":
                    os.sched_setscheduler(int(name.parent.name), policy, os.sched_param(0))
