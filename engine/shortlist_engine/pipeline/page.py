"""Several slates for one user, with no item twice. They share the history and the generators' work."""

import json
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from shortlist_engine import limits
from shortlist_engine.api import Query, Rows
from shortlist_engine.errors import InvalidInput
from shortlist_engine.kernels.arrays import NO_ROWS
from shortlist_engine.pipeline import page_values
from shortlist_engine.pipeline.context import RequestContext
from shortlist_engine.pipeline.eligibility import Constraints, Exclusion
from shortlist_engine.pipeline.history import UserState
from shortlist_engine.pipeline.outcome import Outcome
from shortlist_engine.pipeline.plan import DEPTH, Plan
from shortlist_engine.pipeline.request import PageRow, Request, both_filters
from shortlist_engine.pipeline.results import Absence, PageSlate
from shortlist_engine.pipeline.run import answer, narrowed
from shortlist_engine.pipeline.score_cache import ScoreCache


def check(rows: Sequence[PageRow]) -> None:
    if not rows:
        raise InvalidInput("a page needs at least one row")
    limits.check("the number of slates on the page", sum(row.slates for row in rows), limits.PAGE_ROWS)
    asked = sum(row.slates * row.request.count(10) for row in rows)
    limits.check("the number of items on the page", asked, limits.K)


@dataclass(slots=True)
class Page(RequestContext):
    """The context of all of a page's rows. It keeps what one row has worked out for the next."""

    _shown: Rows = field(default_factory=lambda: NO_ROWS)
    _queries: dict[Hashable, Query] = field(default_factory=dict)
    _caches: dict[Hashable, ScoreCache] = field(default_factory=dict)
    _outcomes: dict[Hashable, Outcome] = field(default_factory=dict)

    def fill(self, number: int, row: PageRow, plan: Plan) -> Iterator[tuple[PageSlate, Outcome]]:
        """The slates of the next row."""
        request, self.unknown_items = row.request, []
        key = id(plan), tuple(request.history), request.seed, request.text, _eligibility(request)
        earlier = self._outcomes.get(key)
        if row.by:
            whole = earlier or answer(self, plan, replace(request, k=max(request.count(10), DEPTH)))[0]
            self._outcomes[key] = whole
            yield from islice(self._by_value(number, row, plan, whole), row.slates)
        else:
            outcome = self._answer(plan, request, earlier) if earlier else answer(self, plan, request)[0]
            self._outcomes.setdefault(key, outcome)
            yield self._show(number, row, None, outcome)

    def constraints(self, request: Request, plan: Plan, query: Query) -> Constraints:
        found = RequestContext.constraints(self, request, plan, query)
        if len(self._shown):
            found.others.append(Exclusion(Absence.EXCLUDED, "in an earlier row", self._shown))
            found.others += self._other_variants(self._shown, "an earlier row")
        return found

    def score_cache(self, plan: Plan, query: Query) -> ScoreCache:
        key = id(query), *plan.generators.values()
        if key not in self._caches:
            self._caches[key] = RequestContext.score_cache(self, plan, query)
        return _with_own_timings(self._caches[key])

    def _query(self, request: Request, user_id: str, user: UserState) -> Query:
        key = user_id, user is self.user, tuple(request.history), request.seed
        if key not in self._queries:
            self._queries[key] = RequestContext._query(self, request, user_id, user)
        return self._queries[key]

    def _by_value(
        self, number: int, row: PageRow, plan: Plan, whole: Outcome
    ) -> Iterator[tuple[PageSlate, Outcome]]:
        eligible = self.constraints(row.request, plan, self.query(row.request)).eligible()
        # A few to spare, since earlier rows or the rules may leave a value with no item.
        for value in islice(page_values.best(row.by, whole, eligible), 2 * row.slates + 5):
            own = both_filters(row.request.filter, json.dumps({row.by: value}))
            if len((outcome := self._answer(plan, replace(row.request, filter=own), whole)).order):
                yield self._show(number, row, value, outcome)

    def _answer(self, plan: Plan, request: Request, earlier: Outcome) -> Outcome:
        """From the candidates that an earlier run has ranked, if enough of them are still eligible."""
        eligible = self.constraints(request, plan, self.query(request)).eligible()
        if request.text is None:
            earlier = replace(earlier, cache=_with_own_timings(earlier.cache))
            outcome = narrowed(earlier, eligible, request.count(10))
            if len(outcome.order) >= min(outcome.k, eligible.count):
                return outcome
        return answer(self, plan, request)[0]

    def _show(
        self, number: int, row: PageRow, value: page_values.Value | None, outcome: Outcome
    ) -> tuple[PageSlate, Outcome]:
        self._shown = np.concatenate([self._shown, outcome.top()[0]])
        return PageSlate(self.slate(row.request, outcome), number, row.by, value), outcome


def _eligibility(request: Request) -> Hashable:
    allow = None if request.allow is None else tuple(request.allow)
    return request.filter, allow, tuple(request.exclude), request.allow_repeats


def _with_own_timings(cache: ScoreCache) -> ScoreCache:
    """The same scores, for a slate that must not report the time of another's steps."""
    shared = copy(cache)
    shared.timings = []
    return shared
