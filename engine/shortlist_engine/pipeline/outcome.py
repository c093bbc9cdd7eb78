"""The trace of one run of the pipeline, from which the slate and its explanations are read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shortlist_engine.api import Candidates, Floats, Mask, Query, Ranker, Rows
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS, kernel
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.pool import Pool
from shortlist_engine.pipeline.score_cache import ScoreCache
from shortlist_engine.pipeline.stage import Stage, checked_scores


class RankerStep(NamedTuple):
    """What one ranker was given, and what it gave."""

    stage: Stage[Ranker]
    candidates: Candidates
    scores: Floats


class RuleStep(NamedTuple):
    """What one rule did, by position in the pool."""

    name: str
    kept: Rows
    boosts: Floats | None


@dataclass(slots=True)
class Outcome:
    model: Model
    plan: Plan
    cache: ScoreCache
    k: int
    pool: Pool
    fallback: bool  # nothing personal was found
    scores: Floats  # (pool,)
    features: Callable[[], Floats]  # (pool, features), made when a plugin first asks
    order: Rows = field(default_factory=lambda: NO_ROWS)  # positions in the pool, best first, not cut to k
    ranked: list[RankerStep] = field(default_factory=list)
    ruled: list[RuleStep] = field(default_factory=list)
    fixed: Mask | None = None  # (pool,) those that a rule has fixed in place
    before_rules: tuple[Rows, Floats] = NO_ROWS, NO_FLOATS  # the order and the scores
    matches: int | None = None  # in a search, how many eligible items match

    @property
    def query(self) -> Query:
        return self.cache.query

    @property
    def by_fallback(self) -> bool:
        """Whether the slate is what anyone would get. A search's matches are no fallback."""
        return self.fallback and self.matches is None and len(self.pool.items) > 0

    def top(self) -> tuple[Rows, Floats]:
        """The slate's items and scores."""
        served = self.order[: self.k]
        return self.pool.items[served], self.scores[served]

    def probabilities(self, positions: Rows) -> Floats | None:
        """By the last ranker that can tell, from its own scores: later boosts do not change a chance."""
        for stage, _, scores in reversed(self.ranked):
            if (chances := stage.component.probability(scores[positions])) is not None:
                return (
                    self._calibrated(chances, positions)
                    if [stage.name] == self.model.defaults.rankers
                    else chances
                )
        return None

    def _calibrated(self, chances: Floats, positions: Rows) -> Floats:
        history = self.query.history
        chances = checked_scores(chances, len(positions))
        return _with_odds(
            chances, self.pool.items[positions], history.items, history.takes, *self.model.defaults.odds
        )


@kernel
def _with_odds(chances: Floats, items: Rows, past: Rows, takes: Rows, new: float, repeat: float) -> Floats:
    """The chances, with the odds of each multiplied by `new` or by `repeat`."""
    found = np.empty(len(items), np.float32)
    for i, item in enumerate(items):
        seen = False
        for at in range(len(past)):
            seen |= (past[at] == item) & (takes[at] > 0)
        odds = repeat if seen else new
        found[i] = chances[i] * odds / (1 + chances[i] * (odds - 1))
    return found
