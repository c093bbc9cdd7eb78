"""Drops what costs time and adds nothing: signals that the rankers need not read, candidates that never win.

A quick linear model stands in for the rankers here, since its curvature tells what each signal is worth
without fitting again. Nothing reads the clock, so the same data gives the same pipeline.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shortlist_engine.api import Component, Dataset, Eligible, Floats, Generator, Mask, Query, VectorIndex
from shortlist_engine.offline.training.queries import HoldoutQueries, K, row
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import DEPTH
from shortlist_engine.pipeline.pool import draw
from shortlist_engine.pipeline.score_cache import ScoreCache
from shortlist_engine.pipeline.signals import LATEST, Signal, View
from shortlist_engine.snapshots import Defaults

_QUERIES = 4000
_DEPTHS = (60, 40, 25, 10, 0)
_COVER = 0.985  # of the weight of the best candidates must still be proposed
_WORTH = 0.002  # a signal must bring this share of what all of them tell


class _Probe(NamedTuple):
    features: Floats  # (candidates, features)
    taken: Mask  # (candidates,)
    ranks: np.ndarray  # (candidates, generators) from 0; DEPTH if it did not propose the candidate


def trim(data: Dataset, components: Mapping[str, Component], holdout: HoldoutQueries) -> Defaults:
    generators = {name: each for name, each in components.items() if isinstance(each, Generator)}
    personal = [name for name, generator in generators.items() if generator.personal] or list(generators)
    more = [str(Signal(name, view)) for name in personal for view in LATEST if data.ordered]
    more += [str(Signal(name, View.DETAILS)) for name in personal if generators[name].details]
    whole = Defaults(
        candidates=dict.fromkeys(personal, _DEPTHS[0]), signals=[*generators, *more], fast=personal[0]
    )
    model = Model.of(data, generators, whole)

    def probe(query: Query, eligible: Eligible) -> _Probe | None:
        cache = ScoreCache(model.generators, {}, query)
        pool = draw(cache, whole.candidates, data.catalogue, eligible, DEPTH)
        taken = row(holdout.split.truth, query.user, pool.items) > 0
        return (
            _Probe(model.features.of(cache, pool.items), taken, pool.ranks(pool.items, DEPTH))
            if taken.any()
            else None
        )

    probes = [each for each in holdout[:_QUERIES].each(model, probe) if each]
    if len(probes) < 50:
        return Defaults(candidates=dict.fromkeys(personal, DEPTH), signals=list(generators), fast=personal[0])
    features, taken, ranks = map(np.concatenate, zip(*probes, strict=True))
    starts = np.cumsum([0, *(len(each.taken) for each in probes)])

    scores, weights, curvature, gain = _softmax_fit(features, taken, starts)
    groups = np.array([name.partition(":")[0] for name in model.features.names])
    vital = {name for name in personal if generators[name].cold_start}
    signals = _signals(whole.signals, vital, groups, weights, curvature, max(_WORTH * gain, 1.5))

    best = [start + np.argsort(-scores[start:end])[:K] for start, end in pairwise(starts)]
    worth = np.concatenate([1 / np.log2(np.arange(len(each)) + 2) for each in best])
    # Asking a generator costs about as much as scoring 30 candidates, and a vector search three times that.
    fees = [
        90 if any(isinstance(v, VectorIndex) for v in generators[name].state.values()) else 30
        for name in personal
    ]
    depths = _depths(
        ranks[np.concatenate(best)], worth / worth.sum(), fees, [name in vital for name in personal]
    )
    return Defaults(candidates=dict(zip(personal, depths, strict=True)), signals=signals, fast=personal[0])


def _softmax_fit(
    features: Floats, taken: Mask, starts: np.ndarray
) -> tuple[Floats, np.ndarray, np.ndarray, float]:
    """Which of a query's candidates is taken, by Newton's method. Gives scores, weights, Hessian and gain."""
    typical = np.abs(features).sum(axis=0) / np.maximum(np.count_nonzero(features, axis=0), 1)
    x = np.arcsinh(features / (typical + 1e-30)).astype(np.float32)
    firsts, lengths = starts[:-1], np.diff(starts)
    counts = np.add.reduceat(taken.astype(np.float32), firsts)
    weights, ridge = np.zeros(x.shape[1]), 3 * np.eye(x.shape[1])
    for step in (0.5, 0.7, 1, 1, 1, 1, 0):
        scores = x @ weights.astype(np.float32)
        p = np.exp(scores - np.repeat(np.maximum.reduceat(scores, firsts), lengths))
        p /= np.repeat(np.add.reduceat(p, firsts), lengths)
        expected = p * np.repeat(counts, lengths)
        means = np.add.reduceat(x * p[:, None], firsts)
        curvature = (x.T * expected) @ x - (means.T * counts) @ means + ridge
        weights += step * np.linalg.solve(curvature, (taken - expected) @ x - ridge @ weights)
    return scores, weights, curvature, float(np.log(p[taken] + 1e-30).sum() + counts @ np.log(lengths))


def _signals(
    signals: list[str],
    vital: set[str],
    groups: np.ndarray,
    weights: np.ndarray,
    curvature: np.ndarray,
    bar: float,
) -> list[str]:
    """Drop the signal that would be missed least, again and again. The loss of one is its Wald statistic."""
    kept, spread = list(signals), np.linalg.inv(curvature)
    while len(kept) > 1 and (droppable := [signal for signal in kept if signal not in vital]):
        own = {signal: np.flatnonzero(groups == signal) for signal in droppable}
        pulls = {signal: np.linalg.solve(spread[np.ix_(at, at)], weights[at]) for signal, at in own.items()}
        least = min(droppable, key=lambda signal: weights[own[signal]] @ pulls[signal])
        at = own[least]
        if weights[at] @ pulls[least] / 2 > bar:
            break
        kept.remove(least)
        weights = weights - spread[:, at] @ pulls[least]
        spread = spread - spread[:, at] @ np.linalg.solve(spread[np.ix_(at, at)], spread[at])
    return kept


def _depths(ranks: np.ndarray, worth: np.ndarray, fees: list[int], vital: list[bool]) -> list[int]:
    """Make the cut that loses least for the time that it saves, for as long as the best are still covered."""
    depths = np.full(len(fees), _DEPTHS[0])

    def cover(generator: int, depth: int) -> float:
        return float(worth @ (ranks < np.where(np.arange(len(fees)) == generator, depth, depths)).any(axis=1))

    while True:
        now = cover(0, depths[0])
        cuts = [
            ((now - left + 1e-6) / (depths[each] - depth + fees[each] * (depth == 0)), each, depth)
            for each in range(len(fees))
            for depth in _DEPTHS
            if depth < depths[each] and (depth or not vital[each]) and (left := cover(each, depth)) >= _COVER
        ]
        if not cuts:
            break
        _, generator, depth = min(cuts)
        depths[generator] = depth
    # The widest gives enough that any k up to DEPTH is met from the same pool.
    depths[np.argmax(worth @ (ranks < depths))] = DEPTH
    return [int(depth) for depth in depths]
