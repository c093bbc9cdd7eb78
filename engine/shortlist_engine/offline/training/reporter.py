"""How a training tells of its progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class Reporter:
    """Times the stages. A subclass shows them."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = perf_counter()
        self.started(name)
        yield
        self.seconds[name] = round(perf_counter() - started, 2)
        self.finished(name)

    def started(self, stage: str) -> None:
        pass

    def progress(self, task: str, done: float) -> None:
        """`done` runs from 0 to 1."""

    def finished(self, stage: str) -> None:
        pass
