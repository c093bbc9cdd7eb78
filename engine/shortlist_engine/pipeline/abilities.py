"""The answers that one generator gives alone: predicted ratings, and similar users."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from shortlist_engine import limits
from shortlist_engine.api import Generator, RatingPredictor, UserMatcher
from shortlist_engine.errors import NotReady, unknown
from shortlist_engine.pipeline.context import RequestContext
from shortlist_engine.pipeline.request import Request
from shortlist_engine.pipeline.stage import Stage, checked_scores

_Ability = TypeVar("_Ability")


def predict_ratings(
    context: RequestContext, request: Request, item_ids: Sequence[str], generator: str
) -> list[tuple[str, float]]:
    """The id and rating of each known item."""
    stages = context.model.generators
    able = {name: s.component for name, s in stages.items() if isinstance(s.component, RatingPredictor)}
    stage, predictor = _chosen(stages, able, generator, "predicts ratings", "rating_mf")
    query, items = context.query(request), context.rows("items", item_ids)
    with stage.required():
        ratings = checked_scores(predictor.predict_ratings(query, items), len(items))
    return list(zip(context.model.catalogue.ids.take(items), ratings.tolist(), strict=True))


def similar_users(
    context: RequestContext, request: Request, generator: str, removed: Callable[[list[str]], set[str]]
) -> list[tuple[str, float]]:
    """Ids and similarities. `removed` tells which of some users have gone since the training."""
    stages = context.model.generators
    able = {name: s.component for name, s in stages.items() if isinstance(s.component, UserMatcher)}
    stage, matcher = _chosen(stages, able, generator, "matches users", "user_knn")
    query, k, found = context.query(request), request.count(10), {}
    for asked in (k + 1, 4 * k + 100, 2 * limits.K):  # more each time, until k are left
        with stage.required():
            users, similarities = matcher.similar_users(query, asked)
            ids = context.model.histories.user_ids.take(users)
            found = dict(zip(ids, checked_scores(similarities, len(ids)).tolist(), strict=True))
        for id in removed(ids) | {request.user}:
            found.pop(id, None)
        if len(found) >= k or len(ids) < asked:
            break
    return list(found.items())[:k]


def _chosen(
    stages: Mapping[str, Stage[Generator]], able: Mapping[str, _Ability], name: str, does: str, usual: str
) -> tuple[Stage[Generator], _Ability]:
    if name and name not in able:
        raise unknown(f"generator that {does}:", name, able)
    if not able:
        raise NotReady(
            f"no trained generator {does}; "
            f"add [generators.{usual}] to shortlist.toml and run `shortlist train`"
        )
    name = name or next(iter(able))
    return stages[name], able[name]
