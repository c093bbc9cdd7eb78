"""Events as baskets: orders where there are any, else each user's day, else each user's latest items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from shortlist_engine.api import Dataset, Events, Floats, Mask, Rows
from shortlist_plugins.shared.similarity import latest, stacked

_LARGEST = 200  # items of a basket; it costs its size squared
_LATEST = 30  # items of a user, where nothing tells their baskets apart
_ENOUGH = 0.1  # the share of the events that must be in a basket with another item
_FEW = 100  # baskets of purchases; with fewer, weaker events count too


class Baskets(NamedTuple):
    """One user's baskets are consecutive."""

    items: sp.csr_array  # (baskets, items) ones
    users: Rows  # (baskets,)
    ages: Floats  # (baskets,) seconds before now; 0 for all if there are no times

    @property
    def sizes(self) -> Rows:
        return np.diff(self.items.indptr)

    def select(self, which: Mask) -> "Baskets":
        return Baskets(self.items[which], self.users[which], self.ages[which])


def find_baskets(data: Dataset) -> Baskets:
    """What is viewed together is often alike, so where there are purchases only they count."""
    events = data.liked_events
    weights = np.unique(data.type_weights[np.flatnonzero(np.bincount(events.types))])
    for least in weights[::-1]:
        for keys in (_orders, _days) if events.groups.max() >= 0 else (_days,):
            baskets, count = _grouped(data, least, keys)
            shared = baskets.sizes[baskets.sizes > 1]
            if shared.sum() > _ENOUGH * count and (len(shared) >= _FEW or least == weights[0]):
                return baskets
    return _grouped(data, 0, lambda events: np.full(len(events.users), np.nan))[0]


def _days(events: Events) -> NDArray[np.float64]:
    return np.floor(events.times / 86_400)


def _orders(events: Events) -> NDArray[np.float64]:
    return np.where(events.groups >= 0, -1.0 - events.groups, _days(events))


def _grouped(
    data: Dataset, least: float, keys: Callable[[Events], NDArray[np.float64]]
) -> tuple[Baskets, int]:
    """A basket for each user and key, of the events that weigh `least` or more; and how many those are.

    Those of a user's events that have no key share a basket.
    """
    parts, keyed = [], False
    for _, shard in data.liked_events.shards():
        events = shard.kept(data.type_weights[shard.types] >= least)
        distinct, codes = np.unique(keys(events), return_inverse=True)
        rows = events.users.astype(np.int64) * len(distinct) + codes
        order = np.argsort(rows, kind="stable")
        ends = np.flatnonzero(np.diff(rows[order], append=-1)).astype(np.int32) + 1
        last, keyed = order[ends - 1], keyed or not np.isnan(distinct).all()
        ages = np.maximum(data.now - events.times[last], 0).astype(np.float32)
        parts.append((np.diff(ends, prepend=np.int32(0)), events.items[order], events.users[last], ages))
    sizes, listed, users, ages = map(np.concatenate, zip(*parts, strict=True))
    del parts
    items = stacked([(sizes, listed, np.ones(len(listed), np.float32))], data.n_items)
    items = latest(items, _LARGEST if keyed else _LATEST)
    items.sum_duplicates()
    items.data[:] = 1
    ages[np.isnan(ages)] = np.fmax.reduce(ages, initial=0)
    return Baskets(items, users, ages), len(listed)
