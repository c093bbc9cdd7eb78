"""The quality benchmark's peers. Each is tuned on the validation task, then fitted on all training events.

They learn from the liked pairs, as ones, and rank every item that the user has not seen.
"""

import io
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Benchmark, likes
from benchmarks.quality_scorer import score

Scorer = Callable[[np.ndarray], np.ndarray]  # (users,) rows to (users, items) scores

_VALIDATION_USERS = 3000
_BLOCK = 500


def popularity(liked: sp.csr_matrix) -> Scorer:
    counts = np.asarray(liked.sum(axis=0))
    return lambda users: counts.repeat(len(users), axis=0)


def implicit_als(liked: sp.csr_matrix, **settings: object) -> Scorer:
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(**settings, iterations=10, num_threads=1, random_state=0)
    model.fit(liked, show_progress=False)
    return lambda users: model.user_factors[users] @ model.item_factors.T


def irspack_ials(liked: sp.csr_matrix, **settings: object) -> Scorer:
    from irspack import IALSRecommender

    model = IALSRecommender(liked, **settings, train_epochs=10, n_threads=1, random_seed=0)
    with redirect_stdout(io.StringIO()):  # its progress bar
        return model.learn().get_score


def irspack_rp3beta(liked: sp.csr_matrix, **settings: object) -> Scorer:
    from irspack import RP3betaRecommender

    return RP3betaRecommender(liked, **settings, n_threads=1).learn().get_score


class Peer(NamedTuple):
    fit: Callable[..., Scorer]
    # Searched in turn, each over the best settings so far.
    grids: tuple[dict[str, list[object]], ...] = ()


PEERS = {
    "popularity": Peer(popularity),
    "implicit ALS": Peer(
        implicit_als,
        (
            {"factors": [64], "alpha": [2, 8, 30], "regularization": [15, 60]},
            {"regularization": [4, 200]},
            {"factors": [32, 256]},
        ),
    ),
    "irspack iALS": Peer(
        irspack_ials,
        (
            {"n_components": [64], "alpha0": [0.03, 0.1, 0.4], "reg": [0.002, 0.01]},
            {"reg": [0.0005, 0.03]},
            {"n_components": [32, 256]},
        ),
    ),
    "irspack RP3beta": Peer(
        irspack_rp3beta,
        (
            {"top_k": [200], "alpha": [0.5, 1.0], "beta": [0.0, 0.3, 0.6]},
            {"top_k": [30, 1000]},
            {"normalize_weight": [True]},
        ),
    ),
}


def measure(peer: Peer, benchmark: Benchmark) -> dict[str, object]:
    started = time.process_time()
    with threadpool_limits(1):
        settings = _tuned(peer, benchmark.validation())
        scores = _scores(peer, settings, benchmark, benchmark.test)
    return {**scores, "settings": settings, "cpu_seconds_with_tuning": round(time.process_time() - started)}


def _tuned(peer: Peer, task: Benchmark) -> dict[str, object]:
    users = task.test["user"].unique().sort().shuffle(seed=0).head(_VALIDATION_USERS)
    test = task.test.join(users.to_frame(), on="user", how="semi")
    best: dict[str, object] = {}
    best_ndcg = -1.0
    for grid in peer.grids:
        for settings in [best | dict(zip(grid, values, strict=True)) for values in product(*grid.values())]:
            if (ndcg := _scores(peer, settings, task, test)["ndcg"]) > best_ndcg:
                best, best_ndcg = settings, ndcg
    return best


def _scores(peer: Peer, settings: dict[str, object], task: Benchmark, test: pl.DataFrame) -> dict[str, float]:
    user_ids, item_ids = (task.train[column].unique().sort() for column in ("user", "item"))

    def matrix(events: pl.DataFrame) -> sp.csr_matrix:
        ends = user_ids.search_sorted(events["user"]), item_ids.search_sorted(events["item"])
        ones, shape = np.ones(len(events), np.float32), (len(user_ids), len(item_ids))
        return sp.csr_matrix((ones, tuple(end.to_numpy() for end in ends)), shape).sign()

    scorer, seen, k = peer.fit(matrix(likes(task.train)), **settings), matrix(task.train), task.k
    users = np.flatnonzero(user_ids.is_in(test["user"].unique().implode()))
    slates = []
    for block in np.split(users, range(_BLOCK, len(users), _BLOCK)):
        losses = -scorer(block)
        losses[seen[block].nonzero()] = np.inf
        best = np.argpartition(losses, k, axis=1)[:, :k]
        slates.append(np.take_along_axis(best, np.take_along_axis(losses, best, 1).argsort(1), 1))
    recommended = {
        "user": user_ids.gather(users.repeat(k)),
        "item": item_ids.gather(np.concatenate(slates).ravel()),
        "rank": np.tile(np.arange(1, k + 1), len(users)),
    }
    return score(pl.DataFrame(recommended), test, k)
