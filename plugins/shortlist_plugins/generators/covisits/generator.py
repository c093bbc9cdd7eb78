"""Items that people lately took shortly before or after the same items."""

from typing import ClassVar, TypedDict

import numpy as np
from pydantic import Field

from shortlist_engine.api import (
    HOUR,
    Choices,
    Cost,
    Dataset,
    Floats,
    Generator,
    Interactions,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    SparseScores,
)
from shortlist_plugins.generators.covisits.window import Doubles, Numbers, Window, append, covisits, peers

_LATEST_ITEMS = 10  # of the history
_COMPARED_ITEMS = 100  # of the history, to find the people who are like the user


class CovisitsConfig(Settings):
    half_life_hours: float = Field(168.0, gt=0)
    """A co-visit counts half as much after this long."""
    reach: int = Field(5, ge=1, le=50)
    """Two events of one user are a co-visit if they are at most this many events apart."""
    window: int = Field(2**18, ge=16, le=2**24)
    """How many of everyone's latest events are kept."""


class CovisitsState(TypedDict):
    """The latest events of the training, oldest first."""

    users: Numbers
    items: Rows
    times: Doubles


class Covisits(Generator[CovisitsConfig, Settings, CovisitsState]):
    """Live co-visits: what people lately took around the history's items. A new item has them at once.

    score(j) = Σ weight(i) · c(i, j) / (people(i) + 3) over the history's latest items i, where c(i, j) sums
    2^(−age / half-life) / distance over the latest people who took i and, a few events away, j.
    """

    name = "covisits"
    default = True
    reason = "Lately, people have been interested in both this and {items}."
    cost = Cost(score=35, top=10, at=4, detail=80)
    details = ("peers", "mean_peer", "last_peer", "recent_peers", "close_peers", "activity", "people")
    space: ClassVar = {"half_life_hours": (1.0, 2000.0), "reach": (1, 20)}

    def __init__(self, state: CovisitsState, config: CovisitsConfig) -> None:
        super().__init__(state, config)
        self._window, self._half_life = Window.empty(config.window), config.half_life_hours * HOUR
        if len(state["items"]):
            self._add(state["users"], state["items"], state["times"])

    @classmethod
    def unfit(cls, data: Dataset, config: CovisitsConfig) -> str | None:
        return None if data.time_scale else "the events have no times"

    @classmethod
    def choices(cls, data: Dataset, config: CovisitsConfig) -> Choices:
        return {"half_life_hours": [168, 24, 1000]}

    @classmethod
    def fit(cls, data: Dataset, config: CovisitsConfig, run: Run) -> CovisitsState:
        latest = Interactions.latest(data, config.window)
        return {"users": latest.users, "items": latest.items, "times": latest.times}

    def follow(self, events: Interactions) -> None:
        self._add(events.users, events.items, events.times)

    def score(self, query: Query, params: Settings) -> Scores:
        latest = slice(-_LATEST_ITEMS, None)
        return SparseScores.of(*self._covisits(query.items[latest], query.weights[latest]))

    def detail(self, query: Query, scores: Scores, items: Rows, params: Settings) -> Floats:
        # Who is on an item changes faster than what goes with it.
        return peers(self._window, query.items[-_COMPARED_ITEMS:], items, self._half_life / 4)

    def explain(self, query: Query, scores: Scores, items: Rows, params: Settings) -> Floats:
        credit = np.zeros((len(items), len(query.items)), np.float32)
        for at in range(len(query.items))[-_LATEST_ITEMS:]:
            others, values = self._covisits(query.items[at : at + 1], query.weights[at : at + 1])
            people = SparseScores.of(others, np.ones(len(others))).at(items)
            credit[:, at] = SparseScores.of(others, values).at(items) * (people > 1)  # one is no cause
        return credit

    def _covisits(self, items: Rows, weights: Floats) -> tuple[Rows, Floats]:
        return covisits(self._window, items, weights, self._half_life, self.config.reach)

    def _add(self, users: Numbers, items: Rows, times: Doubles) -> None:
        window, size = self._window, int(items.max()) + 1
        if size > len(window.by_item):
            more = np.full(size + size // 64 - len(window.by_item), -1)
            window = window._replace(by_item=np.append(window.by_item, more))
        count, now = append(window, users, items, times, self._half_life)
        self._window = window._replace(entered=count, now=now)
