"""What rankers learn from: candidates and features from the earlier events, labels from the later ones."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shortlist_engine.api import Eligible, Examples, Floats, Query, Rows
from shortlist_engine.offline.training.queries import HoldoutQueries, row
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.pool import draw
from shortlist_engine.pipeline.score_cache import ScoreCache

_ROWS = 500_000
_MOST_POSITIVES = 20  # a query
_REPEATS = 10


class Drawn(NamedTuple):
    items: Rows
    features: Floats


def drawn(model: Model, plan: Plan, query: Query, eligible: Eligible) -> Drawn:
    """The pool that a request would get, and a few history items. No held-out event has a say in it."""
    cache = ScoreCache(plan.generators, model.known_items, query)
    pool = draw(cache, plan.depths, model.catalogue, eligible)
    # Requests may allow repeats or bring their own candidates, so rankers must learn what these are worth.
    repeats = np.random.default_rng(query.user).permutation(query.items)[:_REPEATS]
    items = np.concatenate([pool.items[np.argsort(-pool.scores, kind="stable")], repeats])
    return Drawn(items, model.features.of(cache, items))


def examples(model: Model, plan: Plan, holdout: HoldoutQueries, seed: int) -> Examples:
    later = holdout.split.later
    likes, histories = later.likes, later.histories
    negatives = int(np.clip(_ROWS // max(len(holdout), 1), 40, 100))

    def one(query: Query, eligible: Eligible) -> tuple[Floats, Floats, Floats] | None:
        items, features = drawn(model, plan, query, eligible)
        labels = row(likes, query.user, items)
        if not labels.any():
            return None
        # Keep the negatives that are hardest to tell apart most often, and all that were shown and ignored.
        chances = 1 / np.sqrt(np.arange(5, len(items) + 5))
        chances *= negatives / chances.sum()
        own = slice(later.starts[query.user], later.starts[query.user + 1])
        if len(refused := histories.items[own][histories.strengths[own] <= 0]):
            chances[np.isin(items, refused)] = 1
        chances[labels > 0] = _MOST_POSITIVES / np.count_nonzero(labels)
        kept = np.random.default_rng([seed, query.user]).random(len(items)) < chances
        kept[labels.argmax()] = True
        # A user with many later likes tells more than one with few, but far from in proportion.
        weights = np.maximum(1 / chances[kept], 1) * np.count_nonzero(labels) ** -0.7
        return features[kept], labels[kept], weights.astype(np.float32)

    found = [each for each in holdout.each(model, one) if each]
    whole = joined(found, model.features.names)
    usual = whole.weights[whole.labels > 0].mean() if found else 1
    return replace(whole, weights=whole.weights / usual, reach=(len(found) + 1) / (len(holdout) + 1))


def joined(found: list[tuple[Floats, Floats, Floats]], names: tuple[str, ...]) -> Examples:
    """From each query's features, labels and weights."""
    nothing = np.empty((0, len(names)), np.float32), *np.empty((2, 0), np.float32)
    features, labels, weights = map(np.concatenate, zip(nothing, *found, strict=True))
    starts = np.cumsum([0, *(len(each[1]) for each in found)], dtype=np.int32)
    return Examples(features, names, labels, weights, starts)
