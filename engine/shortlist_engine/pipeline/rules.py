"""The business rules' stage. A rule that fails ends the call, because it may enforce policy."""

from time import perf_counter

import numpy as np

from shortlist_engine import limits
from shortlist_engine.api import Candidates, Catalogue, Eligible, Mask, Query, Rows, Rule
from shortlist_engine.pipeline.outcome import Outcome, RuleStep
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.pool import Pool
from shortlist_engine.pipeline.stage import Stage, Timing, checked_rows, checked_scores


def with_proposals(pool: Pool, plan: Plan, query: Query, catalogue: Catalogue, eligible: Eligible) -> Pool:
    """The pool and the eligible items that rules add, such as pinned ones."""
    for rule in plan.rules:
        with rule.required():
            if len(proposed := rule.component.propose(query, catalogue, rule.params)):
                new = np.setdiff1d(proposed, pool.items).astype(np.int32)
                pool = pool.plus(rule.name, checked_rows(new[eligible.mask[new]], eligible.mask, limits.K))
    return pool


def apply(outcome: Outcome) -> None:
    for rule in outcome.plan.rules:
        if len(outcome.order):
            started = perf_counter()
            with rule.required():
                _apply(outcome, rule)
            outcome.cache.timings.append(Timing("rule", rule.name, perf_counter() - started))


def _apply(outcome: Outcome, rule: Stage[Rule]) -> None:
    order, scores, boosts = outcome.order, outcome.scores, None
    fixed = None if outcome.fixed is None else outcome.fixed[order]
    items, catalogue = outcome.pool.items[order], outcome.model.catalogue
    candidates = Candidates(
        items, scores[order], catalogue, lambda: outcome.features()[order], outcome.k, fixed
    )
    if outcome.ranked and outcome.matches is None:  # in a search, the scores hold relevance too
        candidates.probability = outcome.ranked[-1].stage.component.probability
    ruling = rule.component.apply(outcome.query, candidates, rule.params)
    kept = checked_rows(ruling.order, np.ones(len(order), bool), len(order))
    outcome.order = order[kept if fixed is None else put_back(kept, fixed)]
    if ruling.fixed is not None:
        outcome.fixed = np.zeros(len(scores), bool) if outcome.fixed is None else outcome.fixed
        outcome.fixed[order[ruling.fixed]] = True
    if ruling.boosts is not None:
        boosts = np.zeros_like(scores)
        boosts[order] = checked_scores(ruling.boosts, len(order))
        outcome.scores = checked_scores(scores + boosts, len(boosts))
    outcome.ruled.append(RuleStep(rule.name, outcome.order, boosts))


def put_back(kept: Rows, fixed: Mask) -> Rows:
    """A rule's order, with the fixed candidates in the places that they had."""
    held, free = np.sort(kept[fixed[kept]]), kept[~fixed[kept]]
    return np.insert(free, np.minimum(held - np.arange(len(held)), len(free)), held)
