"""The rankers' stage: each scores the whole pool in turn."""

from time import perf_counter

from shortlist_engine.api import Candidates
from shortlist_engine.kernels.arrays import best_first
from shortlist_engine.pipeline.outcome import Outcome, RankerStep
from shortlist_engine.pipeline.stage import Timing, checked_scores


def rank(outcome: Outcome) -> None:
    """Set the outcome's scores and order. A ranker that fails is left out, with a warning."""
    items, cache = outcome.pool.items, outcome.cache
    for ranker in outcome.plan.rankers:
        # Learned rankers have only seen queries with a history, and would scramble the fallback's order.
        if not len(items) or (outcome.fallback and ranker.component.learned):
            continue
        started = perf_counter()
        candidates = Candidates(items, outcome.scores, outcome.model.catalogue, outcome.features, outcome.k)
        try:
            scores = ranker.component.rank(cache.query, candidates, ranker.params)
            outcome.scores = checked_scores(scores, len(items))
            outcome.ranked.append(RankerStep(ranker, candidates, outcome.scores))
        except Exception as error:
            cache.leave_out(ranker, error)
        cache.timings.append(Timing("rank", ranker.name, perf_counter() - started))
    outcome.order = best_first(outcome.scores)
