"""Fits the item vectors of `rating_mf`: squared error over the observed ratings, with L2."""

from typing import Literal, TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import Floats, Run, Settings
from shortlist_plugins.shared.least_squares import Descent, Entries, solve_rows

_DESCENT = Descent(6, 1e-3)
_BLOCK = 65_536  # ratings that are predicted at once


class RatingSettings(Settings):
    factors: int = Field(32, ge=1, le=2048)
    """The length of z and w."""
    iterations: int = Field(10, ge=1, le=10_000)
    """Sweeps over the users and the items."""
    regularization: float = Field(13.0, ge=1e-3, le=1e6)
    """L2 on z and w. Ratings are scaled to a standard deviation of 1, so it suits any scale."""
    bias_regularization: float = Field(5.0, ge=1e-3, le=1e6)
    """L2 on the biases."""
    centre: Literal["biases", "item_means"] = "biases"
    """Learn a bias for each user and item, or take each item's mean rating as it is."""
    content_factors: int = Field(32, ge=0, le=2048)
    """The attributes are reduced to so many features. 0 leaves them out."""
    content_regularization: float = Field(6.0, ge=1e-3, le=1e6)
    """L2 on a user's taste for those features."""


class Baseline(TypedDict):
    """What predicts a rating when neither the user nor the item has any."""

    mean: float
    spread: float  # the ratings' standard deviation
    appeal: Floats  # (content factors,) what each adds to an item's bias


def train_items(
    ratings: sp.csr_array, content: Floats, config: RatingSettings, run: Run
) -> tuple[Baseline, Floats]:
    """Alternate between the users and the items, with a few conjugate-gradient steps for each.

    Each unknown is scaled by the root of its L2 weight, which makes every weight 1.
    """
    (n_users, n_items), factors = ratings.shape, config.factors
    mean, spread = float(ratings.data.mean(dtype=float)), float(ratings.data.std(dtype=float)) or 1.0
    entries = Entries(ratings.indptr, ratings.indices, np.ones_like(ratings.data), ratings.data)
    counts = np.bincount(ratings.indices, minlength=n_items)
    raters = np.repeat(np.arange(n_users), np.diff(ratings.indptr))
    order = ratings.indices.argsort(kind="stable")  # of the entries, item by item
    by_item = entries.transposed(n_items)
    model: Baseline = {"mean": mean, "spread": spread, "appeal": np.zeros(content.shape[1], np.float32)}

    # An item's unknowns are w and its bias; a user's are z, their bias and their taste.
    items = np.random.default_rng(run.seed).normal(0, 1, (n_items, factors + 1)).astype(np.float32)
    users = np.zeros((n_users, factors + 1 + content.shape[1]), np.float32)
    one = _bias_term(config)
    means = np.bincount(ratings.indices, ratings.data - mean, n_items) / counts.clip(1) / spread
    items[:, -1] = means = 0 if one else means * config.bias_regularization**0.5
    for sweep in range(config.iterations):
        vectors = item_vectors(items, content, model, config)
        gaps = (ratings.data - vectors[ratings.indices, -1]) / spread
        users = solve_rows(entries._replace(b=gaps), vectors[:, :-1], users, _DESCENT, run)

        for at in range(0, len(gaps), _BLOCK):  # what is left for the items' unknowns to explain
            block = slice(at, at + _BLOCK)
            own, rated = users[raters[block], factors:], ratings.indices[block]
            gaps[block] -= np.einsum("ij,ij->i", own, vectors[rated, factors:-1])
        gaps += one * items[ratings.indices, -1]
        terms = np.column_stack([users[:, :factors] / config.regularization, np.full(n_users, one)])
        items = solve_rows(by_item._replace(b=gaps[order]), terms, items, _DESCENT, run)

        if one:  # the part of the biases that the attributes foretell, so that it reaches unrated items too
            trusted = content.T * (counts / (counts + config.bias_regularization)).astype(np.float32)
            biases = one * items[:, -1] + content @ model["appeal"]
            appeal = np.linalg.solve(trusted @ content + np.eye(len(trusted)), trusted @ biases)
            model["appeal"] = appeal.astype(np.float32)
            items[:, -1] = np.where(counts > 0, (biases - content @ model["appeal"]) / one, 0)
        else:
            items[:, -1] = means
        run.progress((sweep + 1) / config.iterations)
    return model, item_vectors(items, content, model, config)


def item_vectors(items: Floats, content: Floats, model: Baseline, config: RatingSettings) -> Floats:
    """What a user's z, bias and taste multiply, and then the item's usual rating."""
    biases = items[:, -1] / config.bias_regularization**0.5 + content @ model["appeal"]
    parts = [
        items[:, :-1] / config.regularization,
        np.full(len(items), _bias_term(config)),
        content / config.content_regularization**0.5,
        model["mean"] + model["spread"] * biases,
    ]
    return np.column_stack(parts).astype(np.float32)


def _bias_term(config: RatingSettings) -> float:
    return config.bias_regularization**-0.5 if config.centre == "biases" else 0.0
