"""The scale that ratings are on."""

from typing import NamedTuple

import numpy as np

from shortlist_engine.data.inference.poll import FEW, MINORITY, Poll, few_of

_TOPS = (1, 5, 10, 20, 100)


class Scale(NamedTuple):
    bottom: float = 1
    top: float = 5
    zero_is_unrated: bool = True
    negative_is_unrated: bool = False
    amounts: bool = False  # they are no ratings at all, but plays, hours or the like


def rating_scale(ratings: Poll, users: int, may_be_amounts: bool) -> Scale:
    """The smallest usual scale that holds the ratings, so that a file of fours and fives has no dislikes."""
    values = ratings.values
    if np.count_nonzero(values) <= few_of(users):
        return Scale()
    positive = ratings.where(values > 0)
    negative = not ratings.rare(values < 0, below=0.05)
    # Some exports write -1 for "seen but not rated".
    unrated = (
        negative
        and ratings.where(values < 0).median() == -1
        and bool(positive)
        and positive.quantile(0.8) > 2
    )
    if (negative and not unrated) or not positive:
        sizes = Poll(np.abs(values), ratings.users, ratings.votes)
        top = _top(sizes, (1, 2, 3, *_TOPS[1:]))
        return Scale(-top, top, zero_is_unrated=False)

    top = _top(positive, _TOPS)
    if may_be_amounts and _are_amounts(positive, top):
        return Scale(amounts=True)
    on_scale = positive.where(positive.values <= top)
    step = next((step for step in (1, 0.5) if on_scale.rare(on_scale.values % step != 0, below=0.05)), 0)
    if top == 1 or not step:
        return Scale(0, top, False, unrated)
    # Stars start at one. A longer scale may start at 0, and then zeros are about as common as ones.
    zeros, ones = ratings.share(values == 0), ratings.share(values == step)
    if top > 5 and zeros <= 2 * ones and not ratings.rare(values == 0, below=0.002):
        return Scale(0, top, False, unrated)
    return Scale(step, top, top <= 10 or zeros > MINORITY, unrated)


def _top(ratings: Poll, tops: tuple[int, ...]) -> float:
    """Ratings past a top are strays if they are a minority, and do not simply go on from it."""
    values = ratings.values
    for top in tops:
        just_past = (values > top) & (values <= max(1.5 * top, top + 2))
        if ratings.share(values > top) <= MINORITY and ratings.rare(just_past, below=0.02):
            return top
    return ratings.quantile(0.99)


def _are_amounts(ratings: Poll, top: float) -> bool:
    """Amounts fit no scale, or crowd at the foot of one and trail off far above."""
    past = ratings.values > top
    trailing = ratings.share(past) >= 0.01 and ratings.people(past) > FEW
    median = ratings.median()
    return top > _TOPS[-1] or (top >= 10 and median < top / 4) or (trailing and median < max(top / 2, 2))
