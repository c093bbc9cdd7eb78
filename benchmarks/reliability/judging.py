"""What any answer must satisfy, worked out from the store in plain Python and not by the engine's code."""

import math
import operator
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from google.protobuf.json_format import MessageToDict

from benchmarks.reliability.inventing import FILLED, KINDS, REPEATING
from shortlist_engine.store import Store


class AnswerChecker:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._on_offer: dict[str, dict[str, Any]] = {}
        self._pages: dict[str, set[str]] = {"": set()}

    def note_items(self, ids: Sequence[str]) -> None:
        """Read these items again, after a write that named them."""
        stored, now = self._store.get("item", ids), time.time()
        for id in ids:
            self._on_offer.pop(id, None)
        for id, item in stored.items():
            start, end = item.get("available_from", -math.inf), item.get("available_until", math.inf)
            if not item.get("hidden") and start <= now < end:
                self._on_offer[id] = item

    def check(self, rpc: str, request: Any, response: Any) -> None:
        if rpc == "BatchRank":
            for pair in zip(request.requests, response.responses, strict=True):
                self.check("Rank", *pair)
            return
        if rpc == "Page":
            ids = [item.id for slate in response.slates for item in slate.items]
            assert len(set(ids)) == len(ids), "an item comes twice on a page"
            for slate in response.slates:
                allowed = self._allowed(request.eligibility) & self._allowed(
                    request.rows[slate.row].eligibility
                )
                assert allowed.issuperset(item.id for item in slate.items), "an item is not eligible"
            return
        assert not any("failed" in each for each in response.provenance.warnings), (
            response.provenance.warnings
        )
        if rpc in ("Rank", "Generate"):
            self._slate(request, response, rpc == "Rank")
        elif rpc == "Explain":
            for why in response.explanations:
                parts = [why.baseline, *(each.value for each in why.contributions)]
                assert all(map(math.isfinite, [why.score, *parts])), why
                assert abs(sum(parts) - why.score) <= 1e-4 * max(1, sum(map(abs, parts))), why
                assert all(0 <= cause.share <= 1 + 1e-6 for cause in why.causes), why
        elif rpc == "PredictRatings":
            assert all(math.isfinite(each.rating) for each in response.ratings), "a rating is not finite"
        elif rpc == "FindAudience":
            ids = [each.id for each in response.users]
            assert len(set(ids)) == len(ids), "a user comes twice"
            assert all(math.isfinite(each.score) for each in response.users), "a score is not finite"
        else:
            ids = [each.id for each in response.users]
            assert len({*ids, request.query.user}) == len(ids) + 1, (
                "a user comes twice, or is like themselves"
            )
            assert all(math.isfinite(each.similarity) for each in response.users), (
                "a similarity is not finite"
            )

    def _slate(self, request: Any, response: Any, ranked: bool) -> None:
        ids = [item.id for item in response.items]
        assert len(set(ids)) == len(ids), "an item comes twice"
        assert all(math.isfinite(item.score) and 0 <= item.probability <= 1 for item in response.items)
        own = ranked and request.HasField("candidates")
        allowed, earlier = self._allowed(request.eligibility), set()
        if own:
            allowed.intersection_update(request.candidates.values)
        if ranked:
            # Base64 lets a token be cut short or padded and still be read.
            if (earlier := self._pages.get(request.page_token)) is None:
                return
            if response.next_page_token:
                self._pages[response.next_page_token] = earlier | set(ids)
        allowed -= earlier
        stored = self._store.fresh(request.query.user, 0).events
        events = [*stored, *request.query.history]
        repeating = request.pipeline.name in REPEATING or request.HasField("text")
        if not (own or repeating or request.eligibility.allow_repeats):
            # An item that was only viewed may come back, and so may one that was returned.
            bought = {event.item for event in stored if event.type == "purchase" and event.value is None}
            allowed -= bought - {
                event.item for event in events if event.type == "return" or (event.value or 0) < 0
            }
            allowed -= {event.item for event in request.query.history if event.type != "impression"}
        assert allowed.issuperset(ids), f"not eligible: {set(ids) - allowed}"

        k = request.k or (len(allowed) if own else 10 if ranked else 100)
        assert len(ids) <= k, "more than k items"
        # A dislike, or being the item on the page, can keep out any item of the history. An item that only
        # events name is not in the catalogue.
        certain = {id for id in allowed if self._on_offer[id]} - {event.item for event in events}
        filled = request.pipeline.name in FILLED and not request.HasField("text")
        if filled and not (ranked and _capped(request)):
            assert len(ids) >= min(k, len(certain)), f"only {len(ids)} items"

    def _allowed(self, eligibility: Any) -> set[str]:
        allowed = set(self._on_offer).difference(eligibility.exclude)
        if eligibility.HasField("allow"):
            allowed.intersection_update(eligibility.allow.values)
        if condition := MessageToDict(eligibility.filter):
            return {id for id in allowed if _passes(self._on_offer[id], condition)}
        return allowed


def _capped(request: Any) -> bool:
    """Whether a rule was asked to drop items."""
    return bool(MessageToDict(request.pipeline.params).get("diversity", {}).get("at_most"))


def _passes(item: dict[str, Any], condition: dict[str, Any]) -> bool:
    for name, wanted in condition.items():
        if name == "not":
            holds = not _passes(item, wanted)
        elif name in ("and", "or"):
            holds = (all if name == "and" else any)(_passes(item, part) for part in wanted)
        else:
            tests = wanted.items() if isinstance(wanted, dict) else [("any", wanted)]
            holds = all(_holds(KINDS.get(name), item.get(name), *test) for test in tests)
        if not holds:
            return False
    return True


def _holds(kind: str | None, value: Any, test: str, operand: Any) -> bool:
    if test == "exists":
        return (value not in (None, [])) == operand
    wanted = operand if isinstance(operand, list) else [operand]
    if kind == "date":
        moments = map(datetime.fromisoformat, wanted)
        wanted = [each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in moments]
    if test in ("lt", "le", "gt", "ge"):
        return value is not None and getattr(operator, test)(value, wanted[0])
    held = value if isinstance(value, list) else [bool(value) if kind == "boolean" else value]
    found = [each in held for each in wanted]
    return all(found) if test == "all" else any(found) != (test == "ne")
