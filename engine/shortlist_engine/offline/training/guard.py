"""Decides whether a new snapshot may replace the active one. See "The guard" in docs/snapshots.md.

Two validation scores do not compare, since they were measured on different events. So each check here
applies one measure to both sides, at the time of the decision.
"""

import numpy as np

from shortlist_engine.api import Dataset, Eligible, Floats, Mask, Rows
from shortlist_engine.errors import ShortlistError
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.run import run
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.snapshots import Manifest, Snapshot

_K = 20
_SAMPLED_USERS = 1000
_SAMPLED_LIKES = 3000
_SMALLEST_SAMPLE = 50
_LIKES_PER_USER = 50  # so that one bot is not taken for the feed
_NOTICEABLE_SHARE = 0.01


def objection(new: Snapshot, active: Snapshot, registry: PluginRegistry, worst_drop: float) -> str | None:
    """Why `new` should not serve unless an operator says so, or None."""
    lost = sorted(active.manifest.components.keys() - new.manifest.components.keys())
    if new.manifest.only and not active.manifest.only and lost:
        return f"it was trained with --only, and lacks {', '.join(lost)}, which the active snapshot serves"
    if worst_drop == 1:
        return None
    if scrambled := _scrambled(new.data, active.data):
        return scrambled
    chosen = new.manifest.only and lost  # one hand-picked set of components in place of another
    upgraded = (
        active.manifest.events is None
    )  # 0.1.0 trained in another way, and recalls its data differently
    if chosen or upgraded or _validates_as_well(new.manifest, active.manifest, worst_drop):
        return None
    return _worse(new, active, registry, worst_drop)


def _scrambled(new: Dataset, old: Dataset) -> str | None:
    """Whether the likes that arrived since `old` lack the pattern that the earlier ones have."""
    added = _added(new, old)
    if added.sum() < _NOTICEABLE_SHARE * len(added):
        return None
    now, before = _relatedness(new, added), _relatedness(old, np.ones(old.sequences.nnz, bool))
    if min(len(now), len(before)) < _SMALLEST_SAMPLE:
        return None
    if now.mean() < before.mean() / 4 and _clearly_below(now, (before.mean() - _margin(before)) / 2):
        return (
            f"the {added.sum():,} likes that arrived since the active snapshot look scrambled: their "
            f"relatedness is {now.mean():.2f}, against {before.mean():.2f} before, and 0 for random pairs"
        )
    return None


def _added(new: Dataset, old: Dataset) -> Mask:
    """(entries of `new.sequences`,) those that `old` lacks."""
    users = np.repeat(old.user_ids.rows(list(new.user_ids)), np.diff(new.sequences.indptr))
    items = old.catalogue.ids.rows(list(new.catalogue.ids))[new.sequences.indices]
    added = (users < 0) | (items < 0)
    if not added.all():
        added[~added] = old.likes[users[~added], items[~added]] == 0
    return added


def _relatedness(data: Dataset, among: Mask) -> Floats:
    """For a sample of likes: 1 if the item goes with the user's previous one better than a decoy does,
    -1 if worse, and 0 for a tie. Going together is the cosine over all other users, so no model is involved.

    The decoy is the next like of the sample, which makes popularity cancel out.
    """
    starts, items = data.sequences.indptr, data.sequences.indices
    entries = np.flatnonzero(among)
    users = np.searchsorted(starts, entries, "right") - 1
    early = np.arange(len(entries)) - np.searchsorted(users, users) < _LIKES_PER_USER
    sample = np.random.default_rng(0).permutation(np.flatnonzero(early & (entries > starts[users])))
    entries, users = entries[sample[:_SAMPLED_LIKES]], users[sample[:_SAMPLED_LIKES]]

    by_item, likes_previous, signs = data.sequences.tocsc(), np.zeros(data.n_users, bool), []
    for user, entry, other in zip(users, entries, np.roll(entries, 1), strict=True):
        previous, fans, decoy_fans = (
            by_item.indices[by_item.indptr[item] : by_item.indptr[item + 1]]
            for item in items[[entry - 1, entry, other]]
        )
        if user in decoy_fans or min(len(previous), len(fans)) < 2:
            continue
        likes_previous[previous] = True
        real = (likes_previous[fans].sum() - 1) / np.sqrt(len(fans) - 1)
        signs.append(np.sign(real - likes_previous[decoy_fans].sum() / np.sqrt(len(decoy_fans))))
        likes_previous[previous] = False
    return np.array(signs, np.float32)


def _validates_as_well(new: Manifest, active: Manifest, worst_drop: float) -> bool:
    """This can only clear a snapshot: one that recalls its training data less may predict no worse."""
    score, bar = new.validation.get("default"), active.validation.get("default")
    return bool(score and bar and score >= (1 - worst_drop) * bar)


def _worse(new: Snapshot, active: Snapshot, registry: PluginRegistry, worst_drop: float) -> str | None:
    """Ask both for the same users' latest likes, from the same histories.

    At first both were trained on those likes. As the active snapshot ages, more of them are news to it
    alone, so that the bar sinks and no snapshot is held back for ever.
    """
    data = new.data
    returning = np.flatnonzero(np.diff(data.sequences.indptr) > 1)
    users = np.random.default_rng(0).permutation(returning)[:_SAMPLED_USERS].astype(np.int32)
    if len(users) < _SMALLEST_SAMPLE:
        return None
    try:
        bars = _gains(active, registry, data, users)
    except ShortlistError:  # it cannot serve, so anything is better
        return None
    gains = _gains(new, registry, data, users)
    if _clearly_below(gains - (1 - worst_drop) * bars, 0):
        return (
            f"it is {1 - gains.mean() / bars.mean():.0%} worse than the active snapshot on the same "
            f"{len(users):,} users (NDCG@{_K} {gains.mean():.4f}, against {bars.mean():.4f})"
        )
    return None


def _gains(snapshot: Snapshot, registry: PluginRegistry, data: Dataset, users: Rows) -> Floats:
    """(users,) NDCG of the default pipeline for each user's latest like in `data`, given what came before."""
    model, own, defaults = Model.restore(snapshot, registry), snapshot.data, snapshot.manifest.defaults
    plan = Plan.of(model, defaults.candidates, [model.rankers[name] for name in defaults.rankers])
    everything = Eligible(np.ones(own.n_items, bool))
    own_items = own.catalogue.ids.rows(list(data.catalogue.ids))

    def gain(user: int) -> float:
        history = data.query(user).history
        history = history._replace(items=own_items[history.items])
        latest = np.flatnonzero(history.strengths > 0)[-1]
        query = own.recency.query(history.select(np.flatnonzero(history.items[:latest] >= 0)))
        query.user = own.user_ids.find(data.user_ids[user])  # who is so not taken for their own neighbour
        query.now = own.now
        ranked, _ = run(model, plan, query, everything.without(query.history.items), _K).top()
        return float((1 / np.log2(2 + np.flatnonzero(ranked == history.items[latest]))).sum())

    return np.array([gain(user) for user in users.tolist()], np.float32)


def _clearly_below(sample: Floats, bar: float) -> bool:
    return bool(sample.mean() + _margin(sample) < bar)


def _margin(sample: Floats) -> float:
    """Two standard errors of the mean."""
    return float(2 * sample.std() / np.sqrt(len(sample)))
