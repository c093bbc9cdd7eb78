"""A server's background tasks. Serving goes on whatever befalls one."""

import threading
from collections.abc import Callable, Mapping
from logging import ERROR

from shortlist_engine.errors import ShortlistError
from shortlist_engine.transport.logs import log

Tasks = Mapping[str, Callable[[], None]]  # by what to call each in the log


class Background:
    def __init__(self) -> None:
        self.troubles: dict[str, str] = {}  # by task: why it failed the last time, if it did
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def run(self, tasks: Tasks) -> None:
        """Each once, in order. A lasting trouble is logged only when it begins."""
        for name, task in tasks.items():
            try:
                task()
                self.troubles.pop(name, None)
            except Exception as error:
                cause = str(error) if isinstance(error, ShortlistError) else type(error).__name__
                if self.troubles.get(name) != cause:
                    self.troubles[name] = cause
                    log(f"{name} failed", ERROR, error, cause=cause)

    def repeat(self, seconds: float, tasks: Tasks, name: str = "background") -> None:
        """Run them after each such pause, on a thread of their own."""

        def loop() -> None:
            while not self._stopping.wait(seconds):
                self.run(tasks)

        self._threads.append(threading.Thread(target=loop, name=name, daemon=True))
        self._threads[-1].start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
