"""The unit of every boost, so that a weight means the same after any generator or ranker."""

import numpy as np

from shortlist_engine.api import Floats


def spread(scores: Floats) -> np.float32:
    """The standard deviation of the candidates' scores; if all are equal, a unit that can part them."""
    deviations = scores.astype(float)
    deviations -= deviations.sum() / len(scores)
    return np.float32((deviations @ deviations / len(scores)) ** 0.5 or max(abs(scores[0]), 1))
