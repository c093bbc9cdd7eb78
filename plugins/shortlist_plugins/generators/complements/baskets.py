"""Events as baskets: orders where there are any, else each user's day, else each user's latest items."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from shortlist_engine.api import Dataset, Events, Mask, Rows
from shortlist_plugins.shared.similarity import latest

_LARGEST = 200  # items of a basket; it costs its size squared
_LATEST = 30  # items of a user, where nothing tells their baskets apart
_ENOUGH = 0.1  # the share of the events that must be in a basket with another item
_FEW = 100  # baskets of purchases; with fewer, weaker events count too


class Baskets(NamedTuple):
    """One user's baskets are consecutive."""

    items: sp.csr_array  # (baskets, items) ones
    users: Rows  # (baskets,)
    ages: NDArray[np.float64]  # (baskets,) seconds before now; 0 for all if there are no times

    @property
    def sizes(self) -> Rows:
        return np.diff(self.items.indptr)

    def select(self, which: Mask) -> "Baskets":
        return Baskets(self.items[which], self.users[which], self.ages[which])


def find_baskets(data: Dataset) -> Baskets:
    """What is viewed together is often alike, so where there are purchases only they count."""
    events = data.liked_events
    weights = data.type_weights[events.types]
    for least in np.unique(weights)[::-1]:
        strong = events.select(weights >= least)
        orders = np.where(strong.groups >= 0, -1.0 - strong.groups, strong.times // 86_400)
        for keys in (orders, strong.times // 86_400):
            baskets = _grouped(data, strong, keys)
            shared = baskets.sizes[baskets.sizes > 1]
            if shared.sum() > _ENOUGH * len(keys) and (len(shared) >= _FEW or least == weights.min()):
                return baskets
    return _grouped(data, events, np.full(len(events.users), np.nan))


def _grouped(data: Dataset, events: Events, keys: NDArray[np.float64]) -> Baskets:
    """A basket for each user and key. Those of a user's events that have no key share one."""
    distinct, codes = np.unique(keys, return_inverse=True)
    rows = events.users.astype(np.int64) * len(distinct) + codes
    order = np.argsort(rows, kind="stable")
    ends = np.flatnonzero(np.diff(rows[order], append=-1)) + 1
    listed = sp.csr_array(
        (np.ones(len(rows), np.float32), events.items[order], np.append(0, ends).astype(np.int32)),
        (len(ends), data.n_items),
    )
    items = latest(listed, _LATEST if np.isnan(keys).all() else _LARGEST)
    items.sum_duplicates()
    items.data[:] = 1
    last = order[ends - 1]
    ages = np.maximum(data.now - events.times[last], 0)
    return Baskets(items, events.users[last], np.nan_to_num(ages, nan=np.fmax.reduce(ages, initial=0)))
