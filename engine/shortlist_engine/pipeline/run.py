"""The stages of a request, in order. Generate, Rank, Explain, evaluation and export all use `run`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import NamedTuple

import numpy as np

from shortlist_engine import limits
from shortlist_engine.api import Candidates, Eligible, Floats, Mask, Query, Ranker, Rows, Rule
from shortlist_engine.errors import PluginFailed
from shortlist_engine.kernels.arrays import NO_ROWS
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.pool import Pool, draw
from shortlist_engine.pipeline.score_cache import ScoreCache
from shortlist_engine.pipeline.stage import Stage, checked_rows, checked_scores
from shortlist_engine.registry.instances import FALLBACK


class Ranked(NamedTuple):
    """What one ranker was given, and what it gave."""

    stage: Stage[Ranker]
    candidates: Candidates
    scores: Floats


class Ruled(NamedTuple):
    """What one rule did, by position in the pool."""

    name: str
    kept: Rows
    boosts: Floats | None


@dataclass(slots=True)
class Outcome:
    """An answer, with the trace of how it came about."""

    cache: ScoreCache
    pool: Pool
    fallback: bool  # nothing personal was found
    scores: Floats  # (pool,)
    order: Rows = field(default_factory=lambda: NO_ROWS)  # positions in the pool, best first, not cut to k
    ranked: list[Ranked] = field(default_factory=list)
    ruled: list[Ruled] = field(default_factory=list)
    fixed: Mask | None = None  # (pool,) those that a rule has fixed in place

    def top(self, k: int) -> tuple[Rows, Floats]:
        return self.pool.items[self.order[:k]], self.scores[self.order[:k]]

    def probabilities(self, k: int) -> Floats | None:
        """By the last ranker that can tell, from its own scores: later boosts do not change a chance."""
        for stage, _, scores in reversed(self.ranked):
            if (chances := stage.component.probability(scores[self.order[:k]])) is not None:
                return chances
        return None


def run(
    model: Model, plan: Plan, query: Query, eligible: Eligible, k: int, wanted: int = 0, also: Rows = NO_ROWS
) -> Outcome:
    """`wanted` asks for a pool of at least that size, and `also` adds eligible items that it may not hold."""
    cache = ScoreCache(plan.generators, model.horizons, query)
    depths = _depths(plan, max(k, wanted, 1))

    pool = draw(cache, depths, model.catalogue, eligible)
    fallback = not _personal(pool, plan, query)
    for rule in plan.rules:
        pool = _with_proposals(pool, rule, query, model, eligible)
    if len(also):
        pool = pool.plus(FALLBACK, np.setdiff1d(also, pool.items))

    outcome = Outcome(cache, pool, fallback, pool.scores)
    features = _once(model, cache, pool)
    for ranker in plan.rankers:
        # Learned rankers have only seen queries with a history, and would scramble the fallback's order.
        if len(pool.items) and not (fallback and ranker.component.learned):
            _rank(outcome, ranker, Candidates(pool.items, outcome.scores, model.catalogue, features, k))
    outcome.order = np.argsort(-outcome.scores, kind="stable").astype(np.int32)
    for rule in plan.rules:
        _apply(outcome, rule, Candidates(pool.items, outcome.scores, model.catalogue, features, k))

    if len(outcome.order) < k and len(pool.items) < eligible.count and max(depths.values()) < limits.K:
        # The rules dropped too many.
        return run(model, plan, query, eligible, k, 4 * max(depths.values()), also)
    return outcome


def _depths(plan: Plan, k: int) -> dict[str, int]:
    """A score may depend on the other candidates, so k changes the pool only when it could not be met."""
    return dict.fromkeys(plan.depths, k) if plan.alone or k > max(plan.depths.values()) else dict(plan.depths)


def _personal(pool: Pool, plan: Plan, query: Query) -> bool:
    personal = [items for name, items in pool.lists.items() if plan.generators[name].component.personal]
    return any(map(len, personal or (pool.lists.values() if len(query.items) else ())))


def _once(model: Model, cache: ScoreCache, pool: Pool) -> Callable[[], Floats]:
    made: list[Floats] = []

    def features() -> Floats:
        if not made:
            made.append(model.features.of(cache, pool.items))
        return made[0]

    return features


def _with_proposals(pool: Pool, rule: Stage[Rule], query: Query, model: Model, eligible: Eligible) -> Pool:
    try:
        proposed = rule.component.propose(query, model.catalogue, rule.params)
        if not len(proposed):
            return pool
        items = np.setdiff1d(proposed, pool.items).astype(np.int32)
        return pool.plus(rule.name, checked_rows(items[eligible.mask[items]], eligible.mask, limits.K))
    except Exception as error:
        raise PluginFailed(f"rule {rule.failure(error)}") from None


def _rank(outcome: Outcome, ranker: Stage[Ranker], candidates: Candidates) -> None:
    started, cache = perf_counter(), outcome.cache
    try:
        scores = ranker.component.rank(cache.query, candidates, ranker.params)
        outcome.scores = checked_scores(scores, len(candidates.items))
        outcome.ranked.append(Ranked(ranker, candidates, outcome.scores))
    except Exception as error:
        cache.warnings.append(f"ranker {ranker.failure(error)}; it was left out")
    cache.timings.append(("rank", ranker.name, perf_counter() - started))


def _put_back(kept: Rows, fixed: Mask) -> Rows:
    """A rule's order, with the fixed candidates in the places that they had."""
    held, free = np.sort(kept[fixed[kept]]), kept[~fixed[kept]]
    return np.insert(free, np.minimum(held - np.arange(len(held)), len(free)), held)


def _apply(outcome: Outcome, rule: Stage[Rule], pool: Candidates) -> None:
    """A rule that fails ends the call, because it may enforce policy."""
    started, order, boosts = perf_counter(), outcome.order, None
    if not len(order):
        return
    candidates = replace(
        pool, items=pool.items[order], scores=pool.scores[order], features=lambda: pool.features()[order]
    )
    candidates.fixed = None if outcome.fixed is None else outcome.fixed[order]
    try:
        ruling = rule.component.apply(outcome.cache.query, candidates, rule.params)
        kept = checked_rows(ruling.order, np.ones(len(order), bool), len(order))
        outcome.order = order[kept if candidates.fixed is None else _put_back(kept, candidates.fixed)]
        if ruling.fixed is not None:
            outcome.fixed = np.zeros(len(pool.items), bool) if outcome.fixed is None else outcome.fixed
            outcome.fixed[order[ruling.fixed]] = True
        if ruling.boosts is not None:
            boosts = np.zeros_like(pool.scores)
            boosts[order] = checked_scores(ruling.boosts, len(order))
            outcome.scores = checked_scores(pool.scores + boosts, len(boosts))
    except Exception as error:
        raise PluginFailed(f"rule {rule.failure(error)}") from None
    outcome.ruled.append(Ruled(rule.name, outcome.order, boosts))
    outcome.cache.timings.append(("rule", rule.name, perf_counter() - started))
