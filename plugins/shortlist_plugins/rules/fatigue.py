"""Less of what a user was shown and ignored."""

import numpy as np
from pydantic import Field

from shortlist_engine.api import Candidates, Query, Rule, Ruling, Settings, SparseScores
from shortlist_plugins.shared.reordering import boosted, pinned, unchanged


class FatigueParams(Settings):
    weight: float = Field(0.25, ge=0, le=1000)
    """What an item loses for each ignored impression, in standard deviations of the scores."""
    rest_after: int = Field(5, ge=1, le=1_000_000)
    """An item that was ignored so many times is dropped."""
    rest_days: float = Field(7.0, gt=0)
    """Both end so long after the item's last impression, by the time of the user's latest event."""


class Fatigue(Rule[FatigueParams, FatigueParams]):
    """Demotes an item for each impression since the user last took it, and then rests it."""

    name = "fatigue"

    def apply(self, query: Query, candidates: Candidates, params: FatigueParams) -> Ruling:
        history = query.history
        if not history.ignored.any():
            return unchanged(candidates)
        now = np.fmax.reduce(np.fmax(history.times, history.shown_at))
        tired = (history.ignored > 0) & ~(now - history.shown_at >= 86_400 * params.rest_days)
        ignored = SparseScores.of(history.items[tired], history.ignored[tired]).at(candidates.items)
        ruling = boosted(candidates, -params.weight * ignored)
        kept = (ignored < params.rest_after) | pinned(candidates)
        return Ruling(ruling.order[kept[ruling.order]], ruling.boosts)
