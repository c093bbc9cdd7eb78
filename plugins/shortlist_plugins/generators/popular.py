"""What most users took lately, or what is newest."""

from typing import ClassVar, Literal, NotRequired, Self, TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import (
    Catalogue,
    CatalogueUpdate,
    Choices,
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

DAY = 86_400
_LEAST = 1e-20  # Above zero, so that an old event still beats none.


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
    space: ClassVar = {"half_life_days": (1.0, 1000.0)}

    def __init__(self, state: PopularState, config: PopularConfig) -> None:
        super().__init__(state, config)
        self._ranked = {mode: _Ranked(**ranking) for mode, ranking in state["rankings"].items()}

    @classmethod
    def unfit(cls, data: Dataset, config: PopularConfig) -> str | None:
        column = data.catalogue.attributes.get(config.within or "")
        if config.within and not (column and column.labelled):
            return f"`within` must name a text or list attribute of items, and {config.within!r} is not one"
        return None

    @classmethod
    def choices(cls, data: Dataset, config: PopularConfig) -> Choices:
        times = data.events.times[~np.isnan(data.events.times)]
        # Measured to the median, so that one event dated 1970 changes nothing.
        days = (data.now - np.median(times)) / DAY if len(times) else 0
        if not days:
            return {}
        return {"half_life_days": [max(round(days / 4), 7), max(round(days / 16), 2), 0]}

    @classmethod
    def fit(cls, data: Dataset, config: PopularConfig, run: Run) -> PopularState:
        liked = data.histories.strengths > 0
        ages = (data.now - data.histories.times[liked]) / DAY
        ages = np.nan_to_num(ages, nan=np.fmax.reduce(ages, initial=0))  # Undated counts as oldest.
        weights = np.maximum(0.5 ** (ages / (config.half_life_days or np.inf)), _LEAST)
        return _state(np.bincount(data.histories.items[liked], weights, data.n_items), data.catalogue, config)

    def update(self, change: CatalogueUpdate) -> Self:
        counts = self._ranked["popular"].values
        if len(change.catalogue) == len(counts) and not self.config.within:
            return self
        counts = np.pad(counts, (0, len(change.catalogue) - len(counts)))
        return type(self)(_state(counts, change.catalogue, self.config, self.state), self.config)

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


def _state(
    counts: np.ndarray, catalogue: Catalogue, config: PopularConfig, earlier: PopularState | None = None
) -> PopularState:
    newness = np.nan_to_num(1 / (1 + catalogue.ages / DAY))
    modes = {"popular": counts.astype(np.float32), "newest": newness.astype(np.float32)}
    state: PopularState = {
        "rankings": {
            mode: {"values": values, "order": _order(values, earlier["rankings"][mode] if earlier else None)}
            for mode, values in modes.items()
        }
    }
    if config.within:
        column = catalogue.attributes[config.within]
        state["labels"], state["labelled"] = column.labels, column.values
        state["members"] = {
            mode: sp.csr_array(column.values.T.multiply(np.maximum(values, np.float32(_LEAST / 2))))
            for mode, values in modes.items()
        }
    return state


def _order(values: Floats, earlier: Ranking | None) -> Rows:
    """Best first. Items added since an earlier ranking all have one value, so they need no sort."""
    if earlier is None:
        return np.argsort(-values, kind="stable").astype(np.int32)
    place = np.count_nonzero(earlier["values"] >= values[-1])
    return np.insert(earlier["order"], place, np.arange(len(earlier["order"]), len(values)))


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
