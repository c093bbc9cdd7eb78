"""The Recommender service: messages to the pipeline's dataclasses, and back."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import repeat
from typing import TYPE_CHECKING

from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct

from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine import limits
from shortlist_engine.data import validation
from shortlist_engine.data.records import Event
from shortlist_engine.errors import InvalidInput
from shortlist_engine.pipeline.request import PageRow, PipelineChoice, Request, both_filters
from shortlist_engine.pipeline.results import Explanation, Provenance, Slate

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine

_VALUE_FIELDS = {str: "string_value", float: "number_value", bool: "bool_value"}


class Recommender:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def generate(self, message: pb.GenerateRequest) -> pb.GenerateResponse:
        response = pb.GenerateResponse()
        _write_slate(response, self._engine.generate(_request(message)))
        return response

    def rank(self, message: pb.RankRequest) -> pb.RankResponse:
        return _rank_response(self._engine.rank(_rank_request(message)))

    def page(self, message: pb.PageRequest) -> pb.PageResponse:
        limits.check("the number of rows", len(message.rows), limits.PAGE_ROWS)
        shared, response = _shared(message), pb.PageResponse()
        shared.placement = message.placement
        _restrict(shared, message.eligibility)
        for each in self._engine.page([_row(shared, row) for row in message.rows]):
            slate = response.slates.add(row=each.row, by=each.by)
            _write_slate(slate, each.slate)
            if each.value is not None:
                setattr(slate.value, _VALUE_FIELDS[type(each.value)], each.value)
        return response

    def explain(self, message: pb.ExplainRequest) -> pb.ExplainResponse:
        explanations, provenance = self._engine.explain(_rank_request(message.request), message.items)
        response = pb.ExplainResponse(explanations=map(_explanation, explanations))
        _write_provenance(response.provenance, provenance)
        return response

    def batch_rank(self, batch: pb.BatchRankRequest) -> pb.BatchRankResponse:
        limits.check("the number of requests in a batch", len(batch.requests), limits.BATCH_REQUESTS)
        asked = sum(max(request.k, len(request.candidates.values), 0) or 10 for request in batch.requests)
        limits.check("the number of items that a batch asks for", asked, limits.BATCH_ITEMS)
        live, response = self._engine.live, pb.BatchRankResponse()
        for number, message in enumerate(batch.requests, 1):
            try:
                response.responses.append(_rank_response(self._engine.rank(_rank_request(message), live)))
            except InvalidInput as error:
                raise InvalidInput(f"request {number}: {error}") from None
        return response

    def predict_ratings(self, message: pb.PredictRatingsRequest) -> pb.PredictRatingsResponse:
        request, response = _query(message.query), pb.PredictRatingsResponse()
        ratings, provenance = self._engine.predict_ratings(request, message.items, message.generator)
        for id, rating in ratings:
            response.ratings.add(id=id, rating=rating)
        _write_provenance(response.provenance, provenance)
        return response

    def find_similar_users(self, message: pb.FindSimilarUsersRequest) -> pb.FindSimilarUsersResponse:
        request, response = _query(message.query), pb.FindSimilarUsersResponse()
        request.k = message.k if message.HasField("k") else None
        users, provenance = self._engine.similar_users(request, message.generator)
        for id, similarity in users:
            response.users.add(id=id, similarity=similarity)
        _write_provenance(response.provenance, provenance)
        return response

    def find_audience(self, message: pb.FindAudienceRequest) -> pb.FindAudienceResponse:
        k = Request(k=message.k if message.HasField("k") else None).count(100)
        users, provenance = self._engine.audience(message.item, k, message.allow_repeats)
        response = pb.FindAudienceResponse()
        for id, score in users:
            response.users.add(id=id, score=score)
        _write_provenance(response.provenance, provenance)
        return response


def _query(message: pb.Query) -> Request:
    request = Request(message.user, session=message.session)
    if message.history:
        request.history = _history(message.history)
    if message.HasField("attributes"):
        request.attributes = _plain("attributes", message.attributes)
    if message.HasField("context"):
        request.context = _plain("context", message.context)
    return request


def _shared(message: pb.RankRequest | pb.GenerateRequest | pb.PageRequest) -> Request:
    """What a page's rows have in common."""
    request = _query(message.query)
    request.return_attributes = message.return_attributes
    if message.HasField("search_in"):
        request.search_in = set(message.search_in.values)
    return request


def _request(message: pb.RankRequest | pb.GenerateRequest) -> Request:
    request = _shared(message)
    _read_options(request, message)
    return request


def _row(shared: Request, message: pb.PageRow) -> PageRow:
    request = replace(shared, history=_history(message.history) or shared.history)
    _read_options(request, message)
    if message.HasField("rows") and (not message.by or message.rows < 1):
        raise InvalidInput("a row's `rows` is how many values of its `by` to show: give `by`, and at least 1")
    return PageRow(request, message.by, (message.rows or 3) if message.by else 1)


def _read_options(request: Request, message: pb.RankRequest | pb.GenerateRequest | pb.PageRow) -> None:
    request.placement = message.placement or request.placement
    if message.HasField("k"):
        request.k = message.k
    if message.HasField("text"):
        request.text = message.text
    if message.HasField("pipeline"):
        request.pipeline, request.seed = _choice(message.pipeline), message.pipeline.seed
    if message.HasField("eligibility"):
        _restrict(request, message.eligibility)


def _restrict(request: Request, given: pb.Eligibility) -> None:
    """Add to what the request already keeps out."""
    request.exclude = [*request.exclude, *given.exclude]
    request.filter = both_filters(request.filter, _json("the filter", given.filter))
    if given.HasField("allow"):
        own = given.allow.values
        request.allow = own if request.allow is None else sorted(set(request.allow).intersection(own))
    if given.HasField("allow_repeats"):
        request.allow_repeats = given.allow_repeats


def _rank_request(message: pb.RankRequest) -> Request:
    request = _request(message)
    request.page_token = message.page_token
    if message.HasField("candidates"):
        request.candidates = message.candidates.values
    return request


def _choice(message: pb.Pipeline) -> PipelineChoice:
    return PipelineChoice(
        message.name,
        tuple(message.generators.values) if message.HasField("generators") else None,
        tuple(message.rankers.values) if message.HasField("rankers") else None,
        tuple(message.rules.values) if message.HasField("rules") else None,
        _json("params", message.params),
    )


def _history(messages: Sequence[pb.Interaction]) -> list[Event]:
    limits.check("the length of history", len(messages), limits.HISTORY)
    return [_event(number, event) for number, event in enumerate(messages, 1)]


def _event(number: int, message: pb.Interaction) -> Event:
    largest, problem = validation.bound("rating")
    if not (abs(message.rating) <= largest and abs(message.value) <= largest):
        raise InvalidInput(f"history entry {number}: its rating or value is not finite, or {problem}")
    limits.check("the length of an event type", len(message.type), limits.ID_LENGTH)
    rating = message.rating if message.HasField("rating") else None
    return Event("", message.item, message.type, rating, message.value if message.HasField("value") else None)


def _plain(what: str, struct: Struct) -> dict[str, object]:
    limits.check(f"the number of names in {what}", len(struct.fields), limits.ATTRIBUTES)
    limits.check(f"the size of {what} in bytes", struct.ByteSize(), limits.STRUCT_BYTES)
    try:
        return MessageToDict(struct)
    except Exception:
        raise InvalidInput(f"a number in {what} is not finite") from None


def _json(what: str, struct: Struct) -> str:
    return _json_of(what, struct.SerializeToString(deterministic=True)) if struct.fields else ""


@lru_cache(64)
def _json_of(what: str, serialized: bytes) -> str:
    return json.dumps(_plain(what, Struct.FromString(serialized)), sort_keys=True)


def _rank_response(slate: Slate) -> pb.RankResponse:
    response = pb.RankResponse(next_page_token=slate.next_page_token)
    _write_slate(response, slate)
    return response


def _write_slate(response: pb.RankResponse | pb.GenerateResponse | pb.PageSlate, slate: Slate) -> None:
    add, chances = response.items.add, slate.probabilities or repeat(None)
    for id, score, sources, chance in zip(slate.ids, slate.scores, slate.sources, chances, strict=False):
        add(id=id, score=score, sources=sources, probability=chance)
    if slate.attributes:
        for item, attributes in zip(response.items, slate.attributes, strict=True):
            item.attributes.update(attributes)  # type: ignore[arg-type]
    if slate.matches is not None:
        response.matches = slate.matches
    _write_provenance(response.provenance, slate.provenance)


def _write_provenance(message: pb.Provenance, provenance: Provenance) -> None:
    message.snapshot_id, message.recommendation_id = provenance.snapshot_id, provenance.recommendation_id
    if provenance.unknown_items or provenance.warnings:
        message.unknown_items.extend(provenance.unknown_items)
        message.warnings.extend(provenance.warnings)
    if provenance.variant:
        message.variant = provenance.variant
    if provenance.fallback:
        message.fallback, message.fallback_reason = True, provenance.fallback_reason


def _explanation(found: Explanation) -> pb.Explanation:
    message = pb.Explanation(
        id=found.id,
        rank=found.rank,
        score=found.score,
        baseline=found.baseline,
        sources=found.sources,
        sentence=found.sentence,
        absence=pb.Absence.Value(f"ABSENCE_{found.absence.name}")
        if found.absence
        else pb.ABSENCE_UNSPECIFIED,
        absent_reason=found.absent_reason,
        probability=found.probability,
    )
    for name, value in found.contributions:
        message.contributions.add(name=name, value=value)
    for id, share in found.causes:
        message.causes.add(id=id, share=share)
    return message
