"""The Recommender's answers, message in and message out, for one state of the model."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine import limits
from shortlist_engine.api import Generator, Query, RatingPredictor, UserMatcher
from shortlist_engine.data.records import shown
from shortlist_engine.errors import NotReady, PluginFailed, unknown
from shortlist_engine.pipeline import paging
from shortlist_engine.pipeline.eligibility import Limits
from shortlist_engine.pipeline.explain import explain
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.request import Reading, checked_k
from shortlist_engine.pipeline.run import Outcome, run
from shortlist_engine.pipeline.stage import Stage, checked_scores


def generate(
    reading: Reading, plan: Plan, request: pb.GenerateRequest
) -> tuple[pb.GenerateResponse, Outcome]:
    k = checked_k(request, 100)
    query, bounds = reading.query_and_limits(request, plan)
    plan = replace(plan, rankers=(), rules=())
    outcome = run(reading.model, plan, query, bounds.eligible(reading.model.availability), k)
    response = pb.GenerateResponse()
    _add_items(response, reading, request, outcome, k)
    _report(response.provenance, reading, request.query, plan, outcome)
    return response, outcome


def rank(reading: Reading, plan: Plan, request: pb.RankRequest) -> tuple[pb.RankResponse, Outcome]:
    served = paging.served_before(request.page_token)
    k, _, go = _prepare(reading, plan, request, served)
    outcome = go()
    response = pb.RankResponse()
    ids = _add_items(response, reading, request, outcome, k)
    if len(ids) == k > 0:
        response.next_page_token = paging.next_token(served + ids)
    _report(response.provenance, reading, request.query, plan, outcome)
    return response, outcome


def explained(reading: Reading, plan: Plan, message: pb.ExplainRequest) -> tuple[pb.ExplainResponse, Outcome]:
    request, model = message.request, reading.model
    reading.rows("items", message.items, limits.EXPLAINED_ITEMS)  # which notes the unknown ones
    served = paging.served_before(request.page_token)
    k, bounds, go = _prepare(reading, plan, request, served)
    outcome = go()
    ids = list(message.items) or model.catalogue.ids.take(outcome.top(k)[0])
    limits.check("the number of items to explain", len(ids), limits.EXPLAINED_ITEMS)
    explanations = explain(model, outcome, bounds, k, ids, lambda also: go(also=also))
    response = pb.ExplainResponse(explanations=explanations)
    _report(response.provenance, reading, request.query, plan, outcome)
    return response, outcome


def predict_ratings(reading: Reading, request: pb.PredictRatingsRequest) -> pb.PredictRatingsResponse:
    stage = _able(
        reading.model.generators, RatingPredictor, request.generator, "predicts ratings", "rating_mf"
    )
    query, items = reading.query(request.query), reading.rows("items", request.items)
    try:
        ratings = checked_scores(stage.component.predict_ratings(query, items), len(items))
    except Exception as error:
        raise PluginFailed(f"generator {stage.failure(error)}") from None
    response = pb.PredictRatingsResponse()
    for id, rating in zip(reading.model.catalogue.ids.take(items), ratings.tolist(), strict=True):
        response.ratings.add(id=id, rating=rating)
    _report(response.provenance, reading, request.query)
    return response


def similar_users(
    reading: Reading, request: pb.FindSimilarUsersRequest, forgotten: Callable[[list[str]], set[str]]
) -> pb.FindSimilarUsersResponse:
    stage = _able(reading.model.generators, UserMatcher, request.generator, "matches users", "user_knn")
    query, k, found = reading.query(request.query), checked_k(request, 10), {}
    # Users who were forgotten since the training are dropped, so ask for more until k are left.
    for asked in (k + 1, 4 * k + 100, 2 * limits.K):
        try:
            users, similarities = stage.component.similar_users(query, asked)
            ids = reading.model.data.user_ids.take(users)
            found = dict(zip(ids, checked_scores(similarities, len(ids)).tolist(), strict=True))
        except Exception as error:
            raise PluginFailed(f"generator {stage.failure(error)}") from None
        for id in forgotten(ids) | {request.query.user}:
            found.pop(id, None)
        if len(found) >= k or len(ids) < asked:
            break
    response = pb.FindSimilarUsersResponse()
    for id, similarity in list(found.items())[:k]:
        response.users.add(id=id, similarity=similarity)
    _report(response.provenance, reading, request.query)
    return response


def _prepare(
    reading: Reading, plan: Plan, request: pb.RankRequest, served: list[str]
) -> tuple[int, Limits, Callable[..., Outcome]]:
    """k, the limits, and the call that runs the request: Rank and Explain share all three."""
    model, k, wanted = reading.model, checked_k(request, 10), 0
    query, bounds = reading.query_and_limits(request, plan)
    if served:
        rows = model.catalogue.ids.rows(served)
        bounds.earlier_pages = rows[rows >= 0]
    if request.HasField("candidates"):
        bounds.candidates = reading.rows("candidates", request.candidates.values)
    eligible = bounds.eligible(model.availability)
    if bounds.candidates is not None:
        k, wanted = checked_k(request, eligible.count), eligible.count
    return k, bounds, lambda **more: run(model, plan, query, eligible, k, wanted, **more)


def _add_items(response: Any, reading: Reading, request: Any, outcome: Outcome, k: int) -> list[str]:
    catalogue, (items, scores) = reading.model.catalogue, outcome.top(k)
    ids, add = catalogue.ids.take(items), response.items.add
    sources = outcome.pool.sources_of(outcome.order[:k])
    messages = [
        add(id=id, score=score, sources=by)
        for id, score, by in zip(ids, scores.tolist(), sources, strict=True)
    ]
    if (chances := outcome.probabilities(k)) is not None:
        for message, chance in zip(messages, chances.tolist(), strict=True):
            message.probability = chance
    for name in reading.attribute_names(request.return_attributes) if request.return_attributes else ():
        column = catalogue.attributes[name]
        for message, item in zip(messages, items.tolist(), strict=True):
            if (value := column.get(item)) is not None:
                message.attributes[name] = shown(column.kind, value)
    return ids


def _report(
    provenance: pb.Provenance,
    reading: Reading,
    asked: pb.Query,
    plan: Plan | None = None,
    outcome: Outcome | None = None,
) -> None:
    if reading.unknown_items:
        provenance.unknown_items.extend(dict.fromkeys(reading.unknown_items))
    if reading.warnings:
        provenance.warnings.extend(reading.warnings)
    if plan and outcome:
        provenance.recommendation_id = f"{plan.name}:{os.urandom(12).hex()}"
        provenance.warnings.extend(outcome.cache.warnings)
        if outcome.fallback and len(outcome.pool.items):
            provenance.fallback = True
            provenance.fallback_reason = _why_fallback(asked, outcome.cache.query)


def _why_fallback(asked: pb.Query, query: Query) -> str:
    if len(query.items):
        return "no generator found an eligible item related to this history"
    if len(query.history.items):
        return "the history holds nothing that the user liked"
    if asked.history:
        return "no item in the history is known"
    return (
        "unknown user: there are no events for this id"
        if asked.user
        else "the request gives no user and no history"
    )


def _able(
    generators: Mapping[str, Stage[Generator]], ability: type, name: str, does: str, usual: str
) -> Stage[Any]:
    able = {each: stage for each, stage in generators.items() if isinstance(stage.component, ability)}
    if name and name not in able:
        raise unknown(f"generator that {does}:", name, able)
    if not able:
        raise NotReady(
            f"no trained generator {does}; "
            f"add [generators.{usual}] to shortlist.toml and run `shortlist train`"
        )
    return able[name or next(iter(able))]
