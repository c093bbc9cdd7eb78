"""Makes the served probabilities match how often such items were taken.

Rankers learn from weighted examples, in which a large basket counts for less than its size. That suits the
order of a slate, but not the chances at the top of it.
"""

import numpy as np
from scipy.optimize import brentq

from shortlist_engine.offline.training.replay import Case, Replay
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.run import run

_SERVED = 10
_PRIOR = 10  # hits' worth of trust in the ranker's own probabilities


def calibration(model: Model, plan: Plan, replay: Replay) -> tuple[float, float]:
    """What to multiply the odds by, for new items and for repeats."""

    def served(case: Case) -> np.ndarray:
        """(items, 4) the chance, whether it was taken, whether it is a repeat, and the weight."""
        outcome = run(case.model, case.plan, case.query, case.eligible(repeats=True), _SERVED)
        items, chances = outcome.top()[0], outcome.probabilities(outcome.order[:_SERVED])
        if chances is None:
            return np.empty((0, 4))
        taken, seen = (np.isin(items, each) for each in (case.next_items, case.query.seen))
        return np.column_stack([chances, taken, seen, np.full(len(items), case.weight)])

    rows = np.concatenate(replay.each(model, plan, served))
    return _odds(rows[rows[:, 2] == 0]), _odds(rows[rows[:, 2] == 1])


def _odds(rows: np.ndarray) -> float:
    chances, taken, _, weights = rows.T

    def surplus(odds: float) -> float:
        return weights @ (chances * odds / (1 + chances * (odds - 1)) - taken) + _PRIOR * np.log(odds)

    return round(brentq(surplus, 1e-3, 1e3), 3) if surplus(1e-3) < 0 < surplus(1e3) else 1.0
