"""Merchandising: pin, boost or bury items."""

import json
import time
from datetime import UTC, datetime
from typing import Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from shortlist_engine.api import (
    NO_ROWS,
    Candidates,
    Catalogue,
    DenseScores,
    Eligible,
    Mask,
    Query,
    Rows,
    Rule,
    Ruling,
    Settings,
    SparseScores,
)
from shortlist_plugins.shared.per_catalogue import per_catalogue
from shortlist_plugins.shared.reordering import boosted, placed, unchanged

_SPARES = 50  # proposed for a filter, since some will not be eligible
_MOST_BOOSTED = 1000  # items that boosts add to the candidates


class Selection(Settings):
    items: list[str] = Field(default_factory=list, max_length=10_000)
    """Item ids. Those that the catalogue does not hold are passed over."""
    filter: dict[str, object] | None = None
    """In place of ids, a filter as in a request."""
    start: datetime | None = None
    """When it begins, in UTC unless it names a zone."""
    end: datetime | None = None
    """When it is over."""

    @field_validator("start", "end")
    @classmethod
    def _in_a_zone(cls, moment: datetime | None) -> datetime | None:
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if ("items" in self.model_fields_set) == (self.filter is not None):
            raise ValueError("give either items or a filter")
        if self.start and self.end and self.end <= self.start:
            raise ValueError("end must be after start")
        return self

    def running(self, now: float) -> bool:
        return not (
            (self.start and now < self.start.timestamp()) or (self.end and now >= self.end.timestamp())
        )

    def rows(self, catalogue: Catalogue) -> Rows:
        """Of `items`, in their order."""
        rows = catalogue.ids.rows(self.items)
        return rows[rows >= 0]

    def proposals(self, catalogue: Catalogue, count: int) -> Rows:
        """All of `items`, or the `count` most liked of those that pass the filter."""
        if self.filter is None:
            return self.rows(catalogue)
        return _most_liked(catalogue, json.dumps(self.filter, default=str), count)

    def matches(self, candidates: Candidates) -> Mask:
        if self.filter is not None:
            return candidates.catalogue.select(self.filter)[candidates.items]
        rows = self.rows(candidates.catalogue)
        return SparseScores.of(rows, np.ones(len(rows))).at(candidates.items) > 0


class Pin(Selection):
    position: int = Field(1, ge=1, le=10_000)
    """The place of the first, counting from 1. The others follow it."""
    count: int | None = Field(None, ge=1, le=1000)
    """At most how many to pin. By default all of the ids, or the best one that passes the filter."""

    def positions(self, candidates: Candidates) -> list[int]:
        """Of the candidates that it could pin, the most wanted first."""
        [found] = self.matches(candidates).nonzero()
        if self.filter is not None:
            return found.tolist()
        position_of = dict(zip(candidates.items[found].tolist(), found.tolist(), strict=True))
        rows = dict.fromkeys(self.rows(candidates.catalogue).tolist())
        return [position_of[row] for row in rows if row in position_of]

    @property
    def most(self) -> int:
        return self.count or len(self.items) or 1


class Boost(Selection):
    weight: float = Field(1.0, ge=-1000, le=1000)
    """What the items gain, in standard deviations of the scores. Below 0 it demotes."""


class EditorialParams(Settings):
    pin: list[Pin] = Field(default_factory=list, max_length=100)
    """Items to put at a place, such as [{"items": ["a"], "position": 1}]. They must be eligible."""
    boost: list[Boost] = Field(default_factory=list, max_length=100)
    """Items to lift, such as [{"filter": {"brand": "x"}, "weight": 1}]."""
    bury: list[Selection] = Field(default_factory=list, max_length=100)
    """Candidates to put last. Each pin, boost and burial may have a `start` and an `end`."""


class Editorial(Rule[EditorialParams, EditorialParams]):
    """Pins, boosts or buries items, by id or by filter, between two dates. A pin outranks a burial."""

    name = "editorial"
    leads = True  # or a cap or a rest could drop an item before it is pinned

    def propose(self, query: Query, catalogue: Catalogue, params: EditorialParams) -> Rows:
        now = time.time()
        pinned = [pin.proposals(catalogue, pin.most + _SPARES) for pin in params.pin if pin.running(now)]
        boosts = [boost for boost in params.boost if boost.weight > 0 and boost.running(now)]
        lifted = [boost.proposals(catalogue, _SPARES) for boost in sorted(boosts, key=lambda b: -b.weight)]
        return np.concatenate([*pinned, np.concatenate([NO_ROWS, *lifted])[:_MOST_BOOSTED]])

    def apply(self, query: Query, candidates: Candidates, params: EditorialParams) -> Ruling:
        now, ruling = time.time(), unchanged(candidates)
        if gains := [
            boost.weight * boost.matches(candidates) for boost in params.boost if boost.running(now)
        ]:
            ruling = boosted(candidates, np.sum(gains, axis=0))
        order, fixed = ruling.order, np.zeros(len(ruling.order), bool)
        for burial in params.bury:
            if burial.running(now):
                fixed |= burial.matches(candidates)
        order = order[fixed[order].argsort(kind="stable")]

        places: dict[int, int] = {}
        for pin in params.pin:
            if pin.running(now):
                wanted = [position for position in pin.positions(candidates) if position not in places]
                if pin.filter is not None:
                    wanted.sort(key=order.argsort().__getitem__)
                places |= {
                    position: place for place, position in enumerate(wanted[: pin.most], pin.position - 1)
                }
        if places:
            order, fixed[list(places)] = placed(order, places), True
        return Ruling(order, ruling.boosts, fixed.nonzero()[0] if fixed.any() else None)


@per_catalogue
def _most_liked(catalogue: Catalogue, condition: str, count: int) -> Rows:
    passing = catalogue.select(json.loads(condition)) & catalogue.select({"hidden": False})
    return DenseScores(catalogue.popularity).top(count, Eligible(passing))[0]
