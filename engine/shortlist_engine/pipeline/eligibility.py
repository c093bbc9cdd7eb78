"""Which items a request may be given. It is worked out here, once, and no plugin repeats it."""

import json
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np

from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine.api import Catalogue, Eligible, History, Rows
from shortlist_engine.data.filters import matching
from shortlist_engine.kernels.arrays import NO_ROWS


class Availability:
    """The items on offer now, by filter. Masks are kept until the next availability date passes."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._hidden, self._from, self._until = (
            catalogue.attributes[name].values if name in catalogue.attributes else np.nan
            for name in ("hidden", "available_from", "available_until")
        )
        self._period = (np.inf, -np.inf)
        # With no cycle, a replaced catalogue is freed at once and not at some later collection.
        self._passing = lru_cache(64)(partial(Availability._select, weakref.proxy(self)))

    def passing(self, *filters: str) -> Eligible:
        """Those that pass every filter, each given as JSON text."""
        now, (start, end) = time.time(), self._period
        if not start <= now < end:
            dates = np.hstack([self._from, self._until])
            self._period = start, end = now, dates.min(where=dates > now, initial=np.inf)
        return self._passing(start, filters)

    def _select(self, now: float, filters: tuple[str, ...]) -> Eligible:
        if not filters:
            off = (self._hidden == 1) | (self._from > now) | (self._until <= now)
            return Eligible(~np.broadcast_to(off, len(self._catalogue)))
        wider = self._passing(now, filters[:-1])
        return Eligible(wider.mask & matching(self._catalogue.attributes, json.loads(filters[-1])))


@dataclass(slots=True)
class Limits:
    """All that keeps items out of one answer."""

    history: History
    allow_repeats: bool = False
    filters: tuple[str, ...] = ()
    allow: Rows | None = None
    exclude: Rows = field(default_factory=lambda: NO_ROWS)
    earlier_pages: Rows = field(default_factory=lambda: NO_ROWS)
    candidates: Rows | None = None  # the caller's own, which the history does not keep out

    def eligible(self, availability: Availability) -> Eligible:
        eligible = availability.passing(*self.filters)
        for rows in (self.allow, self.candidates):
            if rows is not None:
                mask = np.zeros_like(eligible.mask)
                mask[rows] = eligible.mask[rows]
                eligible = Eligible(mask)
        barred = self.barred()
        if len(self.exclude) or len(self.earlier_pages):
            barred = np.unique(np.concatenate([barred, self.exclude, self.earlier_pages]))
        return eligible.without(barred)

    def objection(self, availability: Availability, item: int) -> tuple[pb.Absence.ValueType, str] | None:
        """The first thing that keeps an item out."""
        return next(self._objections(availability, item), None)

    def barred(self) -> Rows:
        """What the history keeps out."""
        if self.candidates is not None:
            return NO_ROWS
        return self.history.items[
            self.history.strengths < 0 if self.allow_repeats else self.history.takes > 0
        ]

    def _objections(
        self, availability: Availability, item: int
    ) -> Iterator[tuple[pb.Absence.ValueType, str]]:
        if not availability.passing().mask[item]:
            yield pb.ABSENCE_HIDDEN, "hidden, deleted, or outside its availability dates"
        if item in self.barred():
            if item in self.history.items[self.history.strengths < 0]:
                yield pb.ABSENCE_DISLIKED, "disliked by the user"
            yield pb.ABSENCE_SEEN, "already seen by the user"
        for text in self.filters:
            if not availability.passing(text).mask[item]:
                terms = (json.dumps({name: wanted}) for name, wanted in json.loads(text).items())
                failed = next(term for term in terms if not availability.passing(term).mask[item])
                yield pb.ABSENCE_FILTERED, f"removed by the filter {failed[:200]}"
        if item in self.exclude:
            yield pb.ABSENCE_EXCLUDED, "excluded by the request"
        if item in self.earlier_pages:
            yield pb.ABSENCE_EXCLUDED, "served on an earlier page"
        if self.allow is not None and item not in self.allow:
            yield pb.ABSENCE_EXCLUDED, "not on the request's allow list"
        if self.candidates is not None and item not in self.candidates:
            yield pb.ABSENCE_EXCLUDED, "not among the request's candidates"
