"""What is asked of Ray: to run functions, again if their worker dies, and give the results in order."""

import logging
import pkgutil
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from shortlist_engine.config import TrainingConfig
from shortlist_engine.errors import Unavailable

RETRIES = 3  # of a task whose worker died; one that raised is not run again

_PATIENCE = 0.5  # seconds between calls of `waiting`


def connect(config: TrainingConfig) -> None:
    """A program that is connected already, such as a notebook, keeps its connection."""
    if not (address := config.ray) or ray.is_initialized():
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


def results(tasks: Iterable[Any], waiting: Callable[[], None] = lambda: None) -> Iterator[Any]:
    """`tasks` starts each as it is drawn, so only as many as keep the cluster busy are in memory."""
    ahead = 2 * max(int(ray.cluster_resources().get("CPU", 1)), 4)
    running: deque[Any] = deque()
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


def spread(function: Callable[..., Any], blocks: Iterable[tuple[Any, ...]], *shared: Any) -> list[Any]:
    """`Run.map`, a task for each block. A node holds `shared` once, and its workers get it read-only."""
    common = ray.put((_by_name(function), shared))
    return list(results(work_on_block.remote(block, common) for block in blocks))


def own(value: Any) -> Any:
    """Arrays arrive as read-only views of Ray's memory. This is a copy like those on one machine."""
    return deepcopy(value)


@ray.remote(max_retries=RETRIES, scheduling_strategy="SPREAD")
def work_on_block(block: tuple[Any, ...], common: tuple[Any, tuple[Any, ...]]) -> Any:
    function, shared = common
    return (pkgutil.resolve_name(function) if isinstance(function, str) else function)(*own(block), *shared)


def _by_name(function: Any) -> Any:
    """A kernel travels as its name where it can. Pickled, it would lose its cache and compile again."""
    source = getattr(function, "py_func", None)
    if source and source.__module__ != "__main__" and "<" not in source.__qualname__:
        return f"{source.__module__}:{source.__qualname__}"
    return function


def _take_first(running: deque[Any], waiting: Callable[[], None]) -> Any:
    while not ray.wait([running[0]], timeout=_PATIENCE)[0]:
        waiting()
    try:
        return own(ray.get(running.popleft()))
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        if not isinstance(cause, RayError):
            raise cause from error
        summary = str(cause).strip().partition("\n")[0]
        raise Unavailable(
            f"a task on Ray failed ({summary}); check that every node is up, has the memory, "
            "and has the same versions of Shortlist and its plugins"
        ) from error
