"""Users to pick from, and what each has done."""

from typing import NamedTuple

import numpy as np

from shortlist_engine.data.records import Event
from shortlist_engine.serving.engine import Engine

_PAST_TENSE = {
    "view": "viewed",
    "click": "clicked",
    "cart": "added to cart",
    "add_to_cart": "added to cart",
    "remove_from_cart": "removed from cart",
    "purchase": "bought",
    "return": "returned",
    "refund": "refunded",
    "like": "liked",
    "dislike": "disliked",
    "impression": "was shown",
    "rating": "rated",
    "rate": "rated",
}


class Action(NamedTuple):
    item_id: str
    what: str  # such as "bought 2" or "rated 4"
    time: float | None


def actions(engine: Engine, user_id: str) -> list[Action]:
    """Every event of a user as the store has it now, latest first."""
    events = engine.workspace.store.fresh(user_id, 0).events if user_id else []
    in_order = sorted(events, key=lambda event: event.time or -np.inf)
    return [Action(event.item, _what(event), event.time) for event in reversed(in_order)]


def some_users(engine: Engine) -> list[str]:
    """A few with short and long histories, and none who has been deleted or forgotten since the training."""
    data = engine.live.snapshot.data
    lengths = np.diff(data.starts)
    by_length = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :]
    spread = np.unique((np.linspace(0.3, 0.95, 4) * len(by_length)).astype(int))[: len(by_length)]
    return [user_id for user_id in data.user_ids.take(by_length[spread]) if actions(engine, user_id)]


def _what(event: Event) -> str:
    kind = (event.type or "").lower()
    verb = _PAST_TENSE.get(kind, kind.replace("_", " "))
    if event.rating is not None:
        return f"{verb}, rated {event.rating:g}" if verb not in ("", "rated") else f"rated {event.rating:g}"
    if event.value is not None and event.value < 0:
        return f"returned {-event.value:g}"
    return (verb or "took") + ("" if event.value in (None, 1) else f" × {event.value:g}")
