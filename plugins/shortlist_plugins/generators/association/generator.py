"""What is taken together with, or soon after, the items of the history."""

from functools import cached_property, lru_cache
from typing import ClassVar, Literal, NotRequired, TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import (
    Catalogue,
    Choices,
    Dataset,
    Floats,
    Generator,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    Table,
    entries,
    sum_rows,
)
from shortlist_plugins.generators.association.basket_rules import BasketRules, RulesState, Thresholds
from shortlist_plugins.shared.requirements import needs_events
from shortlist_plugins.shared.similarity import Similarity, latest, most_similar, neighbour_limit
from shortlist_plugins.shared.successors import SequenceWindow, successors

_LONGEST = 1000


class AssociationParams(Settings):
    latest: int = Field(200, ge=1, le=_LONGEST)
    """How many of the history's latest items count, at most."""
    fade: float = Field(1.3, ge=0, le=8)
    """In the ordered mode, the i-th latest item weighs i^-fade. This replaces the events' own fade."""


class AssociationConfig(Thresholds, SequenceWindow, AssociationParams):
    mode: Literal["baskets", "ordered"] | None = None
    """By default ordered where order matters, unless a threshold such as `support` is set."""
    neighbours: int = Field(200, ge=1, le=2000)
    """How many pairs each item keeps."""
    alpha: float = Field(0.6, ge=0, le=2)
    """The power of the history item's count that divides a pair's. 1 with `beta` 0 gives confidence."""
    beta: float = Field(0.2, ge=0, le=2)
    """The power of the candidate's count that divides it. With both at 1, pairs rank as by lift."""


class AssociationState(TypedDict):
    mode: str
    events_fade: float  # the recency decay that queries come with
    pairs: NotRequired[sp.csr_array]  # (items, items); absent where the mined rules score
    rules: NotRequired[RulesState]  # a trial fit mines them only if they score


class Association(Generator[AssociationConfig, AssociationParams, AssociationState]):
    """Items that are often taken together with, or soon after, those in the history.

    score(j) = Σ weight(i) · count(i, j) / (count(i)^alpha · count(j)^beta) over the history.

    A pair is counted when it shares a basket or, in the ordered mode, by how soon j follows i. One support
    for all would leave rare items with no rule, so each item keeps its best pairs. With thresholds set, the
    mined rules score instead. An empty history gets nothing.
    """

    name = "association"
    default = True
    reason = "Often chosen along with {items}."
    collaborative = True
    space: ClassVar = {
        "alpha": (0.2, 1.2),
        "beta": (0.0, 0.7),
        "fade": (0.3, 2.5),
        "window": (2, 50),
        "distance_fade": (0.0, 1.5),
        "backward": (0.0, 1.0),
    }

    def __init__(self, state: AssociationState, config: AssociationConfig) -> None:
        super().__init__(state, config)
        self._pairs, self._ordered = state.get("pairs"), state["mode"] == "ordered"

    @cached_property
    def _rules(self) -> BasketRules:
        return BasketRules(self.state["rules"])

    @classmethod
    def unfit(cls, data: Dataset, config: AssociationConfig) -> str | None:
        return needs_events(data)

    @classmethod
    def choices(cls, data: Dataset, config: AssociationConfig) -> Choices:
        size = neighbour_limit(config.neighbours, data.n_items)
        if _mode(data, config) == "baskets":
            return {} if config.given else {**size, "beta": [0.2, 0.05, 0.4]}
        modes = (
            {"mode": ["ordered", "baskets"]} if not config.given and (data.events.groups >= 0).any() else {}
        )
        return {**size, "fade": [1.3, 0.7, 0.3], "backward": [0.2, 0.8], **modes}

    @classmethod
    def fit(cls, data: Dataset, config: AssociationConfig, run: Run) -> AssociationState:
        mode = run.notes["mode"] = _mode(data, config)
        state: AssociationState = {"mode": mode, "events_fade": data.recency.fade}
        if mode == "ordered":
            state["pairs"] = _ordered_pairs(data, config, run)
        elif not config.given:
            state["pairs"] = _basket_pairs(data, config, run)
        # Rules that do not score are still mined, to be exported.
        if "pairs" not in state or not run.trial:
            state["rules"] = BasketRules.fit(_baskets(data, config), config, run)
        return state

    def score(self, query: Query, params: AssociationParams) -> Scores:
        history, weights = self._weighed(query, params)
        if self._pairs is None:
            return self._rules.score(history, weights)
        return sum_rows(self._pairs, history, weights)

    def explain(self, query: Query, scores: Scores, items: Rows, params: AssociationParams) -> Floats:
        history, weights = self._weighed(query, params)
        credit = np.zeros((len(items), len(query.items)), np.float32)
        credit[:, len(query.items) - len(history) :] = (
            self._rules.explain(history, weights, items)
            if self._pairs is None
            else entries(self._pairs, history, items).T * weights
        )
        return credit

    def table(self, name: str, catalogue: Catalogue) -> Table | None:
        return self._rules.table(name, catalogue) if "rules" in self.state else None

    def _weighed(self, query: Query, params: AssociationParams) -> tuple[Rows, Floats]:
        """The latest items and their weights."""
        if not self._ordered:
            return query.items[-params.latest :], query.weights[-params.latest :]
        curve = _refading(params.fade, self.state["events_fade"])[-params.latest :]
        weights = query.weights[-len(curve) :]
        return query.items[-len(curve) :], weights * curve[len(curve) - len(weights) :]


@lru_cache(64)
def _refading(fade: float, events_fade: float) -> Floats:
    """Factors that turn one fade into the other, oldest first, for the items that weigh 0.01 or more."""
    ages = np.arange(_LONGEST, 0, -1.0)
    return (ages ** (events_fade - fade))[ages**-fade >= 0.01].astype(np.float32)


def _mode(data: Dataset, config: AssociationConfig) -> str:
    # A file of baskets lists each in some order, such as by shelf, which is not the order of taking.
    listed = np.isnan(data.now) and (data.events.groups >= 0).any()
    return config.mode or ("ordered" if data.ordered and not listed and not config.given else "baskets")


def _ordered_pairs(data: Dataset, config: AssociationConfig, run: Run) -> sp.csr_array:
    counts = np.maximum(data.catalogue.popularity, 1)
    scales = (counts**-config.beta).astype(np.float32)
    pairs = successors(data.sequences, config.curve(), scales, config.neighbours, run)
    pairs.data *= np.repeat(counts**-config.alpha, np.diff(pairs.indptr))
    return pairs


def _basket_pairs(data: Dataset, config: AssociationConfig, run: Run) -> sp.csr_array:
    holders = latest(_baskets(data, config), data.recency.longest).T.tocsr()
    return most_similar(holders, Similarity(alpha=config.alpha, beta=config.beta), config.neighbours, run)


def _baskets(data: Dataset, config: AssociationConfig) -> sp.csr_array:
    """(baskets, items) ones. An event's basket is its group, else its user. No basket is empty."""
    baskets = data.sequences
    if (data.events.groups >= 0).any():
        events = data.liked_events
        rows = np.where(events.groups >= 0, events.groups + data.n_users, events.users)
        shape = data.n_users + data.events.groups.max() + 1, data.n_items
        grouped = sp.csr_array((np.ones(len(rows), np.float32), (rows, events.items)), shape)
        # Groups of one item each, such as an order number for every line, show nothing.
        if config.given or np.diff(grouped.indptr).max() > 1:
            baskets = grouped
    starts = np.unique(baskets.indptr).astype(np.int32)
    ones = np.ones(baskets.nnz, np.float32)
    return sp.csr_array((ones, baskets.indices.astype(np.int32), starts), (len(starts) - 1, data.n_items))
