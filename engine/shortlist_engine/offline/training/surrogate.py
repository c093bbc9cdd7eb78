"""A quick linear model that stands in for the rankers, and tells what any part of a pipeline is worth.

Its curvature gives the weights that it would have with fewer signals, without fitting again.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from shortlist_engine.api import Floats, Mask, kernel, top_k
from shortlist_engine.offline.training.replay import K

Starts = NDArray[np.int64]


class Sample(NamedTuple):
    """A moment's right answers, and some of its other candidates."""

    features: Floats  # (rows, features)
    taken: Floats  # (rows,) the weight of a right answer, or 0
    offsets: Floats  # (rows,) −log of the chance that the row was sampled


class WholePool(NamedTuple):
    """All of a moment's candidates."""

    features: Floats  # (candidates, features)
    ranks: Floats  # (candidates, sources) each one's place in each source's list, from 0; or ∞
    repeats: Mask  # (candidates,)


class Surrogate:
    def __init__(self, samples: Sequence[Sample], pools: Sequence[WholePool]) -> None:
        features, taken, offsets = map(np.concatenate, zip(*samples, strict=True))
        typical = np.abs(features).sum(axis=0) / np.maximum(np.count_nonzero(features, axis=0), 1)
        typical = (typical + 1e-30).astype(np.float32)
        taken *= len(samples) / taken.sum()
        weights, self._curvature, self._gain = _softmax_fit(
            np.arcsinh(features / typical), taken, offsets, _starts([each.taken for each in samples])
        )
        self._pulls = self._curvature @ weights
        self._columns = np.arcsinh(np.concatenate([each.features for each in pools]) / typical).T.copy()
        self._ranks = np.concatenate([each.ranks for each in pools]).T.copy()
        self._repeats = np.concatenate([each.repeats for each in pools])
        self._starts = _starts([each.repeats for each in pools])
        scores = weights.astype(np.float32) @ self._columns
        self._chances = _softmax(scores, self._starts)
        self._best = self._expected(scores, np.ones(len(scores), bool))

    def proposed(self, depths: Sequence[int]) -> Mask:
        """The new candidates that the sources give at these depths."""
        return (self._ranks < np.array(depths, np.float32)[:, None]).any(axis=0) & ~self._repeats

    def pool_size(self, proposed: Mask) -> float:
        return np.count_nonzero(proposed) / (len(self._starts) - 1)

    def scores(self, columns: NDArray[np.intp]) -> Floats:
        """Of every candidate, by a model that has only those columns."""
        weights = np.zeros(len(self._columns), np.float32)
        weights[columns] = np.linalg.solve(self._curvature[np.ix_(columns, columns)], self._pulls[columns])
        return _weighed(self._columns, weights)

    def quality(self, scores: Floats, proposed: Mask, columns: int) -> float:
        """The expected DCG, as a share of that with everything: the mean with repeats and without."""
        shares = self._expected(scores, proposed) / np.maximum(self._best, 1e-30)
        # A column of noise would seem to add about so much, since the chances were fitted on it too.
        return float(shares.mean()) - columns / max(4 * self._gain, 100)

    def _expected(self, scores: Floats, proposed: Mask) -> NDArray[np.float64]:
        ways = [proposed & ~self._repeats, *([proposed | self._repeats] if self._repeats.any() else [])]
        return np.array([_dcg(scores, self._chances, each, self._starts) for each in ways])


def _starts(parts: Sequence[np.ndarray]) -> Starts:
    return np.cumsum([0, *map(len, parts)])


def _softmax(scores: Floats, starts: Starts) -> Floats:
    firsts, lengths = starts[:-1], np.diff(starts)
    powers = np.exp(scores - np.repeat(np.maximum.reduceat(scores, firsts), lengths))
    return powers / np.repeat(np.add.reduceat(powers, firsts), lengths)


def _softmax_fit(
    x: Floats, taken: Floats, offsets: Floats, starts: Starts
) -> tuple[np.ndarray, np.ndarray, float]:
    """Which of a query's candidates is taken, by Newton's method. Gives the weights, Hessian and gain."""
    firsts, lengths = starts[:-1], np.diff(starts)
    counts = np.add.reduceat(taken, firsts)
    ridge = 3 * np.eye(x.shape[1])

    def evaluated(weights: np.ndarray) -> tuple[float, Floats]:
        p = _softmax(x @ weights.astype(np.float32) + offsets, starts)
        return float(taken @ np.log(p + 1e-30) - weights @ ridge @ weights / 2), p

    weights = np.zeros(x.shape[1])
    gain, p = evaluated(weights)
    at_random = gain
    for _ in range(12):
        expected = p * np.repeat(counts, lengths)
        means = sp.csr_array((p, np.arange(len(p)), starts)) @ x
        scaled = x * np.sqrt(expected)[:, None]
        curvature = scaled.T @ scaled - (means.T * counts) @ means + ridge
        slope = (taken - expected) @ x - ridge @ weights
        step = np.linalg.solve(curvature, slope)
        if slope @ step < 1e-3 * (gain - at_random):
            break
        for _ in range(10):  # A whole step overshoots where one signal all but settles the answer.
            if (tried := evaluated(weights + step))[0] > gain:
                weights, (gain, p) = weights + step, tried
                break
            step /= 2
    return weights, curvature, gain - at_random


@kernel
def _weighed(columns: Floats, weights: Floats) -> Floats:
    """weights @ columns, reading only the columns that count."""
    scores = np.zeros(columns.shape[1], np.float32)
    for at in np.flatnonzero(weights):
        column, weight = columns[at], weights[at]
        for row in range(len(scores)):
            scores[row] += weight * column[row]
    return scores


@kernel
def _dcg(scores: Floats, chances: Floats, allowed: Mask, starts: Starts) -> float:
    """Σ chance / log2(2 + place), over each pool's K best allowed candidates."""
    total, discounts = 0.0, 1 / np.log2(np.arange(K) + 2)
    for pool in range(len(starts) - 1):
        rows = slice(starts[pool], starts[pool + 1])
        values = np.where(allowed[rows], scores[rows], np.float32(-np.inf))
        best, _ = top_k(np.empty(0, np.int32), values, np.empty(0, np.bool_), K, -np.inf)
        for place, row in enumerate(best):
            total += chances[starts[pool] + row] * discounts[place]
    return total
