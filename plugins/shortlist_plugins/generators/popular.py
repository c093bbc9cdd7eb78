"""What most users took lately, or what is newest."""

from functools import cached_property
from typing import ClassVar, Literal, NotRequired, Self, TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import (
    DAY,
    Catalogue,
    CatalogueUpdate,
    Choices,
    Cost,
    Dataset,
    DenseScores,
    Eligible,
    Floats,
    Generator,
    Mask,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    Strings,
    entries,
    kernel,
    sum_rows,
    top_k,
)

_LEAST = 1e-20  # Above zero, so that an old event still beats none.
_ADDED = 2  # the newness of the first item added since training
_NEW_DAYS = 30


class PopularParams(Settings):
    mode: Literal["popular", "newest"] = "popular"
    """The most taken items, or those whose first event is latest."""
    value: str | list[str] | None = None
    """The values of the `within` attribute to keep to. By default the context's, else the history's."""


class PopularConfig(PopularParams):
    half_life_days: float = Field(30.0, ge=0)
    """A user counts half as much after this long. With 0, or with no times, all count alike."""
    within: str | None = None
    """A text or list attribute of items, such as a category, to keep to."""


class Ranking(TypedDict):
    values: Floats  # (items,)
    order: Rows  # best first


class PopularState(TypedDict):
    rankings: dict[str, Ranking]  # by mode
    decayed: NotRequired[bool]  # whether recent users count for more
    basket_shares: NotRequired[Floats]  # (items + 1,); the last stands for newer items
    # Only with `within`:
    labels: NotRequired[Strings]
    labelled: NotRequired[sp.csr_array]  # (items, labels)
    members: NotRequired[dict[str, sp.csr_array]]  # by mode, (labels, items) scores


class Popular(Generator[PopularConfig, PopularParams, PopularState]):
    """The most popular items, with recency decay; or the newest.

    score(i) = Σ 2^(−age / half life) over the users who like i; or 1 / (1 + its age in days).
    """

    name = "popular"
    default = True
    personal = False
    reason = "Popular right now."
    cost = Cost(top=5, at=2, detail=3)
    details = ("basket_share",)
    space: ClassVar = {"half_life_days": (1.0, 1000.0)}

    def __init__(self, state: PopularState, config: PopularConfig) -> None:
        super().__init__(state, config)
        rankings = state["rankings"]
        self._ranked = {"popular": _Ranked(**rankings["popular"]), "newest": _Newest(**rankings["newest"])}

    @classmethod
    def unfit(cls, data: Dataset, config: PopularConfig) -> str | None:
        column = data.catalogue.attributes.get(config.within or "")
        if config.within and not (column and column.labelled):
            return f"`within` must name a text or list attribute of items, and {config.within!r} is not one"
        return None

    @classmethod
    def choices(cls, data: Dataset, config: PopularConfig) -> Choices:
        days = data.time_scale / DAY
        if not days:
            return {}
        return {"half_life_days": [max(round(days / 4), 7), max(round(days / 16), 2), 0]}

    @classmethod
    def fit(cls, data: Dataset, config: PopularConfig, run: Run) -> PopularState:
        liked = data.histories.strengths > 0
        ages = (data.now - data.histories.times[liked]) / DAY
        ages = np.nan_to_num(ages, nan=np.fmax.reduce(ages, initial=0))  # Undated counts as oldest.
        weights = np.maximum(0.5 ** (ages / (config.half_life_days or np.inf)), _LEAST)
        counts = np.bincount(data.histories.items[liked], weights, data.n_items)
        rankings = {"popular": _ranking(counts), "newest": _ranking(_newness(data.catalogue))}
        state: PopularState = {"rankings": rankings, "decayed": bool(config.half_life_days and ages.any())}
        state["basket_shares"] = _basket_shares(data)
        return cls(state, config)._with_members(data.catalogue) if config.within else state

    def update(self, change: CatalogueUpdate) -> Self:
        """The rankings already have a place for items added since training. Only `within` needs more."""
        if not self.config.within or not change.affects([self.config.within]):
            return self
        return type(self)(self._with_members(change.catalogue), self.config)

    def score(self, query: Query, params: PopularParams) -> Scores:
        if self.config.within:
            labels, shares = self._named(query, params) or self._of_history(query)[:2]
            if len(labels):
                return sum_rows(self.state["members"][params.mode], labels, shares)
        return self._ranked[params.mode]

    def explain(self, query: Query, scores: Scores, items: Rows, params: PopularParams) -> Floats:
        if not self.config.within or self._named(query, params):
            return np.zeros((len(items), len(query.items)), np.float32)
        labels, _, parts = self._of_history(query)
        return (parts @ entries(self.state["members"][params.mode], labels, items)).T

    def detail(self, query: Query, scores: Scores, items: Rows, params: PopularParams) -> Floats:
        return self.state["basket_shares"].take(items, mode="clip")[None]

    def reason_for(self, query: Query, item: int, params: PopularParams) -> str | None:
        values = {mode: ranked.at(np.array([item], np.int32))[0] for mode, ranked in self._ranked.items()}
        if params.mode == "newest":
            # An item that has never had an event, and was there at the training, is of unknown age.
            new = values["newest"] >= (self._least_new if values["popular"] else _ADDED)
            return "New in." if new else None
        if values["popular"] <= 1 or values["popular"] < self._least_popular:
            return None
        return self.reason if self.state.get("decayed") else "Popular with other people."

    @cached_property
    def _least_popular(self) -> float:
        """Of the top fifth of the items that anyone likes."""
        counts = self._ranked["popular"].values
        return float(np.quantile(counts[counts > 0], 0.8, method="lower"))

    @cached_property
    def _least_new(self) -> float:
        """The newness at 30 days, or at a quarter of the data's span, since all is new when a log begins."""
        newness = self._ranked["newest"].values
        span = 1 / float(newness[newness > 0].min(initial=1)) - 1
        return 1 / (1 + min(_NEW_DAYS, span / 4)) if span else np.inf

    def _with_members(self, catalogue: Catalogue) -> PopularState:
        column = catalogue.attributes[self.config.within or ""]
        items = np.arange(len(catalogue), dtype=np.int32)
        members = {
            mode: sp.csr_array(column.values.T.multiply(np.maximum(ranked.at(items), np.float32(_LEAST / 2))))
            for mode, ranked in self._ranked.items()
        }
        return self.state | {"labels": column.labels, "labelled": column.values, "members": members}

    def _named(self, query: Query, params: PopularParams) -> tuple[Rows, Floats] | None:
        """The labels that the request names. One that no item has gets a row that is past the end."""
        value = params.value or query.context.get(self.config.within or "")
        if not value:
            return None
        known = self.state["labels"]
        rows = known.rows([str(label) for label in (value if isinstance(value, list) else [value])])
        labels = np.unique(np.where(rows < 0, len(known), rows)).astype(np.int32)
        return labels, np.ones(len(labels), np.float32)

    def _of_history(self, query: Query) -> tuple[Rows, Floats, Floats]:
        """The history's labels, their shares of its weight, and (history, labels) the items' parts."""
        labelled = self.state["labelled"]
        labels = np.unique(labelled[query.items[query.items < labelled.shape[0]]].indices).astype(np.int32)
        parts = entries(labelled, query.items, labels) * query.weights[:, None]
        parts /= parts.sum() or 1
        return labels, parts.sum(axis=0), parts


def _newness(catalogue: Catalogue) -> np.ndarray:
    """1 / (1 + age in days). Items with no event yet come above 1, the later in the catalogue the higher."""
    newness = np.nan_to_num(1 / (1 + catalogue.ages / DAY))
    unseen = np.flatnonzero((catalogue.ages == 0) & (catalogue.popularity == 0))
    newness[unseen] += np.arange(1, len(unseen) + 1) / (len(unseen) + 1)
    return newness


def _basket_shares(data: Dataset) -> Floats:
    """The logarithm of each item's mean share of its baskets. What people come for is in small ones."""
    events = data.liked_events
    grouped = (np.diff(events.groups) == 0) & (events.groups[1:] >= 0)
    together = (np.diff(events.users) == 0) & ((np.diff(events.times) == 0) | grouped)
    baskets = np.cumsum(np.append(False, ~together))[: len(events.items)]
    shares = 1 / np.bincount(baskets)[baskets]
    sums, counts = (np.bincount(events.items, each, data.n_items + 1) for each in (shares, None))
    return np.log((sums + 5 * (shares.mean() if len(shares) else 1)) / (counts + 5)).astype(np.float32)


def _ranking(values: np.ndarray) -> Ranking:
    scores = values.astype(np.float32)
    return {"values": scores, "order": np.argsort(-scores, kind="stable").astype(np.int32)}


class _Ranked(DenseScores):
    """Scores whose order is known. It proposes items that nobody took too, so that a fallback fills k."""

    def __init__(self, values: Floats, order: Rows) -> None:
        super().__init__(values)
        self._order = order

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        # The walk passes about k · items / eligible rows, so a few eligible rows are cheaper to look at.
        if eligible.count**2 < k * len(self._order):
            return top_k(eligible.rows, self.at(eligible.rows), eligible.mask, k, self.floor)
        items = _first(self._order, eligible.mask, k)
        return items, self.at(items)


class _Newest(_Ranked):
    """Items added since training come first, the latest at the top."""

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        trained = len(self.values)
        added = np.flatnonzero(eligible.mask[trained:])[::-1][:k].astype(np.int32) + trained
        items = np.concatenate([added, super().top(k - len(added), eligible.without(added))[0]])
        return items, self.at(items)

    def at(self, items: Rows) -> Floats:
        since = items - len(self.values)
        return np.where(since < 0, super().at(items), _ADDED + since).astype(np.float32)


@kernel
def _first(order: Rows, allowed: Mask, k: int) -> Rows:
    """The first k allowed items of `order`, which items newer than it follow."""
    items, n = np.empty(k, np.int32), 0
    for place in range(max(len(order), len(allowed))):
        if n == k:
            break
        item = order[place] if place < len(order) else place
        if item < len(allowed) and allowed[item]:
            items[n] = item
            n += 1
    return items[:n]
