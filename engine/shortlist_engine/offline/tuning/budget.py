"""Keeps a search to its time, even in the middle of a fit."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

from shortlist_engine.errors import InvalidInput, ShortlistError
from shortlist_engine.offline.training.replay import Case, Replay
from shortlist_engine.offline.training.reporter import Reporter
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan

_Result = TypeVar("_Result")

_UNITS = {"s": 1, "m": 60, "h": 3600}


class OutOfTime(ShortlistError):
    pass


def seconds_in(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smh])", text.strip())
    if not match or not float(match[1]):
        raise InvalidInput(f"the budget {text[:80]!r} is not a length of time; write it as 90s, 10m or 1.5h")
    return float(match[1]) * _UNITS[match[2]]


class Budget(Reporter):
    """As a fitter's reporter, it ends a fit at its first report of progress after the time is up."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._end = monotonic() + seconds - min(seconds / 20, 5)  # It takes a moment to stop.

    @property
    def left(self) -> float:
        return self._end - monotonic()

    def check(self) -> None:
        if self.left <= 0:
            raise OutOfTime(
                "the budget ran out before any search; give a larger one, or tune fewer with --only"
            )

    def progress(self, task: str, done: float) -> None:
        self.check()

    @contextmanager
    def share(self, among: int) -> Iterator[None]:
        """Allow an equal share of what is left. What goes unused returns to the budget."""
        end, self._end = self._end, monotonic() + self.left / among
        try:
            yield
        finally:
            self._end = end


@dataclass(frozen=True)
class TimedReplay(Replay):
    budget: Budget

    def each(self, model: Model, plan: Plan, ask: Callable[[Case], _Result]) -> list[_Result]:
        def in_time(case: Case) -> _Result:
            self.budget.check()
            return ask(case)

        return super().each(model, plan, in_time)
