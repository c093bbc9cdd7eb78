"""A component, under its name and with the parameters of one plan; and the checks on what it returns."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from shortlist_engine.api import Component, Floats, Mask, Rows, Settings, kernel
from shortlist_engine.config import parse
from shortlist_engine.errors import InvalidInput
from shortlist_engine.kernels.arrays import empty_slots, find_slot

log = logging.getLogger(__name__)

_Component = TypeVar("_Component", bound=Component)


class Breach(Exception):
    """A plugin returned something that its contract forbids."""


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

    def given(self, params: Mapping[str, Any]) -> Self:
        if not params:
            return self
        return replace(
            self,
            params=parse(
                self.component.Params, {**dict(self.params), **params}, f"parameters of {self.name}"
            ),
        )

    def failure(self, error: Exception) -> str:
        """What to tell the caller. An exception's own text may hold anything, so only the log gets it."""
        if isinstance(error, InvalidInput):
            raise InvalidInput(f"{self.name}: {error}") from None
        log.error("%s failed", self.name, exc_info=error)
        return f"{self.name} failed: {error if isinstance(error, Breach) else type(error).__name__}"


def checked_scores(scores: Any, count: int) -> Floats:
    scores = np.ascontiguousarray(scores, np.float32)
    if scores.shape != (count,):
        raise Breach(f"it gave scores of shape {scores.shape} for {count} items")
    if not _finite(scores):
        raise Breach("it gave a score that is not finite")
    return scores


def checked_rows(rows: Any, allowed: Mask, most: int) -> Rows:
    rows = np.ascontiguousarray(rows, np.int32)
    if rows.ndim != 1 or len(rows) > most or not _distinct_and_allowed(rows, allowed):
        raise Breach("it gave too many items, one twice, or one that is not eligible")
    return rows


@kernel
def _finite(values: Floats) -> bool:
    finite = True
    for i in range(len(values)):
        finite &= abs(values[i]) < np.inf
    return finite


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
