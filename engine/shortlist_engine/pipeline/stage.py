"""A component, under its name and with the parameters of one plan; and the checks on what it returns."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from shortlist_engine.api import Component, Floats, Generator, Mask, Ranker, Rows, Settings, kernel
from shortlist_engine.config import parse
from shortlist_engine.errors import InvalidInput, PluginFailed
from shortlist_engine.kernels.arrays import empty_slots, find_slot

log = logging.getLogger(__name__)

_Component = TypeVar("_Component", bound=Component)


class ContractError(Exception):
    """A plugin returned something that its contract forbids."""


class Timing(NamedTuple):
    step: str  # "generate", "rank" or "rule"
    name: str
    seconds: float


@dataclass(frozen=True, eq=False)
class Stage(Generic[_Component]):
    name: str
    component: _Component
    params: Settings

    @classmethod
    def of(cls, name: str, component: _Component) -> Self:
        """With the parameters that the component's settings imply."""
        settings = component.config
        inherited = {
            key: getattr(settings, key) for key in component.Params.model_fields if hasattr(settings, key)
        }
        return cls(name, component, parse(component.Params, inherited, name))

    @cached_property
    def follows(self) -> bool:
        """Whether it is a generator that follows everyone's events between trainings."""
        return getattr(type(self.component), "follow", Generator.follow) is not Generator.follow

    @cached_property
    def slow(self) -> bool:
        """Whether it is a generator that learns of an item only from the events of a training."""
        own = self.component
        return isinstance(own, Generator) and not (self.follows or own.cold_start or own.repeats)

    def given(self, params: Mapping[str, object]) -> Self:
        if not params:
            return self
        return replace(
            self,
            params=parse(
                self.component.Params, {**dict(self.params), **params}, f"parameters of {self.name}"
            ),
        )

    def failure(self, error: Exception) -> str:
        """What to tell the caller. Any exception's text but InvalidInput's may hold anything."""
        if isinstance(error, InvalidInput):
            raise InvalidInput(f"{self.name}: {error}") from None
        return self.logged(error)

    def logged(self, error: Exception) -> str:
        """Log a failure, and describe it without its text."""
        log.error("%s failed", self.name, exc_info=error)
        component = self.component
        role = (
            "generator"
            if isinstance(component, Generator)
            else "ranker"
            if isinstance(component, Ranker)
            else "rule"
        )
        cause = error if isinstance(error, ContractError) else type(error).__name__
        return f"{role} {self.name} failed: {cause}"

    @contextmanager
    def required(self) -> Iterator[None]:
        """Around a call that the answer cannot do without."""
        try:
            yield
        except Exception as error:
            raise PluginFailed(self.failure(error)) from None


def checked_scores(scores: ArrayLike, count: int) -> Floats:
    scores = np.ascontiguousarray(scores, np.float32)
    if scores.shape != (count,):
        raise ContractError(f"it gave scores of shape {scores.shape} for {count} items")
    if not finite(scores):
        raise ContractError("it gave a score that is not finite")
    return scores


def checked_rows(rows: ArrayLike, allowed: Mask, most: int) -> Rows:
    rows = np.ascontiguousarray(rows, np.int32)
    if rows.ndim != 1 or len(rows) > most or not _distinct_and_allowed(rows, allowed):
        raise ContractError("it gave too many items, one twice, or one that is not eligible")
    return rows


def checked_top(items: ArrayLike, scores: ArrayLike, allowed: Mask, most: int) -> tuple[Rows, Floats]:
    """Both checks in one call. If it fails, they say why."""
    rows, values = np.ascontiguousarray(items, np.int32), np.ascontiguousarray(scores, np.float32)
    if rows.shape == values.shape and rows.ndim == 1 and len(rows) <= most and _sound(rows, values, allowed):
        return rows, values
    return checked_rows(rows, allowed, most), checked_scores(values, len(rows))


@kernel
def finite(scores: Floats) -> bool:
    values, all_finite = scores.ravel(), True
    for i in range(len(values)):
        all_finite &= abs(values[i]) < np.inf
    return all_finite


@kernel
def _sound(rows: Rows, scores: Floats, allowed: Mask) -> bool:
    return _distinct_and_allowed(rows, allowed) and finite(scores)


@kernel
def _distinct_and_allowed(rows: Rows, allowed: Mask) -> bool:
    slots = empty_slots(2 * len(rows))
    for row in rows:
        if row < 0 or row >= len(allowed) or not allowed[row]:
            return False
        at = find_slot(slots, row)
        if slots[at] == row:
            return False
        slots[at] = row
    return True
