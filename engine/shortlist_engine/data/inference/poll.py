"""Shares and quantiles of events that neither a few strays nor one user's flood can move."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from shortlist_engine.kernels.arrays import Mask, Rows

FEW = 5  # what no more people than this do may be a slip, or a developer's test
MINORITY = 0.2  # strays are never a larger share of the events than this
_SAMPLE = 200_000
_LEAST_CAP = 10

Numbers = NDArray[np.floating] | NDArray[np.integer]


@dataclass(frozen=True)
class Poll:
    """One number from each of a sample of events. All arrays are (sample,)."""

    values: NDArray[np.float64]
    users: Rows
    votes: NDArray[np.float64]  # 1, or less for a user who has more events than nine in ten users

    @classmethod
    def of(cls, values: Numbers, users: Rows) -> Poll:
        """Of the events whose value is not NaN. `users` are rows from 0."""
        if (missing := np.isnan(values)).any():
            values, users = values[~missing], users[~missing]
        counts = np.bincount(users)
        cap = max(np.quantile(counts[counts > 0], 0.9, method="lower"), _LEAST_CAP) if len(users) else 1
        if len(users) > _SAMPLE:
            sample = np.random.default_rng(0).integers(len(users), size=_SAMPLE)
            values, users = values[sample], users[sample]
        return cls(values.astype(np.float64), users, np.minimum(cap / counts[users], 1))

    def __len__(self) -> int:
        return len(self.values)

    def where(self, which: Mask) -> Poll:
        return Poll(self.values[which], self.users[which], self.votes[which])

    def quantile(self, share: float) -> float:
        return float(np.quantile(self.values, share, weights=self.votes, method="inverted_cdf"))

    def median(self) -> float:
        return self.quantile(0.5)

    def share(self, which: Mask) -> float:
        return float(self.votes[which].sum() / self.votes.sum()) if which.any() else 0.0

    def people(self, which: Mask | slice = slice(None)) -> int:
        return len(np.unique(self.users[which]))

    def rare(self, which: Mask, below: float) -> bool:
        """Whether these events are under a share of all, or are a minority that only a few people gave."""
        share = self.share(which)
        return share < below or (share <= MINORITY and self.people(which) <= FEW)


def few_of(people: int) -> int:
    """How many of so many people may all be strays: a few, but no more than a tenth."""
    return min(FEW, people // 10)
