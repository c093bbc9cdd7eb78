"""Users and items to pick from. The API offers no listing, so these read the model."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from shortlist_engine.api import Catalogue
from shortlist_engine.pipeline.context import RequestContext
from shortlist_engine.pipeline.explain import title_of
from shortlist_engine.pipeline.request import Request
from shortlist_engine.serving.live import Live

_FOUND = 8


class Taken(NamedTuple):
    id: str
    verdict: str  # "liked", "disliked" or "shown"
    rating: float | None


def past(reading: RequestContext, user_id: str) -> list[Taken]:
    """A user's history as it is now, latest first."""
    history = reading.query(Request(user_id)).history
    ids = reading.model.catalogue.ids.take(history.items)
    return [
        Taken(
            id, ("shown", "liked", "disliked")[int(np.sign(strength))], None if np.isnan(rating) else rating
        )
        for id, strength, rating in zip(ids, history.strengths, history.ratings.tolist(), strict=True)
    ][::-1]


def some_users(live: Live) -> list[str]:
    """A few with short and long histories, and none who has been deleted or forgotten since the training."""
    data = live.snapshot.data
    lengths = np.diff(data.starts)
    by_length = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :]
    spread = (np.linspace(0.2, 0.95, 6) * len(by_length)).astype(int)
    return [id for id in dict.fromkeys(data.user_ids.take(by_length[spread])) if not live.read(id).user.reset]


def search(catalogue: Catalogue, text: str) -> list[str]:
    """The item with this id, then the most popular whose titles hold the text."""
    wanted = text.strip().casefold()
    by_popularity = np.argsort(-catalogue.popularity, kind="stable").tolist()
    titled = (item for item in by_popularity if wanted in title_of(catalogue, item).casefold())
    items = dict.fromkeys([catalogue.ids.find(text), *islice(titled, _FOUND)])
    return [catalogue.ids[item] for item in items if item >= 0]
