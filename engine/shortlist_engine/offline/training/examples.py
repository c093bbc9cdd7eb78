"""What rankers learn from: a moment's candidates and features, labelled with what the user did next."""

from dataclasses import replace

import numpy as np

from shortlist_engine.api import Examples, Floats, Rows
from shortlist_engine.offline.training.replay import Case, Replay
from shortlist_engine.pipeline import pool
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.score_cache import ScoreCache

_ROWS = 500_000
_MOST_POSITIVES = 20  # a query
_REPEATS = 10


def drawn(case: Case) -> tuple[Rows, Floats]:
    """The pool that a request would get, best first, and its features. No later event has a say in them."""
    model, plan, query = case.model, case.plan, case.query
    cache = ScoreCache(plan.generators, model.known_items, query, plan.trained)
    proposed = pool.proposes_repeats(cache, plan.depths)
    found = pool.draw(cache, plan.depths, model.catalogue, case.eligible(repeats=proposed))
    items = found.items[np.argsort(-found.scores, kind="stable")]
    if not proposed:  # Requests may still allow repeats or bring them, so rankers must learn their worth.
        items = np.append(items, np.random.default_rng(case.number).permutation(query.items)[:_REPEATS])
    return items, model.features.of(cache, items)


def negative_chances(candidates: int, wanted: int) -> np.ndarray:
    """The chance of keeping each of a pool, best first. Those hardest to tell apart are kept most often."""
    chances = 1 / np.sqrt(np.arange(5, candidates + 5))
    return np.minimum(chances * wanted / chances.sum(), 1)


def examples(model: Model, plan: Plan, replay: Replay, seed: int) -> Examples:
    negatives = int(np.clip(_ROWS // max(len(replay), 1), 40, 100))

    def one(case: Case) -> tuple[Floats, Floats, Floats] | None:
        if not len(case.query.items):
            return None
        items, features = drawn(case)
        labels = case.labels(items)
        if not labels.any():
            return None
        chances = negative_chances(len(items), negatives)
        chances[labels > 0] = _MOST_POSITIVES / np.count_nonzero(labels)
        kept = np.random.default_rng([seed, case.number]).random(len(items)) < chances
        kept[labels.argmax()] = True
        weights = np.maximum(1 / chances[kept], 1) * case.hit_weight
        return features[kept], labels[kept], weights.astype(np.float32)

    found = [each for each in replay.each(model, plan, one) if each]
    whole = joined(found, model.features.names)
    usual = whole.weights[whole.labels > 0].sum() / len(found) if found else 1
    return replace(whole, weights=whole.weights / usual, reach=(len(found) + 1) / (len(replay) + 1))


def joined(found: list[tuple[Floats, Floats, Floats]], names: tuple[str, ...]) -> Examples:
    """From each query's features, labels and weights."""
    nothing = np.empty((0, len(names)), np.float32), *np.empty((2, 0), np.float32)
    features, labels, weights = map(np.concatenate, zip(nothing, *found, strict=True))
    starts = np.cumsum([0, *(len(each[1]) for each in found)], dtype=np.int32)
    return Examples(features, names, labels, weights, starts)
