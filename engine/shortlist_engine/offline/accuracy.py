"""The ranking metrics of trec_eval, cut at k. Training and evaluation both use them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.api import Rows


def accuracy(slates: Sequence[Rows], truths: Sequence[Rows], k: int) -> dict[str, NDArray[np.float64]]:
    """(users,) values by metric. Each user has distinct items, best first, and at least one right answer."""
    hits = np.zeros((len(slates), k), bool)
    for row, slate, truth in zip(hits, slates, truths, strict=True):
        row[: len(slate)] = np.isin(slate[:k], truth)
    wanted = np.array([len(np.unique(truth)) for truth in truths])
    ranks, found = np.arange(1, k + 1), hits.sum(axis=1)
    discounts = 1 / np.log2(ranks + 1)
    return {
        "recall": found / wanted,
        "precision": found / k,
        "hit_rate": np.minimum(found, 1.0),
        "ndcg": hits @ discounts / discounts.cumsum()[np.minimum(wanted, k) - 1],
        "map": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / wanted,
        "mrr": (hits / ranks).max(axis=1),
    }
