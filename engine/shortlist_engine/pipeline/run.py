"""The stages of a request, in order. Serving, Explain, training, evaluation and export all come here."""

from dataclasses import replace
from typing import NamedTuple

from shortlist_engine import limits
from shortlist_engine.api import Eligible, Query, Rows
from shortlist_engine.index.text import Matches
from shortlist_engine.kernels.arrays import NO_ROWS
from shortlist_engine.pipeline import paging, pool, ranking, rules, search, variants
from shortlist_engine.pipeline.cancellation import checkpoint
from shortlist_engine.pipeline.context import RequestContext
from shortlist_engine.pipeline.eligibility import Constraints
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.outcome import Outcome
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.request import Request
from shortlist_engine.pipeline.results import Slate
from shortlist_engine.pipeline.score_cache import ScoreCache


class Options(NamedTuple):
    least: int = 0  # the pool is at least this large
    also: Rows = NO_ROWS  # eligible items to add to the pool
    matches: Matches | None = None  # of a search
    every_variant: bool = False  # a caller's own candidates are all kept
    cache: ScoreCache | None = None  # the scores for this query, if a page's rows share them


_PLAIN = Options()


def recommend(context: RequestContext, plan: Plan, request: Request) -> tuple[Slate, Outcome]:
    outcome, _ = answer(context, plan, request)
    slate = context.slate(request, outcome)  # 8. the slate
    if len(slate.ids) == outcome.k > 0:
        slate.next_page_token = paging.next_token(paging.served_before(request.page_token) + slate.ids)
    return slate, outcome


def answer(
    context: RequestContext, plan: Plan, request: Request, also: Rows = NO_ROWS
) -> tuple[Outcome, Constraints]:
    query = context.query(request)  # 1. the history
    constraints = context.constraints(request, plan, query)
    eligible = constraints.eligible()  # 2. the eligible items, which in a search are its matches
    own = request.candidates is not None
    k = request.count(eligible.count if own else 10)
    query = context.steering(request, plan, query)
    least, cache = eligible.count if own else 0, context.score_cache(plan, query)
    options = Options(least, also, context.matches(request), own, cache)
    outcome = run(context.model, plan, query, eligible, k, options)
    if outcome.matches is not None:
        outcome.matches += len(constraints.earlier_pages)
    return outcome, constraints


def run(
    model: Model, plan: Plan, query: Query, eligible: Eligible, k: int, options: Options = _PLAIN
) -> Outcome:
    checkpoint()
    least, also, matches, every_variant, cache = options
    cache = cache or ScoreCache(plan.generators, model.known_items, query, plan.trained)
    depths = plan.depths_for(max(k, least, 1))
    deepest = max(depths.values())
    if matches is None or not plan.fill:  # 3. generate, and 4. fuse
        candidates = pool.draw(cache, depths, model.catalogue, eligible, fill=plan.fill)
    else:
        candidates = search.draw(matches, cache, depths, model.catalogue, eligible)
    fallback = plan.fill and not plan.for_everyone and pool.is_fallback(candidates, cache)
    candidates = rules.with_proposals(candidates, plan, query, model.catalogue, eligible).including(also)
    features = model.features.on_demand(cache, candidates.items)
    outcome = Outcome(model, plan, cache, k, candidates, fallback, candidates.scores, features)
    ranking.rank(outcome)  # 5. rank
    if matches is not None:
        search.put_relevance_first(outcome, matches, eligible)
    outcome.before_rules = outcome.order, outcome.scores
    rules.apply(outcome)  # 6. business rules
    if not every_variant:
        variants.collapse(outcome)  # 7. one variant of each product
    if len(outcome.order) < k <= len(candidates.items) < eligible.count and deepest < limits.K:
        return run(model, plan, query, eligible, k, options._replace(least=4 * deepest))  # too few are left
    return outcome


def narrowed(earlier: Outcome, eligible: Eligible, k: int) -> Outcome:
    """Another slate from the candidates that a run has ranked: stages 6 and 7, on those now eligible."""
    order, scores = earlier.before_rules
    order = order[eligible.mask[earlier.pool.items[order]]]
    outcome = replace(earlier, k=k, order=order, scores=scores, ruled=[], fixed=None)
    rules.apply(outcome)
    variants.collapse(outcome)
    return outcome
