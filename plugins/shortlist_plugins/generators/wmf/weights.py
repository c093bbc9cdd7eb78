"""What an observed pair weighs, in training and in a request."""

from typing import NamedTuple

import numpy as np

from shortlist_engine.api import Floats, Rows, kernel
from shortlist_plugins.shared.conjugate_gradients import fold_in


class Weighting(NamedTuple):
    """The settings of the same names. Kernels take them one by one."""

    confidence: float
    w0: float
    activity: float
    to_strength: bool  # whether the target is the strength, and not 1


@kernel
def weigh(
    bounds: Rows,
    items: Rows,
    strengths: Floats,
    rarity: Floats,
    confidence: float,
    w0: float,
    activity: float,
    to_strength: bool,
) -> tuple[Floats, Floats]:
    """For histories end to end: each entry's weight beyond w0, and its whole weight times its target.

    The last `rarity` is that of any newer item. At strength 0, a pair is as if unobserved.
    """
    a, b = np.empty(len(items), np.float32), np.empty(len(items), np.float32)
    for user in range(len(bounds) - 1):
        total = 0.0
        for at in range(bounds[user], bounds[user + 1]):
            total += strengths[at]
        scale = confidence * max(total, 1.0) ** -activity
        for at in range(bounds[user], bounds[user + 1]):
            a[at] = scale * strengths[at] * rarity[min(items[at], len(rarity) - 1)]
            b[at] = (a[at] + min(strengths[at], 1) * w0) * (strengths[at] if to_strength else 1)
    return a, b


@kernel
def weigh_one(
    items: Rows,
    strengths: Floats,
    rarity: Floats,
    confidence: float,
    w0: float,
    activity: float,
    to_strength: bool,
) -> tuple[Floats, Floats]:
    """`weigh` for one history."""
    bounds = np.zeros(2, np.int32)
    bounds[1] = len(items)
    return weigh(bounds, items, strengths, rarity, confidence, w0, activity, to_strength)


@kernel
def user_vector(
    vectors: Floats,
    items: Rows,
    strengths: Floats,
    rarity: Floats,
    confidence: float,
    w0: float,
    activity: float,
    to_strength: bool,
) -> Floats:
    """The fold-in of one history, whose items have these vectors."""
    a, b = weigh_one(items, strengths, rarity, confidence, w0, activity, to_strength)
    return fold_in(vectors, a, b)
