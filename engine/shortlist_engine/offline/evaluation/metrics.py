"""What an evaluation reports beside accuracy, and the intervals of it all."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from shortlist_engine.api import Floats, Rows
from shortlist_engine.offline.evaluation.report import Measure

Values = NDArray[np.float64]


def coverage(slates: Sequence[Rows], n_items: int) -> Measure:
    """The share of the items that anyone was given."""
    return Measure(value=len(np.unique(np.concatenate(slates))) / max(n_items, 1))


def novelty(slates: Sequence[Rows], popularity: Floats, n_users: int) -> Measure:
    """The mean of -log2(the share of users who like the item), counting at least one user."""
    surprise = np.log2(n_users / np.maximum(popularity, 1))
    return mean(np.array([surprise[slate].mean() for slate in slates if len(slate)] or [0], float))


def rmse(errors: Sequence[Floats]) -> Measure:
    """Over all ratings, from each user's errors. These go together, so the interval is taken over users."""
    squares = np.array([np.square(each, dtype=float).sum() for each in errors])
    counts = np.array([len(each) for each in errors])
    root = np.sqrt(squares.sum() / counts.sum())
    # The delta method, for the root of a ratio of two means.
    spread = mean((squares - root**2 * counts) / (2 * (root or 1) * counts.mean()))
    return Measure(value=root, margin=spread.margin)


def mean_by_user(values: Values, users: Rows) -> Measure:
    """Over all values. One user's go together, so the interval is taken over users, by the delta method."""
    places = np.unique(users, return_inverse=True)[1]
    residuals = np.bincount(places, values - values.mean()) / np.bincount(places).mean()
    return Measure(value=values.mean(), margin=mean(residuals).margin)


def mean(values: Values) -> Measure:
    """With Student's 95% interval, if there are two values or more."""
    count = len(values)
    margin = stdtrit(count - 1, 0.975) * values.std(ddof=1) / np.sqrt(count) if count > 1 else None
    return Measure(value=values.mean(), margin=margin)
