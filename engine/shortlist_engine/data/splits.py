"""Ways to hold events out. Each gives a mask over `data.events`."""

import numpy as np
import scipy.sparse as sp

from shortlist_engine.data.dataset import Dataset
from shortlist_engine.kernels.arrays import Mask


def by_time(data: Dataset, share: float) -> Mask:
    """The newest events, from one point in time on."""
    times = data.events.times
    return times > np.nanquantile(times, 1 - share)


def last_items(data: Dataset) -> Mask:
    """Each user's latest liked item, unless it is their only one."""
    ends = data.sequences.indptr[1:][np.diff(data.sequences.indptr) > 1]
    chosen = np.zeros(data.sequences.nnz, bool)
    chosen[ends - 1] = True
    return _pairs(data, chosen)


def at_random(data: Dataset, share: float, seed: int) -> Mask:
    """A share of each user's liked items, never all of them."""
    rng = np.random.default_rng(seed)
    starts, lengths = data.sequences.indptr[:-1], np.diff(data.sequences.indptr)
    counts = np.minimum((lengths * share + rng.random(len(lengths))).astype(int), lengths - 1)
    users = np.repeat(np.arange(data.n_users), lengths)
    shuffled = np.argsort(users + rng.random(len(users)))
    return _pairs(data, shuffled - starts[users] < counts[users])


def _pairs(data: Dataset, chosen: Mask) -> Mask:
    """All events of the chosen entries of `data.sequences`, so that no pair is on both sides."""
    sequences = data.sequences
    marks = sp.csr_array((chosen, sequences.indices, sequences.indptr), sequences.shape).sorted_indices()
    return np.asarray(marks[data.events.users, data.events.items])
