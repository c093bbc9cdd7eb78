"""The stages of a request, in order. Serving, Explain, training, evaluation and export all come here."""

from shortlist_engine import limits
from shortlist_engine.api import Eligible, Query, Rows
from shortlist_engine.kernels.arrays import NO_ROWS
from shortlist_engine.pipeline import paging, pool, ranking, rules
from shortlist_engine.pipeline.context import RequestContext
from shortlist_engine.pipeline.eligibility import Constraints
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.outcome import Outcome
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.request import Request
from shortlist_engine.pipeline.results import Slate
from shortlist_engine.pipeline.score_cache import ScoreCache


def recommend(context: RequestContext, plan: Plan, request: Request) -> tuple[Slate, Outcome]:
    outcome, _ = answer(context, plan, request)
    slate = context.slate(request, outcome)  # 7. the slate
    if len(slate.ids) == outcome.k > 0:
        slate.next_page_token = paging.next_token(paging.served_before(request.page_token) + slate.ids)
    return slate, outcome


def answer(
    context: RequestContext, plan: Plan, request: Request, also: Rows = NO_ROWS
) -> tuple[Outcome, Constraints]:
    query = context.query(request)  # 1. the history
    constraints = context.constraints(request, plan, query)
    eligible = constraints.eligible()  # 2. the eligible items
    least = 0 if request.candidates is None else eligible.count
    k = request.count(10 if request.candidates is None else least)
    query = context.steering(request, plan, query)
    return run(context.model, plan, query, eligible, k, least, also), constraints


def run(
    model: Model, plan: Plan, query: Query, eligible: Eligible, k: int, least: int = 0, also: Rows = NO_ROWS
) -> Outcome:
    """`least` asks for a pool of at least that size, and `also` adds eligible items that it may not hold."""
    cache = ScoreCache(plan.generators, model.known_items, query)
    depths = plan.depths_for(max(k, least, 1))
    candidates = pool.draw(cache, depths, model.catalogue, eligible)  # 3. generate, and 4. fuse
    fallback = not pool.is_personal(candidates, cache)
    candidates = rules.with_proposals(candidates, plan, query, model.catalogue, eligible).including(also)
    features = model.features.on_demand(cache, candidates.items)
    outcome = Outcome(model, plan, cache, k, candidates, fallback, candidates.scores, features)
    ranking.rank(outcome)  # 5. rank
    rules.apply(outcome)  # 6. business rules
    if len(outcome.order) < k and len(candidates.items) < eligible.count and max(depths.values()) < limits.K:
        return run(model, plan, query, eligible, k, 4 * max(depths.values()), also)  # rules dropped too many
    return outcome
