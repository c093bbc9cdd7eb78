"""Holds events out the way that the model will be used, to label and to validate with."""

import numpy as np

from shortlist_engine.api import Dataset, Mask
from shortlist_engine.data import splits

_LABELS = 10_000  # where users are few, each gives several


def hold_out(data: Dataset, seed: int) -> tuple[str, Mask]:
    """How, in words, and which events."""
    users = int(np.count_nonzero(np.diff(data.sequences.indptr) > 1))
    if np.isnan(data.events.times).mean() < 0.1:
        later = splits.by_time(data, 0.12)
        returning = np.intersect1d(data.events.users[later], data.events.users[~later])
        # If few users span one moment, as where each comes once, they would not stand for the rest.
        if len(returning) >= max(200, users / 5):
            return "after one point in time", later
    if not data.ordered:
        return "at random", splits.at_random(data, 0.1, seed)
    return "each user's latest", splits.last_items(data, max(_LABELS // max(users, 1), 1), share=0.2)
