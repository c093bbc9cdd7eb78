"""Reordering for rules. Each builds on the order that it is given, which may no longer be by score."""

import numpy as np

from shortlist_engine.api import Candidates, Floats, Mask, Rows, Ruling
from shortlist_plugins.shared.scale import spread


def unchanged(candidates: Candidates) -> Ruling:
    return Ruling(np.arange(len(candidates.items), dtype=np.int32))


def scores_by_position(candidates: Candidates) -> Floats:
    """(n,) the scores in descending order: the first place gets the highest, whichever item holds it."""
    return -np.sort(-candidates.scores)


def boosted(candidates: Candidates, amounts: np.ndarray) -> Ruling:
    """Add (n,) standard deviations of the scores. Items that gain the same keep their order."""
    boosts = amounts.astype(np.float32) * spread(candidates.scores)
    return Ruling((-(scores_by_position(candidates) + boosts)).argsort(kind="stable"), boosts)


def pinned(candidates: Candidates) -> Mask:
    """(n,) those that an earlier rule has fixed in place, other than the buried ones at the end."""
    if candidates.fixed is None:
        return np.zeros(len(candidates.items), bool)
    return candidates.fixed & ~np.logical_and.accumulate(candidates.fixed[::-1])[::-1]


def placed(order: np.ndarray, places: dict[int, int]) -> Rows:
    """`order`, with each candidate in `places` moved to its place from 0, or to the next that is free."""
    moved = sorted(places, key=places.__getitem__)
    stays = np.ones(order.max() + 1, bool)
    stays[moved] = False
    result, after = order[stays[order]].tolist(), 0
    for position in moved:
        after = max(places[position], after) + 1
        result.insert(after - 1, position)
    return np.array(result, np.int32)
