"""Learns from the latest baskets which pairs of the earlier ones go on being bought together."""

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.api import Floats, Run
from shortlist_plugins.generators.complements.baskets import Baskets
from shortlist_plugins.generators.complements.pairs import PRIOR, count_pairs

_HELD_OUT = 0.15  # of the baskets: the latest, or with no times any
_FEWEST = 200  # held-out baskets
_ANCHORS = 3000
_RIDGE = 0.3


def learn_coefficients(baskets: Baskets, k: int, least_lift: float, run: Run) -> NDArray[np.float64]:
    """θ such that exp(θ · features) is the chance that another item in the anchor's basket is this one."""
    random, prior = np.random.default_rng(run.seed), np.array(list(PRIOR.values()))
    count = int(_HELD_OUT * len(baskets.ages))
    oldest = np.partition(baskets.ages, count)[count]
    held = baskets.ages < oldest
    held[random.permutation(np.flatnonzero(baskets.ages == oldest))[: count - np.count_nonzero(held)]] = True
    later = baskets.select(held & (baskets.sizes > 1))
    if len(later.users) < _FEWEST:
        return prior

    holders = later.items.T.tocsr()
    anchors = random.permutation(np.flatnonzero(np.diff(holders.indptr)))[:_ANCHORS].astype(np.int32)
    pairs = count_pairs(baskets.select(~held), np.sort(anchors), k, least_lift, run)
    if not len(pairs.items):
        return prior
    # A basket's pairs weigh as its size together, and one user's baskets as their root, or a bot would teach.
    weights = (later.sizes * (later.sizes - 1.0) * np.bincount(later.users)[later.users]) ** -0.5
    anchors, rows = np.unique(pairs.anchors, return_inverse=True)
    together = (holders[anchors] * weights).tocsr() @ later.items
    together.sort_indices()
    exposure = holders @ (weights * (later.sizes - 1))
    return poisson_regression(pairs.features(), together[rows, pairs.items], exposure[pairs.anchors], prior)


def poisson_regression(
    x: Floats, counts: NDArray[np.float64], exposure: NDArray[np.float64], prior: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Fit counts ~ Poisson(exposure · exp(x · θ)) by Newton's method, with L2 towards the prior."""
    theta, ridge = prior.copy(), _RIDGE * np.eye(len(prior))
    theta[0] += np.log((counts.sum() + 1) / (exposure @ np.exp(x @ theta) + 1))
    origin = theta.copy()
    for _ in range(30):
        means = exposure * np.exp(x @ theta)
        step = np.linalg.solve((x.T * means) @ x + ridge, (counts - means) @ x - ridge @ (theta - origin))
        change = np.abs(x @ step).max()
        theta += step * min(1, 3 / (change or 1))  # a long step could overflow
        if change < 0.01:
            break
    return theta
