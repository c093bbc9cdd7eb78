"""Whether the order of a history says anything about what comes next."""

import numpy as np

from shortlist_engine.data.dataset import Dataset

_SAMPLE = 3000
_USERS = 50_000


def order_matters(data: Dataset) -> bool:
    """True if users' latest items are clearly more like the one before than like a random earlier one."""
    rng = np.random.default_rng(0)
    sequences = data.sequences
    lengths = np.diff(sequences.indptr)
    users = rng.permutation(np.flatnonzero(lengths >= 4))[:_SAMPLE]
    if len(users) < 30:
        return not np.isnan(data.now)
    # Each gives their latest item, and where users are few, those before it too.
    back = np.arange(_SAMPLE // len(users))
    which, back = np.nonzero(back < lengths[users, None] - 3)
    starts, at = sequences.indptr[users[which]], sequences.indptr[users[which] + 1] - 1 - back
    last, before = sequences.indices[at], sequences.indices[at - 1]
    earlier = sequences.indices[rng.integers(starts, at - 1)]
    if np.isnan(data.now) and _sorted_by_id(data.catalogue.ids.take(before), data.catalogue.ids.take(last)):
        return False

    # The sampled users come first, so that each pair's own user is always there to be left out.
    others = np.setdiff1d(rng.permutation(data.n_users)[:_USERS], users)
    takers = sequences[np.concatenate([users, others])].T.tocsr().sign()
    counts = np.diff(takers.indptr)

    def likeness(other: np.ndarray) -> np.ndarray:
        shared = takers[last].multiply(takers[other]).sum(axis=1) - 1
        return np.sqrt(shared / np.sqrt(counts[last] * counts[other].astype(float)))

    gain = likeness(before) - likeness(earlier)
    return bool(gain.mean() > 3.5 * gain.std() / np.sqrt(len(gain)))


def _sorted_by_id(before: list[str], last: list[str]) -> bool:
    """Whether the file was sorted, as text or as numbers. Near ids are often alike, which is no order."""
    pairs = list(zip(before, last, strict=True))
    as_text, as_numbers = (a < b for a, b in pairs), ((len(a), a) < (len(b), b) for a, b in pairs)
    return max(sum(as_text), sum(as_numbers)) > 0.95 * len(pairs)
