"""From a request's ids to the rows and arrays that the pipeline takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from shortlist_engine import limits
from shortlist_engine.api import Query, Rows
from shortlist_engine.data.records import shown
from shortlist_engine.errors import unknown
from shortlist_engine.index.text import Matches
from shortlist_engine.kernels.arrays import NO_ROWS
from shortlist_engine.pipeline import paging, search
from shortlist_engine.pipeline.eligibility import Constraints, Exclusion
from shortlist_engine.pipeline.history import NOTHING_NEW, UserState, query_for
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.outcome import Outcome
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.request import Request
from shortlist_engine.pipeline.results import Absence, Provenance, Slate
from shortlist_engine.pipeline.score_cache import ScoreCache


@dataclass(slots=True)
class RequestContext:
    """The model and the user as one request finds them, and what its caller should hear of."""

    model: Model
    user: UserState = NOTHING_NEW
    warnings: list[str] = field(default_factory=list)
    unknown_items: list[str] = field(default_factory=list)
    _searches: dict[str, Matches] = field(default_factory=dict)

    def rows(self, what: str, ids: Sequence[str], most: int = limits.ID_LIST) -> Rows:
        """The rows of those ids that the catalogue holds, in the order given."""
        if not ids:
            return NO_ROWS
        limits.check(f"the length of {what}", len(ids), most)
        ids = list(ids)
        limits.check(f"the length of an id in {what}", max(map(len, ids)), limits.ID_LENGTH)
        rows = self.model.catalogue.ids.rows(ids)
        self.unknown_items += [ids[at] for at in np.flatnonzero(rows < 0).tolist()]
        return rows[rows >= 0]

    def query(self, request: Request) -> Query:
        """The user's stored events, then the request's own."""
        self.rows("history", [event.item for event in request.history], limits.HISTORY)
        return self._query(request, request.user, self.user)

    def steering(self, request: Request, plan: Plan, query: Query) -> Query:
        """The query that the generators get. A pipeline may leave the stored events out of it."""
        return query if plan.user_history or not request.history else self._query(request, "", NOTHING_NEW)

    def matches(self, request: Request) -> Matches | None:
        """The items that match the request's text, if it has one."""
        if request.text is None:
            return None
        if request.text not in self._searches:
            self._searches[request.text] = search.find(self.model, request.text, request.search_in)
        return self._searches[request.text]

    def score_cache(self, plan: Plan, query: Query) -> ScoreCache:
        return ScoreCache(plan.generators, self.model.known_items, query, plan.trained)

    def constraints(self, request: Request, plan: Plan, query: Query) -> Constraints:
        found = Constraints(
            self.model.availability,
            query,
            plan.allow_repeats if request.allow_repeats is None else request.allow_repeats,
            (*plan.filters, request.filter) if request.filter else plan.filters,
            exclude=self.rows("exclude", request.exclude),
        )
        if request.allow is not None:
            found.allow = self.rows("allow", request.allow)
        if request.candidates is not None:
            found.candidates = self.rows("candidates", request.candidates)
        if (matches := self.matches(request)) is not None:
            # Who searches for a thing wants to find it, though they have bought it before.
            found.by_history = request.allow_repeats is False
            found.others.append(Exclusion(Absence.FILTERED, "does not match the text", keeps=matches.items))
        if request.history:
            on_page = self._known([event.item for event in request.history])
            if not plan.user_history:
                found.exclude = np.concatenate([found.exclude, on_page])
            may_repeat = not found.by_history or (plan.user_history and found.allow_repeats)
            if request.candidates is None and not may_repeat:
                found.others += self._other_variants(on_page, "the request's history")
        if served := paging.served_before(request.page_token):
            found.earlier_pages = self._known(served)
            if request.candidates is None:
                found.others += self._other_variants(found.earlier_pages, "an earlier page")
        return found

    def slate(self, request: Request, outcome: Outcome) -> Slate:
        (items, scores), served = outcome.top(), outcome.order[: outcome.k]
        chances = outcome.probabilities(served)
        return Slate(
            self.model.catalogue.ids.take(items),
            scores.tolist(),
            outcome.pool.sources_of(served),
            None if chances is None else chances.tolist(),
            self._attributes(request.return_attributes, items) if request.return_attributes else None,
            self.provenance(request, outcome),
            matches=outcome.matches,
        )

    def provenance(self, request: Request, outcome: Outcome | None = None) -> Provenance:
        found = Provenance(self.model.snapshot_id, "", [*dict.fromkeys(self.unknown_items)], [*self.warnings])
        if outcome:
            found.warnings += outcome.cache.warnings
            if outcome.matches == 0:
                found.warnings.append("no eligible item matches the text")
            if outcome.by_fallback:
                found.fallback, found.fallback_reason = True, _why_fallback(request, outcome.query)
        return found

    def _known(self, ids: Sequence[str]) -> Rows:
        rows = self.model.catalogue.ids.rows(ids)
        return rows[rows >= 0]

    def _other_variants(self, items: Rows, where: str) -> list[Exclusion]:
        if not (variants := self.model.indexes.variants(self.model.catalogue)):
            return []
        others = np.setdiff1d(variants.siblings(items), items).astype(np.int32)
        return [Exclusion(Absence.VARIANT, f"a variant of an item in {where}", others)]

    def _query(self, request: Request, user_id: str, user: UserState) -> Query:
        query = query_for(self.model, user_id, user, request.history)
        if request.attributes is not None:
            query.attributes = {**query.attributes, **request.attributes}
        if request.context is not None:
            query.context = request.context
        query.seed ^= request.seed
        return query

    def _attributes(self, names: Sequence[str], items: Rows) -> list[dict[str, object]]:
        limits.check("the number of attributes to return", len(names), limits.ATTRIBUTES)
        attributes = self.model.catalogue.attributes
        for name in names:
            if name != "*" and name not in attributes:
                raise unknown("attribute to return:", name, attributes)
        columns = [(name, attributes[name]) for name in (attributes if "*" in names else names)]
        return [
            {name: shown(each.kind, value) for name, each in columns if (value := each.get(item)) is not None}
            for item in items.tolist()
        ]


def _why_fallback(request: Request, query: Query) -> str:
    if len(query.items):
        return "no generator found an eligible item related to this history"
    if len(query.history.items):
        return "the history holds nothing that the user liked"
    if request.history:
        return "no item in the history is known"
    if request.user:
        return "unknown user: there are no events for this id"
    return "the request gives no user and no history"
