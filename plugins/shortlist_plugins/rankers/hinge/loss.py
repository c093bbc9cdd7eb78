"""Every hinge loss in one form: comparisons, in each of which one score should beat its rivals by 1.

A model gives a table of scores, (rows, classes), and a comparison names cells of it by their flat index. The
cell past the last always holds 0.
"""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.api import Examples, Floats, Rows, kernel


class Comparisons(NamedTuple):
    """loss = Σ cost · max(0, 1 − the winner's score + the best rival's)"""

    cells: Rows  # (comparisons, 1 + rivals) the winner first
    costs: Floats  # (comparisons,)


class Loss(NamedTuple):
    exact: float
    smooth: float  # with each max softened to softness · log Σ exp(· / softness)
    duality_gap: float  # at the smooth optimum, how far `exact` can be above its own optimum
    slopes: Floats  # of `smooth`, in the shape of the scores
    shares: Floats  # (comparisons, 1 + rivals) each cell's part in the soft max


def pairwise_comparisons(examples: Examples) -> Comparisons:
    """Within a query, each row beats every row with a lower label. A query's negatives weigh 1 together."""
    cells, costs = [np.empty((0, 2), np.int32)], [np.empty(0, np.float32)]
    for start, end in pairwise(examples.starts.tolist()):
        labels, weights = examples.labels[start:end], examples.weights[start:end]
        [taken] = labels.nonzero()
        better, worse = (labels[taken, None] > labels).nonzero()
        cells.append(np.stack([taken[better], worse], axis=1, dtype=np.int32) + start)
        costs.append(weights[taken[better]] * weights[worse] / max(weights[labels == 0].sum(), 1))
    return Comparisons(np.concatenate(cells), np.concatenate(costs))


def pointwise_comparisons(examples: Examples) -> Comparisons:
    """A positive beats 0, and 0 beats a negative."""
    taken, rows = examples.labels > 0, np.arange(len(examples.labels), dtype=np.int32)
    cells = np.stack([np.where(taken, rows, len(rows)), np.where(taken, len(rows), rows)], axis=1)
    return Comparisons(cells, _balanced(taken.astype(int), examples.weights))


def class_comparisons(classes: Rows, weights: Floats, worst: bool) -> Comparisons:
    """A row's score for its own class beats its other scores: all in one comparison, or each in its own."""
    count = int(classes.max()) + 1
    cells = np.arange(len(classes))[:, None] * count + (classes[:, None] + np.arange(count)) % count
    costs = _balanced(classes, weights)
    if not worst:
        cells = np.concatenate([cells[:, [0, rival]] for rival in range(1, count)])
        costs = np.tile(costs, count - 1)
    return Comparisons(np.ascontiguousarray(cells, np.int32), costs)


def relevance_classes(labels: Floats, most: int) -> Rows:
    """(rows,) 0 for a negative, then up to `most` − 1 grades of positive."""
    positives = labels[labels > 0]
    tops = np.unique(positives)
    if len(tops) >= most:
        tops = np.unique(np.quantile(positives, np.arange(1, most) / (most - 1), method="lower"))
    return np.searchsorted(np.append(0, tops), labels).astype(np.int32)


def measure(comparisons: Comparisons, scores: Floats, softness: float) -> Loss:
    exact, smooth, duality_gap, slopes, shares = _measure(
        *comparisons, np.append(scores, np.float32(0)), softness
    )
    return Loss(exact, smooth, duality_gap, slopes[:-1].reshape(scores.shape), shares)


def curvature_sample(comparisons: Comparisons, loss: Loss, softness: float, size: int) -> tuple[Rows, Floats]:
    """About `size` pairs of cells with weights: the loss's Hessian is near Σ weight · (a − b)(a − b)ᵀ."""
    random, cells, weights = np.random.default_rng(0), [], []
    pairs = list(combinations(range(comparisons.cells.shape[1]), 2))
    for a, b in pairs:
        curvature = comparisons.costs * loss.shares[:, a] * loss.shares[:, b] / np.float32(softness)
        # A pair is kept with a chance in proportion to its curvature, and weighs as much more.
        floor = curvature.sum() * len(pairs) / size
        [kept] = (curvature > floor * random.random(len(curvature), np.float32)).nonzero()
        cells.append(comparisons.cells[kept][:, [a, b]])
        weights.append(np.maximum(curvature[kept], floor))
    return np.concatenate(cells), np.concatenate(weights)


def _balanced(classes: NDArray[np.integer], weights: Floats) -> Floats:
    """Every class weighs alike. Positives are so rare that it would otherwise pay to call nothing one."""
    totals = np.bincount(classes, weights)
    return (weights * totals[1:].mean() / totals[classes]).astype(np.float32)


@kernel
def _measure(
    cells: Rows, costs: Floats, scores: Floats, softness: float
) -> tuple[float, float, float, Floats, Floats]:
    slopes, shares = np.zeros(len(scores), np.float32), np.empty(cells.shape, np.float32)
    exact, smooth, duality_gap, width = 0.0, 0.0, 0.0, cells.shape[1]
    for i, cost in enumerate(costs):
        bar, worst, total = scores[cells[i, 0]] - 1.0, 0.0, 0.0
        for j in range(1, width):
            worst = max(worst, scores[cells[i, j]] - bar)
        behind = 0.0
        for j in range(width):
            gap = worst - (scores[cells[i, j]] - bar if j else 0.0)
            share = 1.0 if gap == 0 else np.exp(-gap / softness) if gap < 14 * softness else 0.0
            shares[i, j], total, behind = share, total + share, behind + share * gap
        for j in range(width):
            shares[i, j] /= total
            slopes[cells[i, j]] += cost * (shares[i, j] - (j == 0))
        exact, duality_gap = exact + cost * worst, duality_gap + cost * behind / total
        smooth += cost * softness * np.log(total) if total > 1 else 0.0
    return exact, exact + smooth, duality_gap, slopes, shares
