"""How likely each user is to take an item: a softmax over the users, fitted on the data's own recent past.

A user's features are how active they are and how lately, how typical their items are of the item's takers,
and whether, how often and how lately they took the item itself. A grocer's customers come back to an item
and a cinema's do not, so the weights are fitted: the earlier events give the features, and the later ones
tell who took each of a sample of items.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from shortlist_engine.data.dataset import Dataset
from shortlist_engine.kernels.arrays import Floats, Mask, Rows

# The weights where there is little to fit them on, in the order of `_Activity.features`.
_PRIOR = np.array([0.5, -0.1, 1.5, 2.0, 0.5, 0.1, -0.2])
_PRIOR_STRENGTH = 5.0
_FIT_USERS = 4000
_FIT_EVENTS = 400_000
_FIT_ITEMS = 40
_LATER = 0.15  # the share of the events that are labels


class _Interactions(NamedTuple):
    """Events that show interest, by user and then oldest first. All arrays are (events,)."""

    users: Rows
    items: Rows
    weights: Floats
    times: NDArray[np.float64]

    def select(self, which: Mask) -> "_Interactions":
        return _Interactions._make([array[which] for array in self])


class _Activity:
    """Some interactions, each fading as 1 / (1 + age / the median age)²."""

    def __init__(self, events: _Interactions, n_users: int, n_items: int) -> None:
        self._events = events
        ages = np.nan_to_num(np.fmax.reduce(events.times, initial=np.nan) - events.times, nan=-1.0)
        sample = ages[:: len(ages) // 100_000 + 1]
        usual = float(np.median(sample[sample > 0])) if (sample > 0).any() else 1.0
        ages = np.where(ages < 0, 1, ages / usual).astype(np.float32)  # with no time, of the usual age
        starts = events.users.searchsorted(np.arange(n_users + 1, dtype=np.int32)).astype(np.int32)
        self._faded = sp.csr_array(
            (events.weights / (1 + ages) ** 2, events.items, starts), (n_users, n_items)
        )
        self.active = np.diff(starts) > 0
        self._totals = self._faded @ np.ones(n_items, np.float32)
        self._idle = np.zeros(n_users, np.float32)
        self._idle[self.active] = ages[starts[1:][self.active] - 1]
        self._votes = (1 / np.sqrt(np.diff(starts).clip(1))).astype(np.float32)  # a wholesaler counts less
        self._masses = self._votes @ self._faded
        self._few = 5 * self._masses.sum() / max(len(ages), 1)  # the mass of five usual events

    def features(self, item: int, alike: Mapping[int, float]) -> Floats:
        """(7, users). The takers of the items `alike` count as a part of a taker each."""
        faded, n_users = self._faded, len(self._totals)
        own = np.flatnonzero(self._events.items == item)
        counts, recent = (np.bincount(self._events.users[own], w, n_users) for w in (None, faded.data[own]))
        seeds = recent.astype(np.float32)
        if alike:
            shares = np.zeros(faded.shape[1], np.float32)
            shares[list(alike)] = list(alike.values())
            seeds += faded @ shares
        takers = np.flatnonzero(seeds)
        together = (seeds * self._votes)[takers] @ faded[takers]
        chance = together.sum() / (self._masses.sum() or 1) or 1
        # How many times more of an item's events are by these takers than of any item's, drawn towards 1.
        lifts = ((together / chance + self._few) / (self._masses + self._few + 1e-30)).astype(np.float32)
        lifts[item : item + 1] = 1
        typical = (faded @ lifts + 2) / (self._totals + 2)
        activity, took = np.log(self._totals + 0.3), counts > 0
        columns = activity, np.log(self._idle + 0.05), np.log(typical), took, np.log(counts.clip(1))
        lately = took * np.log(recent / counts.clip(1) + 1e-6)
        return np.array([*columns, lately, took * activity], np.float32)


class AudienceModel:
    def __init__(self, data: Dataset) -> None:
        events, meaning = data.events, data.meaning
        weights = data.type_weights[events.types] / np.float32(meaning.usual_weight)
        liked = (weights > 0) & ~(events.values <= 0) & ~(events.ratings < meaning.dislike_below)
        interactions = _Interactions(events.users, events.items, weights, events.times).select(liked)
        self._activity = _Activity(interactions, data.n_users, data.n_items)
        self._weights = _fitted(interactions, data.n_users, data.n_items).astype(np.float32)

    def scores(self, item: int, alike: Mapping[int, float]) -> Floats:
        """(users,) how many times likelier each is than the average user; 0 for one who liked nothing."""
        logits, active = self._weights @ self._activity.features(item, alike), self._activity.active
        odds = np.exp((logits - logits.max(initial=0)).clip(-80)) * active
        return odds / odds[active].mean() if active.any() else odds


def _fitted(events: _Interactions, n_users: int, n_items: int) -> NDArray[np.float64]:
    random = np.random.default_rng(0)
    share = min(_FIT_USERS / max(n_users, 1), _FIT_EVENTS / max(len(events.users), 1))
    events = events.select((random.random(n_users) < share)[events.users])
    sampled, users = np.unique(events.users, return_inverse=True)
    events = events._replace(users=users.astype(np.int32))
    later = _later(events)
    activity = _Activity(events.select(~later), len(sampled), n_items)
    labels = events.select(later & activity.active[events.users])
    items, counts = np.unique(labels.items, return_counts=True)
    if not len(items):
        return _PRIOR
    odds = np.sqrt(counts)
    chosen = random.choice(items, min(_FIT_ITEMS, len(items)), replace=False, p=odds / odds.sum()).tolist()
    features = np.array([activity.features(item, {})[:, activity.active] for item in chosen])
    taken = np.array(
        [np.bincount(labels.users[labels.items == item], minlength=len(sampled)) for item in chosen]
    )
    return _softmax_weights(features, taken[:, activity.active] > 0)


def _later(events: _Interactions) -> Mask:
    """The latest events by the clock or, with none, the end of each user's."""
    dated = events.times[~np.isnan(events.times)]
    if len(dated) and (later := events.times > np.quantile(dated, 1 - _LATER)).any():
        return later
    ends, lengths = events.users.searchsorted(events.users, "right"), np.bincount(events.users)[events.users]
    return ends - np.arange(len(ends)) <= np.ceil(_LATER * lengths)


def _softmax_weights(features: Floats, taken: Mask) -> NDArray[np.float64]:
    """By damped Newton steps. `features` is (items, features, users); `taken`, (items, users)."""
    weights, counts = _PRIOR.copy(), taken.sum(axis=1, keepdims=True).astype(np.float32)
    for _ in range(10):
        logits = weights.astype(np.float32) @ features
        shares = np.exp(logits - logits.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        centred = features - features @ shares[:, :, None]
        gradient = (centred @ taken[:, :, None].astype(np.float32)).sum(axis=0)[:, 0]
        curvature = ((centred * (shares * counts)[:, None]) @ centred.transpose(0, 2, 1)).sum(axis=0)
        step = np.linalg.solve(
            curvature + _PRIOR_STRENGTH * np.eye(len(weights)),
            gradient - _PRIOR_STRENGTH * (weights - _PRIOR),
        )
        weights += step / max(1.0, 2 * np.abs(step).max())
    return weights
