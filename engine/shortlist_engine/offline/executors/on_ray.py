"""The executor on Ray. It runs functions, again if their worker dies, and gives the results in order."""

import logging
import pkgutil
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from functools import lru_cache
from itertools import chain, islice

import ray
from ray import ObjectRef
from ray.exceptions import RayError, RayTaskError
from threadpoolctl import threadpool_limits

from shortlist_engine.api import Run
from shortlist_engine.errors import Unavailable
from shortlist_engine.offline.executors.local import Executor, Result, Shared, Task

_RETRIES = 3  # of a task whose worker died; one that raised is not run again
_PATIENCE = 0.5  # seconds between calls of `waiting`


class Cluster(Executor):
    def __init__(self, address: str) -> None:
        _connect(address)
        self._sent: dict[object, ObjectRef] = {}  # the last `setup`, since a search uses one many times

    def map(
        self,
        work: Callable[[Shared, Task], Result],
        setup: Callable[[], Shared],
        tasks: Iterable[Task],
        waiting: Callable[[], None] = lambda: None,
    ) -> Iterator[Result]:
        if setup not in self._sent:
            self._sent = {setup: ray.put(setup)}
        # In a list, Ray hands over the reference and not the value, so a worker fetches it only once.
        return _results((work_on_task.remote(work, [self._sent[setup]], task) for task in tasks), waiting)

    def adapt(self, run: Run) -> Run:
        return _ClusterRun(
            run.seed, run.threads, run.previous, run.trial, shards=run.shards, release=run.release
        )


class _ClusterRun(Run):
    def map(self, function: Callable[..., Result], blocks: Iterable[tuple], *shared: object) -> list[Result]:
        """A task for each block. A node holds `shared` once, and its workers get it read-only."""
        rest = iter(blocks)
        if len(first := list(islice(rest, 2))) < 2:  # a lone block is not worth the trip
            return super().map(function, first, *shared)
        common = ray.put((_by_name(function), shared))
        return list(_results(work_on_block.remote(block, common) for block in chain(first, rest)))


def _connect(address: str) -> None:
    """A program that is connected already, such as a notebook, keeps its connection."""
    if ray.is_initialized():
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if port.isdigit():  # Ray itself would keep trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, OverflowError, RuntimeError, ValueError) as error:
        raise Unavailable(
            f"the Ray cluster at {address} cannot be used ({error}); "
            "start it, or remove `ray` under [training]"
        ) from error


def _results(tasks: Iterable[ObjectRef], waiting: Callable[[], None] = lambda: None) -> Iterator:
    """`tasks` starts each as it is drawn, so only as many as keep the cluster busy are in memory."""
    ahead = 2 * max(int(ray.cluster_resources().get("CPU", 1)), 4)
    running: deque[ObjectRef] = deque()
    try:
        for task in tasks:
            running.append(task)
            if len(running) >= ahead:
                yield _take_first(running, waiting)
        while running:
            yield _take_first(running, waiting)
    finally:
        for task in running:
            ray.cancel(task)


def _own(value: Shared) -> Shared:
    """Arrays arrive as read-only views of Ray's memory. This is a copy like those on one machine."""
    return deepcopy(value)


@ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")
def work_on_task(work: Callable, setup: list[ObjectRef], task: object) -> object:
    with threadpool_limits(1, "blas"):
        return work(_set_up(*setup), _own(task))


@lru_cache(1)
def _set_up(setup: ObjectRef) -> object:
    return _own(ray.get(setup))()


@ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")
def work_on_block(block: tuple, common: tuple[Callable | str, tuple]) -> object:
    function, shared = common
    return (pkgutil.resolve_name(function) if isinstance(function, str) else function)(*_own(block), *shared)


def _by_name(function: Callable) -> Callable | str:
    """A kernel travels as its name where it can. Pickled, it would lose its cache and compile again."""
    source = getattr(function, "py_func", None)
    if source and source.__module__ != "__main__" and "<" not in source.__qualname__:
        return f"{source.__module__}:{source.__qualname__}"
    return function


def _take_first(running: deque[ObjectRef], waiting: Callable[[], None]) -> object:
    while not ray.wait([running[0]], timeout=_PATIENCE)[0]:
        waiting()
    try:
        return _own(ray.get(running.popleft()))
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        if not isinstance(cause, RayError):
            raise cause from error
        summary = str(cause).strip().partition("\n")[0]
        raise Unavailable(
            f"a task on Ray failed ({summary}); check that every node is up, has the memory, "
            "and has the same versions of Shortlist and its plugins"
        ) from error
