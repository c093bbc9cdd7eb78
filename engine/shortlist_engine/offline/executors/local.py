"""The executors' interface, and those that work on this machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import TypeVar

from threadpoolctl import threadpool_limits

from shortlist_engine.api import Run

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")


class Executor(ABC):
    @abstractmethod
    def map(
        self,
        work: Callable[[Shared, Task], Result],
        setup: Callable[[], Shared],
        tasks: Iterable[Task],
        waiting: Callable[[], None] = lambda: None,
    ) -> Iterator[Result]:
        """`work(setup(), task)` for each task, in order. Each worker calls `setup` once.

        `waiting` may be called now and then while the work is done elsewhere.
        """

    def adapt(self, run: Run) -> Run:
        """The `Run` to give a fit that this executor does."""
        return run


class Threads(Executor):
    def __init__(self, count: int) -> None:
        self._count = count

    def map(
        self,
        work: Callable[[Shared, Task], Result],
        setup: Callable[[], Shared],
        tasks: Iterable[Task],
        waiting: Callable[[], None] = lambda: None,
    ) -> Iterator[Result]:
        one = partial(work, setup())
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(self._count) as threads:
            yield from (map if self._count == 1 else threads.map)(one, tasks)


class Processes(Executor):
    def __init__(self, count: int) -> None:
        self._count = count

    def map(
        self,
        work: Callable[[Shared, Task], Result],
        setup: Callable[[], Shared],
        tasks: Iterable[Task],
        waiting: Callable[[], None] = lambda: None,
    ) -> Iterator[Result]:
        with ProcessPoolExecutor(self._count, get_context("spawn"), _start, (work, setup)) as processes:
            yield from processes.map(_do, tasks)


_work: list[Callable] = []  # in those processes only


def _start(work: Callable[[Shared, Task], Result], setup: Callable[[], Shared]) -> None:
    _work.append(partial(work, setup()))
    threadpool_limits(1, "blas")


def _do(task: Task) -> Result:  # type: ignore[type-var]
    return _work[0](task)
