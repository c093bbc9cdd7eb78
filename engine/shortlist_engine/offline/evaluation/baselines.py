"""What a few lines of counting would recommend. A model is worth having only if it beats them all."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import Action, Dataset, Interactions, Rows
from shortlist_engine.data.feed import shows_interest
from shortlist_engine.offline.training.replay import Case, Replay

Baseline = Callable[[Case], Rows]  # its own items, best first; the most popular ones fill in after them

_LATEST_EVENTS, _HALF_LIFE = 1000, 6 * 3600
_WINDOW = 5  # how many steps later an item still counts as following


def baselines(replay: Replay, repeats: bool) -> dict[str, Baseline]:
    """Those that the data allows, by name."""
    data = replay.earlier
    found: dict[str, Baseline] = {"popularity": lambda case: np.empty(0, np.int32)}
    if data.time_scale:
        found["most taken lately"] = _lately(replay)
    if repeats:
        found["own most frequent"] = lambda case: _most_frequent(data, case)
    return found | {"own latest, then what followed" if repeats else "what followed": _following(data)}


def _lately(replay: Replay) -> Baseline:
    """Everyone's last 1,000 events, with a half-life of six hours."""
    data, feed = replay.earlier, replay.feed
    past = Interactions.of(data.events.users.astype(np.int64), data.events, data.types, data.meaning)
    past = past.select(slice(-_LATEST_EVENTS, None))
    items, times = np.append(past.items, feed.items), np.append(past.times, feed.times)
    moments = replay.moments
    known = dict(
        zip(moments.starts.tolist(), np.searchsorted(feed.times, moments.times).tolist(), strict=True)
    )

    def ranked(case: Case) -> Rows:
        end = len(past.items) + known[case.number]
        window = slice(max(end - _LATEST_EVENTS, 0), end)
        ages = times[window].max(initial=-np.inf) - times[window]
        return _best_first(items[window], 0.5 ** (ages / _HALF_LIFE))

    return ranked


def _most_frequent(data: Dataset, case: Case) -> Rows:
    """What the user bought most often, or took where there are no purchases. Popularity settles ties."""
    events, actions = case.query.events, case.query.actions
    counted = shows_interest(events, actions, data.meaning)
    counted &= (actions == Action.PURCHASE) | (not data.meaning.has_purchases)
    items, counts = np.unique(events.items[counted], return_counts=True)
    return items[np.lexsort((-data.catalogue.popularity[items], -counts))]


def _following(data: Dataset) -> Baseline:
    """The user's own items, latest first, then what followed the last one most often and soonest."""
    items = data.sequences.indices
    users = np.repeat(np.arange(data.n_users), np.diff(data.sequences.indptr))
    follows = sp.csr_array((data.n_items, data.n_items), dtype=np.float32)
    for step in range(1, _WINDOW + 1):
        at = np.flatnonzero(users[step:] == users[:-step])
        follows += sp.csr_array(
            (np.full(len(at), 1 / step, np.float32), (items[at], items[at + step])), follows.shape
        )

    def ranked(case: Case) -> Rows:
        own = case.query.items
        row = slice(*follows.indptr[own[-1] : own[-1] + 2]) if len(own) else slice(0)
        return np.append(own[::-1], _best_first(follows.indices[row], follows.data[row]))

    return ranked


def _best_first(items: Rows, weights: np.ndarray) -> Rows:
    distinct, places = np.unique(items, return_inverse=True)
    return distinct[np.argsort(-np.bincount(places, weights), kind="stable")]
