"""Which items a request may be given. It is worked out here, once, and no plugin repeats it."""

import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from shortlist_engine.api import Catalogue, Eligible, Query, Rows
from shortlist_engine.data.filters import matching, names_in
from shortlist_engine.data.records import RESERVED
from shortlist_engine.kernels.arrays import NO_ROWS
from shortlist_engine.pipeline.results import Absence

_KEPT_MASKS = 64

_Masks = dict[tuple[str, ...], Eligible]  # by filters, the latest asked for last


class Availability:
    """The items on offer now, by filter. Masks are kept until the next availability date passes."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._hidden, self._from, self._until = (
            catalogue.attributes[name].values if name in catalogue.attributes else np.nan
            for name in ("hidden", "available_from", "available_until")
        )
        self._period: tuple[float, float, _Masks] = np.inf, -np.inf, {}

    def passing(self, *filters: str) -> Eligible:
        """Those that pass every filter, each given as JSON text."""
        now, (start, end, masks) = time.time(), self._period
        if not start <= now < end:
            dates = np.hstack([self._from, self._until])
            self._period = start, end, masks = now, dates.min(where=dates > now, initial=np.inf), {}
        return self._passing(start, filters, masks)

    def after(self, catalogue: Catalogue, changed: frozenset[str] | None) -> Self:
        """For a later catalogue, with the masks that read no `changed` attribute. None stands for all."""
        later, (start, end, masks) = type(self)(catalogue), self._period
        if changed is not None and changed.isdisjoint(RESERVED):
            kept = {key: each for key, each in masks.copy().items() if changed.isdisjoint(_read_by(key))}
            later._period = start, end, kept
        return later

    def _passing(self, now: float, filters: tuple[str, ...], masks: _Masks) -> Eligible:
        if (found := masks.pop(filters, None)) is None:
            if filters:
                wider = self._passing(now, filters[:-1], masks)
                found = Eligible(wider.mask & matching(self._catalogue.attributes, json.loads(filters[-1])))
            else:
                off = (self._hidden == 1) | (self._from > now) | (self._until <= now)
                found = Eligible(~np.broadcast_to(off, len(self._catalogue)))
            for oldest in list(masks)[:-_KEPT_MASKS]:
                masks.pop(oldest, None)
        masks[filters] = found
        return found


@lru_cache(_KEPT_MASKS)
def _read_by(filters: tuple[str, ...]) -> frozenset[str]:
    return frozenset(names_in([json.loads(text) for text in filters]))


class Exclusion(NamedTuple):
    """One reason to keep items out. It names those that it `drops`, or the only ones that it `keeps`."""

    absence: Absence
    reason: str
    drops: Rows = NO_ROWS
    keeps: Rows | None = None


@dataclass(slots=True)
class Constraints:
    """All that keeps items out of one answer."""

    availability: Availability
    query: Query
    allow_repeats: bool = False
    filters: tuple[str, ...] = ()
    allow: Rows | None = None
    exclude: Rows = field(default_factory=lambda: NO_ROWS)
    earlier_pages: Rows = field(default_factory=lambda: NO_ROWS)
    candidates: Rows | None = None  # the caller's own, which the history does not keep out
    by_history: bool = True  # if not, the history keeps nothing out
    others: list[Exclusion] = field(default_factory=list)

    def eligible(self) -> Eligible:
        eligible, exclusions = self.availability.passing(*self.filters), list(self._exclusions())
        for rows in (each.keeps for each in exclusions if each.keeps is not None):
            mask = np.zeros_like(eligible.mask)
            mask[rows] = eligible.mask[rows]
            eligible = Eligible(mask)
        return eligible.without(_joined(exclusions))

    def dropped(self) -> Rows:
        """The items that the history and the request's lists keep out, each once."""
        return np.unique(_joined(self._exclusions()))

    def objection(self, item: int) -> tuple[Absence, str] | None:
        """The first thing that keeps an item out."""
        passing = self.availability.passing
        if not passing().mask[item]:
            return (
                Absence.HIDDEN,
                "hidden, deleted, missing from the catalogue, or outside its availability dates",
            )
        for absence, reason, drops, keeps in self._exclusions():
            if item in drops or (keeps is not None and item not in keeps):
                return absence, reason
        for text in self.filters:
            for term in (json.dumps({name: wanted}) for name, wanted in json.loads(text).items()):
                if not passing(term).mask[item]:
                    return Absence.FILTERED, f"removed by the filter {term[:200]}"
        return None

    def _exclusions(self) -> Iterator[Exclusion]:
        yield from self.others
        history = self.query.history
        if self.by_history and self.candidates is None:
            yield Exclusion(Absence.DISLIKED, "disliked by the user", history.items[history.strengths < 0])
            if not self.allow_repeats:
                yield Exclusion(Absence.SEEN, "already seen by the user", self.query.finished)
        if len(self.exclude):
            yield Exclusion(Absence.EXCLUDED, "excluded by the request", self.exclude)
        if len(self.earlier_pages):
            yield Exclusion(Absence.EXCLUDED, "served on an earlier page", self.earlier_pages)
        if self.allow is not None:
            yield Exclusion(Absence.EXCLUDED, "not on the request's allow list", keeps=self.allow)
        if self.candidates is not None:
            yield Exclusion(Absence.EXCLUDED, "not among the request's candidates", keeps=self.candidates)


def _joined(exclusions: Iterable[Exclusion]) -> Rows:
    """The items that they drop. Some may come twice."""
    lists = [each.drops for each in exclusions if len(each.drops)] or [NO_ROWS]
    return lists[0] if len(lists) == 1 else np.concatenate(lists)
