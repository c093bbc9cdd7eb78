"""The users most likely to take an item. The snapshot ranks them, and the store says who must be left out."""

import numpy as np

from shortlist_engine import limits
from shortlist_engine.api import Dataset, Eligible, Mask, Query
from shortlist_engine.data.event_types import Action
from shortlist_engine.pipeline.cancellation import checkpoint
from shortlist_engine.pipeline.context import RequestContext
from shortlist_engine.pipeline.eligibility import Constraints
from shortlist_engine.pipeline.history import NOTHING_NEW, query_for
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.score_cache import ScoreCache
from shortlist_engine.serving.live import Live
from shortlist_engine.store import Store

_FEW_TAKERS = 10  # with fewer, those of the items most like it stand in
_ALIKE = 20
_GUEST = "guest-"  # begins the ids that an import gives to orders with no customer, whom no message can reach


def audience(
    live: Live, store: Store, context: RequestContext, item_id: str, k: int, allow_repeats: bool
) -> list[tuple[str, float]]:
    """Ids and scores, best first."""
    if not len(rows := context.rows("item", [item_id])):
        return []
    model, data, item = context.model, live.snapshot.data, int(rows[0])
    scores = model.indexes.audiences(data).scores(item, _alike(model, data, item))
    met, finished = _past(data, item)
    users = np.flatnonzero((scores > 0) & (allow_repeats | ~finished))
    users = users[np.argsort(-scores[users], kind="stable")]

    found: list[tuple[str, float]] = []
    trained, step = live.snapshot.manifest.sequence, min(k + 100, limits.BATCH_ROWS)
    for start in range(0, len(users), step):
        some = users[start : start + step]
        ids = data.user_ids.take(some)
        removed, changed = store.removed(ids, trained), store.changed_users(ids, trained)
        for user, id in zip(some.tolist(), ids, strict=True):
            if id in removed or id.startswith(_GUEST):
                continue
            if id in changed or met[user]:
                checkpoint()
                now = live.read(id) if id in changed else RequestContext(model, NOTHING_NEW)
                query = query_for(now.model, id, now.user)
                if item in Constraints(model.availability, query, allow_repeats).dropped():
                    continue
            found.append((id, float(scores[user])))
            if len(found) == k:
                return found
    return found


def _past(data: Dataset, item: int) -> tuple[Mask, Mask]:
    """(users,) who has any event on the item, and who has bought it or, with no purchases, taken it."""
    events = data.events.select(np.flatnonzero(data.events.items == item))
    actions = data.type_actions[events.types]
    took = actions == Action.PURCHASE if data.meaning.has_purchases else data.type_weights[events.types] > 0
    met, finished = np.zeros((2, data.n_users), bool)
    met[events.users], finished[events.users[took]] = True, True
    return met, finished


def _alike(model: Model, data: Dataset, item: int) -> dict[int, float]:
    """For an item with few takers, the items most like it by the generators that need no events."""
    if model.catalogue.popularity[item] >= _FEW_TAKERS:
        return {}
    query = Query(np.array([item], np.int32), np.ones(1, np.float32))
    cache, taken = ScoreCache(model.generators, model.known_items, query), model.catalogue.popularity > 0
    taken[item] = False
    alike: dict[int, float] = {}
    for name, stage in model.generators.items():
        if stage.component.cold_start and stage.component.personal:
            items, scores = cache.top(name, _ALIKE, Eligible(taken))
            weights = scores.clip(0) ** 2 / data.catalogue.popularity[items]
            alike |= zip(
                items.tolist(), (_FEW_TAKERS * weights / ((scores**2).sum() or 1)).tolist(), strict=True
            )
    return alike
