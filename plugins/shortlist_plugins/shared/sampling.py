"""The queries on which a vector index measures its recall."""

from collections.abc import Iterator

import numpy as np

from shortlist_engine.api import Dataset, Query


def sample_queries(data: Dataset, seed: int, count: int = 512) -> Iterator[Query]:
    """Random users who liked something. Each is made on demand, since an exact index asks for none."""
    users = np.random.default_rng(seed).permutation(np.flatnonzero(np.diff(data.likes.indptr)))
    return map(data.query, users[:count].tolist())
