"""Answers to many queries at once. They are those of `run`, which a lone vector search gets to sooner."""

from collections.abc import Iterator, Sequence

import numpy as np

from shortlist_engine.api import Floats, Query, Rows, VectorSource
from shortlist_engine.errors import PluginFailed
from shortlist_engine.pipeline.eligibility import Constraints
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.run import run

_AT_ONCE = 250  # queries, whose histories' vectors are held together


def vector_source(model: Model, plan: Plan) -> VectorSource | None:
    """The generator whose search is the whole of the plan, if there is one."""
    stage = None if "variant_of" in model.catalogue.attributes else plan.alone
    if stage and isinstance(stage.component, VectorSource) and stage.name not in model.known_items:
        return stage.component
    return None


def tops(model: Model, plan: Plan, queries: Sequence[Query], k: int) -> Iterator[tuple[Rows, Floats]]:
    """Each query's best items and their scores. There is no place for a warning, so a failure ends it."""
    for start in range(0, len(queries), _AT_ONCE):
        some = [
            Constraints(model.availability, query, plan.allow_repeats, plan.filters)
            for query in queries[start : start + _AT_ONCE]
        ]
        for own, top in zip(some, _searched(model, plan, some, k), strict=True):
            yield top or _one(model, plan, own, k)


def _searched(model: Model, plan: Plan, some: list[Constraints], k: int) -> list[tuple[Rows, Floats] | None]:
    """None where the plan is no lone search, or the search falls short and the fallback has a part."""
    if not ((stage := plan.alone) and (source := vector_source(model, plan))):
        return [None] * len(some)
    eligible, dropped = model.availability.passing(*plan.filters), [each.dropped() for each in some]
    with stage.required():
        index, vectors = source.query_vectors([each.query for each in some], stage.params)
        found = zip(index.tops(vectors, k, eligible, dropped), np.count_nonzero(vectors, axis=1), strict=True)
        return [top if known and len(top[0]) == k else None for top, known in found]


def _one(model: Model, plan: Plan, constraints: Constraints, k: int) -> tuple[Rows, Floats]:
    outcome = run(model, plan, constraints.query, constraints.eligible(), k)
    if outcome.cache.warnings:
        raise PluginFailed(outcome.cache.warnings[0])
    return outcome.top()
