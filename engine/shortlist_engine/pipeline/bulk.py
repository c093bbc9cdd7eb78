"""Answers to many queries at once. They are those of `run`, which a lone vector search gets to sooner."""

from collections.abc import Iterator, Sequence

from shortlist_engine.api import Floats, Query, Rows, VectorSource
from shortlist_engine.errors import PluginFailed
from shortlist_engine.pipeline.eligibility import Limits
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.run import run
from shortlist_engine.pipeline.stage import Stage

_AT_ONCE = 250  # queries, whose histories' vectors are held together


def vector_source(model: Model, plan: Plan) -> Stage | None:
    """The generator whose search is the whole of the plan, if there is one."""
    stage = plan.alone
    able = stage and isinstance(stage.component, VectorSource) and stage.name not in model.horizons
    return stage if able else None


def tops(model: Model, plan: Plan, queries: Sequence[Query], k: int) -> Iterator[tuple[Rows, Floats]]:
    """Each query's best items and their scores. There is no place for a warning, so a failure ends it."""
    stage = vector_source(model, plan)
    for start in range(0, len(queries), _AT_ONCE):
        some = queries[start : start + _AT_ONCE]
        limits = [Limits(query.history, plan.allow_repeats, plan.filters) for query in some]
        found = _searched(model, stage, some, limits, k) if stage else [None] * len(some)
        for query, own, top in zip(some, limits, found, strict=True):
            yield top or _one(model, plan, query, own, k)


def _searched(
    model: Model, stage: Stage, queries: Sequence[Query], limits: list[Limits], k: int
) -> list[tuple[Rows, Floats] | None]:
    """None where the search falls short, and the fallback has a part."""
    eligible, barred = model.availability.passing(*limits[0].filters), [each.barred() for each in limits]
    try:
        index, vectors = stage.component.query_vectors(queries, stage.params)
        found = zip(index.tops(vectors, k, eligible, barred), vectors.any(axis=1), strict=True)
        return [top if known and len(top[0]) == k else None for top, known in found]
    except Exception as error:
        raise PluginFailed(f"generator {stage.failure(error)}") from None


def _one(model: Model, plan: Plan, query: Query, limits: Limits, k: int) -> tuple[Rows, Floats]:
    outcome = run(model, plan, query, limits.eligible(model.availability), k)
    if outcome.cache.warnings:
        raise PluginFailed(outcome.cache.warnings[0])
    return outcome.top(k)
