"""A score as a sum of one piecewise-linear curve a feature: flexible, and still a sum that can be explained.

A curve has a height at each of its knots, and is flat beyond the ends. A model's weights are the heights.
"""

from typing import Self, TypedDict

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import Breakdown, Examples, Floats, Rows, kernel

_LANES = 32


def place_knots(examples: Examples, count: int) -> Floats:
    """(features, count) ascending; a feature with few values repeats its last.

    Knots split the positives and the negatives alike, so a curve has detail where the good items are.
    """
    features, positive = examples.features, examples.labels > 0
    knots = np.tile(np.linspace(-10, 10, count, dtype=np.float32), (features.shape[1], 1))
    if positive.all() or not positive.any():
        return knots
    size = min(positive.sum(), (~positive).sum(), 20_000)
    rows = [np.flatnonzero(side)[:: side.sum() // size][:size] for side in (positive, ~positive)]
    for feature, values in enumerate(features[np.concatenate(rows)].T):
        # Most candidates get no score from a sparse generator; that one value needs only one knot.
        low, others = values.min(), values[values != 0]
        inner = np.quantile(others, np.linspace(0, 0.995, count)[1:]) if len(others) else []
        distinct = np.unique(np.array([low, *inner], np.float32))
        knots[feature] = np.pad(distinct, (0, count - len(distinct)), "edge")
    return knots


def design(features: Floats, knots: Floats) -> sp.csr_array:
    """(rows, features · knots) such that `design @ heights.ravel()` is the score."""
    columns, shares = _design(features, knots)
    starts = np.arange(len(features) + 1, dtype=np.int32) * np.int32(2 * len(knots))
    return sp.csr_array((shares.ravel(), columns.ravel(), starts), (len(features), knots.size))


def prior(names: tuple[str, ...], knots: Floats) -> Floats:
    """(features, knots) heights to lean on when examples are few: the mean of the standardised scores."""
    standard = np.array([name.endswith(":standard") for name in names])
    return (knots * standard[:, None] / max(standard.sum(), 1)).astype(np.float32)


class CurvesState(TypedDict):
    names: list[str]  # of the features
    knots: Floats  # (features, knots)
    heights: Floats  # (features, knots)
    baseline: float


class Curves:
    """A generalised additive model with linear splines."""

    def __init__(self, state: CurvesState) -> None:
        self.names, self.knots, self.heights = state["names"], state["knots"], state["heights"]
        self.baseline = float(state["baseline"])

    @classmethod
    def centred(cls, examples: Examples, knots: Floats, heights: np.ndarray, bias: float) -> Self:
        """Shift each curve to average 0, so that the baseline is the score of an average candidate."""
        heights = heights.reshape(knots.shape).astype(np.float32)
        step = len(examples.weights) // 50_000 + 1
        weights = examples.weights[::step]
        parts = _parts(_columns(examples.features[::step]), knots, heights)
        means = weights @ parts / max(weights.sum(), 1)
        names, heights = list(examples.names), heights - means[:, None]
        return cls(CurvesState(names=names, knots=knots, heights=heights, baseline=bias + means.sum()))

    def state(self) -> CurvesState:
        return CurvesState(names=self.names, knots=self.knots, heights=self.heights, baseline=self.baseline)

    def scores(self, features: Floats) -> Floats:
        return _total(_columns(features), self.knots, self.heights, self.baseline)

    def breakdown(self, features: Floats) -> Breakdown:
        return Breakdown(self.names, _parts(_columns(features), self.knots, self.heights), self.baseline)


def _columns(features: Floats) -> Floats:
    """(features, rows). A request's features are stored that way, and are not copied."""
    return np.ascontiguousarray(features.T)


@kernel
def _locate(value: float, knots: Floats, feature: int) -> tuple[int, float]:
    """The knot to the left of a value, and how far it is towards the next, from 0 to 1."""
    left = 0
    for knot in range(1, knots.shape[1] - 1):
        left += value > knots[feature, knot] and knots[feature, knot + 1] > knots[feature, knot]
    low, width = knots[feature, left], knots[feature, left + 1] - knots[feature, left]
    return left, min(max((value - low) / width, 0.0), 1.0) if width > 0 else 0.0


@kernel
def _design(features: Floats, knots: Floats) -> tuple[Rows, Floats]:
    rows, width = features.shape
    columns, shares = np.empty((rows, 2 * width), np.int32), np.empty((rows, 2 * width), np.float32)
    for row in range(rows):
        for feature in range(width):
            left, share = _locate(features[row, feature], knots, feature)
            columns[row, 2 * feature], shares[row, 2 * feature] = feature * knots.shape[1] + left, 1 - share
            columns[row, 2 * feature + 1], shares[row, 2 * feature + 1] = columns[row, 2 * feature] + 1, share
    return columns, shares


@kernel
def _add_curve(total: Floats, values: Floats, knots: Floats, heights: Floats) -> None:
    """total += curve(values), as a sum of ramps, which has no branch and so vectorises."""
    for i in range(len(total)):
        total[i] += heights[0]
    for knot in range(len(knots) - 1):
        low, width = knots[knot], knots[knot + 1] - knots[knot]
        if width > 1e-30:
            slope = (heights[knot + 1] - heights[knot]) / width
            for i in range(len(total)):
                total[i] += slope * min(max(values[i] - low, np.float32(0)), width)


@kernel
def _parts(columns: Floats, knots: Floats, heights: Floats) -> Floats:
    parts = np.zeros(columns.shape, np.float32)
    for feature in range(len(knots)):
        _add_curve(parts[feature], columns[feature], knots[feature], heights[feature])
    return parts.T


@kernel
def _total(columns: Floats, knots: Floats, heights: Floats, baseline: float) -> Floats:
    """The sum of `_parts`. Rows are taken in whole vectors, so that none is rounded by where it stands."""
    rows = columns.shape[1]
    room = -(-rows // _LANES) * _LANES
    total, values = np.zeros(room, np.float32), np.zeros(room, np.float32)
    for feature in range(len(knots)):
        for i in range(rows):
            values[i] = columns[feature, i]
        _add_curve(total, values, knots[feature], heights[feature])
    return total[:rows] + np.float32(baseline)
