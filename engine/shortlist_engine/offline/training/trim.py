"""Drops what costs time and adds nothing: signals that the rankers need not read, candidates that never win.

A quick linear model stands in for the rankers here, since its curvature tells what each signal is worth
without fitting again. Nothing reads the clock, so the same data gives the same pipeline.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from shortlist_engine.api import Component, Dataset, Floats, Generator, VectorIndex
from shortlist_engine.offline.training.examples import negative_chances
from shortlist_engine.offline.training.replay import Case, K, Replay
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import DEPTH, Plan
from shortlist_engine.pipeline.pool import draw
from shortlist_engine.pipeline.score_cache import ScoreCache
from shortlist_engine.pipeline.signals import LATEST, Signal, View
from shortlist_engine.pipeline.stage import Stage
from shortlist_engine.snapshots import Defaults

_QUERIES = 4000
_NEGATIVES = 80  # of each, to weigh the signals by
_WHOLE_POOLS = 1000  # to choose the depths by
_DEPTHS = (60, 40, 25, 10, 0)
_LOSS = 0.015  # of the weight of the best candidates may go unproposed
_REPEATING = 0.005  # the share of moments at which users must come back to an item
_WORTH = 0.002  # a signal must bring this share of what all of them tell


class _Sample(NamedTuple):
    """A moment's right answers, and some of its other candidates."""

    features: Floats  # (rows, features)
    taken: Floats  # (rows,) the weight of a right answer, or 0
    offsets: Floats  # (rows,) −log of the chance that the row was sampled


class _Pool(NamedTuple):
    """All of a moment's new candidates."""

    features: Floats  # (candidates, features)
    ranks: Floats  # (candidates, generators) from 0; DEPTH if it did not propose the candidate


def trim(data: Dataset, components: Mapping[str, Component], replay: Replay) -> Defaults:
    stages = Model.of(data, components, Defaults(candidates={}, fast="")).generators
    # With no feed to replay, the rankers cannot learn what a live signal is worth.
    stages = {n: each for n, each in stages.items() if len(replay.feed.times) or not each.follows} or stages
    generators = {name: stage.component for name, stage in stages.items()}
    own = [name for name, each in generators.items() if each.repeats]
    others = [name for name in generators if name not in own]
    sources = [name for name in others if generators[name].personal or stages[name].follows] or others or own
    fast = next((name for name in sources if generators[name].personal), sources[0])

    def defaults(depths: Mapping[str, int], signals: Iterable[Signal]) -> Defaults:
        return Defaults(candidates=dict(depths), signals=[*map(str, signals)], fast=fast)

    repeats = dict.fromkeys(own if _repeats_matter(data, replay) else (), DEPTH)
    signals = _possible_signals(stages, data.ordered, bool(repeats))
    whole = defaults(dict.fromkeys(sources, _DEPTHS[0]) | repeats, signals)
    model = Model.of(data, generators, whole)

    def probe(case: Case) -> tuple[_Sample, _Pool | None] | None:
        if not len(case.query.items):
            return None
        cache = ScoreCache(case.plan.generators, {}, case.query, case.plan.trained)
        pool = draw(cache, whole.candidates, data.catalogue, case.eligible(bool(repeats)), DEPTH)
        items = pool.items[np.argsort(-pool.scores, kind="stable")]
        if not (taken := (case.labels(items) > 0) * np.float32(case.hit_weight)).any():
            return None
        features, rng = model.features.of(cache, items), np.random.default_rng(case.number)
        chances = np.where(taken > 0, 1, negative_chances(len(items), _NEGATIVES))
        kept = rng.random(len(items)) < chances
        sample = _Sample(features[kept], taken[kept], -np.log(chances[kept]).astype(np.float32))
        if rng.random() * len(asked) > _WHOLE_POOLS:
            return sample, None
        ranks = pool.ranks(items, DEPTH)
        new = (ranks[:, len(sources) :] == DEPTH).all(axis=1)
        return sample, _Pool(features[new], ranks[new, : len(sources)])

    asked = replay[:_QUERIES]
    probes = [each for each in asked.each(model, Plan.of(model, whole.candidates), probe) if each]
    if len(probes) < 50:
        simple = (signal for signal in signals if signal.view is View.WHOLE)
        return defaults(dict.fromkeys([*sources, *repeats], DEPTH), simple)
    features, taken, offsets = map(np.concatenate, zip(*(sample for sample, _ in probes), strict=True))
    starts = np.cumsum([0, *(len(sample.taken) for sample, _ in probes)])
    typical = np.abs(features).sum(axis=0) / np.maximum(np.count_nonzero(features, axis=0), 1)

    def squashed(features: Floats) -> Floats:
        return np.arcsinh(features / (typical + 1e-30).astype(np.float32))

    weights, curvature, gain = _softmax_fit(
        squashed(features), taken / taken.sum() * len(probes), offsets, starts
    )
    vital = {name for name in sources if generators[name].cold_start}
    columns = {s: np.flatnonzero([each == s for each in model.features.sources]) for s in signals}
    # With repeats or order, much of the gain is easy, and the rest is spread thin over near twins.
    care = 3 if repeats or data.ordered else 1
    bar = max(_WORTH * gain / care, 1.5)
    kept = _signals(columns, {*map(Signal, vital)}, weights, curvature, bar)
    best = [pool.ranks[np.argsort(-squashed(pool.features) @ weights)[:K]] for _, pool in probes if pool]
    worth = np.concatenate([1 / np.log2(np.arange(len(each)) + 2) for each in best])
    # Asking a generator costs about as much as scoring 30 candidates, and a vector search three times that.
    fees = [
        90 if any(isinstance(v, VectorIndex) for v in generators[name].state.values()) else 30
        for name in sources
    ]
    worth /= worth.sum() or 1
    depths = _depths(
        np.concatenate(best), worth, fees, [name in vital for name in sources], _LOSS / care**0.5
    )
    return defaults(dict(zip(sources, depths, strict=True)) | repeats, kept)


def _repeats_matter(data: Dataset, replay: Replay) -> bool:
    """Whether users come back to their items often enough to learn from."""
    model = Model.of(data, {}, Defaults(candidates={}, fast=""))
    again = replay[:1000].each(
        model, Plan({}, {}), lambda case: len(case.wanted(False)) < len(case.next_items)
    )
    return sum(again) > _REPEATING * len(again)


def _possible_signals(stages: Mapping[str, Stage[Generator]], ordered: bool, repeats: bool) -> list[Signal]:
    others = {name: stage for name, stage in stages.items() if not stage.component.repeats}
    signals = [Signal(name) for name in others]
    signals += [
        Signal(n, view)
        for n, each in others.items()
        for view in LATEST
        if ordered and each.component.personal
    ]
    signals += [Signal(name, View.DETAILS) for name, each in others.items() if each.component.details]
    for name, stage in stages.items() if repeats else ():
        # Live neighbours of a repeat would mostly echo the user's own events, which a guest's are not among.
        if not (stage.follows and stage.component.personal):
            signals.append(Signal(name, View.WHOLE, True))
            if ordered and stage.slow and stage.component.personal:
                signals.append(Signal(name, View.LAST, True))
        # A personal generator's details may depend on the other candidates, and a live one's would echo.
        if stage.component.details and (
            stage.component.repeats or (stage.slow and not stage.component.personal)
        ):
            signals.append(Signal(name, View.DETAILS, True))
    return signals


def _softmax_fit(
    x: Floats, taken: Floats, offsets: Floats, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Which of a query's candidates is taken, by Newton's method. Gives the weights, Hessian and gain."""
    firsts, lengths = starts[:-1], np.diff(starts)
    counts = np.add.reduceat(taken, firsts)
    ridge = 3 * np.eye(x.shape[1])

    def evaluated(weights: np.ndarray) -> tuple[float, Floats]:
        scores = x @ weights.astype(np.float32) + offsets
        p = np.exp(scores - np.repeat(np.maximum.reduceat(scores, firsts), lengths))
        p /= np.repeat(np.add.reduceat(p, firsts), lengths)
        gain = taken @ np.log(p + 1e-30) - weights @ ridge @ weights / 2
        return float(gain), p

    weights = np.zeros(x.shape[1])
    gain, p = evaluated(weights)
    at_random = gain
    for _ in range(12):
        expected = p * np.repeat(counts, lengths)
        means = np.add.reduceat(x * p[:, None], firsts)
        curvature = (x.T * expected) @ x - (means.T * counts) @ means + ridge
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


def _signals(
    columns: Mapping[Signal, np.ndarray],
    vital: set[Signal],
    weights: np.ndarray,
    curvature: np.ndarray,
    bar: float,
) -> list[Signal]:
    """Drop the signal that would be missed least, again and again. The loss of one is its Wald statistic."""
    kept, spread = list(columns), np.linalg.inv(curvature)
    while len(kept) > 1 and (droppable := [signal for signal in kept if signal not in vital]):
        own = {signal: columns[signal] for signal in droppable}
        pulls = {signal: np.linalg.solve(spread[np.ix_(at, at)], weights[at]) for signal, at in own.items()}
        least = min(droppable, key=lambda signal: weights[own[signal]] @ pulls[signal])
        at = own[least]
        if weights[at] @ pulls[least] / 2 > bar:
            break
        kept.remove(least)
        weights = weights - spread[:, at] @ pulls[least]
        spread = spread - spread[:, at] @ np.linalg.solve(spread[np.ix_(at, at)], spread[at])
    return kept


def _depths(
    ranks: np.ndarray, worth: np.ndarray, fees: list[int], vital: list[bool], loss: float
) -> list[int]:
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
            if depth < depths[each]
            and (depth or not vital[each])
            and (left := cover(each, depth)) >= 1 - loss
        ]
        if not cuts:
            break
        _, generator, depth = min(cuts)
        depths[generator] = depth
    # The widest gives enough that any k up to DEPTH is met from the same pool.
    depths[np.argmax(worth @ (ranks < depths))] = DEPTH
    return [int(depth) for depth in depths]
