"""Items that the same users took."""

from typing import ClassVar, NotRequired, TypedDict

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from pydantic import Field

from shortlist_engine.api import (
    Choices,
    Dataset,
    Floats,
    Generator,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    entries,
    kernel,
    prefetch_row,
    sum_rows,
    top_k,
)
from shortlist_plugins.shared.requirements import needs_events
from shortlist_plugins.shared.scratch import Scratch
from shortlist_plugins.shared.similarity import Similarity, latest, most_similar, neighbour_limit

_LEADERS = 30
_TRANSPOSED = 20_000_000  # entries, at most
_DETAILED = 200  # of the latest history items


class ItemKnnConfig(Similarity):
    neighbours: int = Field(150, ge=1, le=2000)
    """How many similar items each item keeps."""
    rarity: float = Field(0.6, ge=0, le=2)
    """A user who took n items weighs n^-rarity."""
    alpha: float = Field(0.7, ge=0, le=2)
    """With rp3beta, the power of the history item's popularity that divides a similarity."""
    beta: float = Field(0.25, ge=0, le=2)
    """With rp3beta, the power of the candidate's popularity that divides it."""


class ItemKnnState(TypedDict):
    similarities: sp.csr_array  # (items, items) each item's nearest neighbours
    transposed: NotRequired[sp.csr_array]  # if it is small enough; it makes `detail` faster


class ItemKnn(Generator[ItemKnnConfig, Settings, ItemKnnState]):
    """Item-based nearest neighbours: items that the same users took.

    score(j) = Σ weight(i) · similarity(i, j) over the history. An empty history gets nothing.
    """

    name = "item_knn"
    default = True
    reason = "People who liked {items} also liked this."
    collaborative = True
    details = ("strongest", "votes", "reverse", "kin")
    space: ClassVar = {"neighbours": (20, 500), "rarity": (0.0, 1.2), "alpha": (0.2, 1.2), "beta": (0.0, 0.8)}

    def __init__(self, state: ItemKnnState, config: ItemKnnConfig) -> None:
        super().__init__(state, config)
        self._scratch = Scratch(state["similarities"].shape[0], np.int32)

    @classmethod
    def unfit(cls, data: Dataset, config: ItemKnnConfig) -> str | None:
        return needs_events(data)

    @classmethod
    def choices(cls, data: Dataset, config: ItemKnnConfig) -> Choices:
        walk = {"beta": [0.25, 0.1, 0.5]} if config.similarity == "rp3beta" else {}
        return {**neighbour_limit(config.neighbours, data.n_items), **walk, "rarity": [0.6, 0.3]}

    @classmethod
    def fit(cls, data: Dataset, config: ItemKnnConfig, run: Run) -> ItemKnnState:
        takers = latest(data.sequences, data.recency.longest).T.tocsr()
        similarities = most_similar(takers, config, config.neighbours, run)
        if similarities.nnz > _TRANSPOSED:
            return {"similarities": similarities}
        return {"similarities": similarities, "transposed": similarities.T.tocsr()}

    def score(self, query: Query, params: Settings) -> Scores:
        return sum_rows(self.state["similarities"], query.items, query.weights)

    def explain(self, query: Query, scores: Scores, items: Rows, params: Settings) -> Floats:
        return entries(self.state["similarities"], query.items, items).T * query.weights

    def detail(self, query: Query, scores: Scores, items: Rows, params: Settings) -> Floats:
        """Features that a sum hides, such as whether it comes from one close neighbour or many loose ones."""
        s = self.state["similarities"]
        leaders = top_k(items, scores.at(items), np.empty(0, bool), _LEADERS, 0.0)
        past = query.items[-_DETAILED:], query.weights[-_DETAILED:]
        t = self.state.get("transposed")
        transposed = None if t is None else (t.indptr, t.indices, t.data)
        return _details(s.indptr, s.indices, s.data, transposed, *past, *leaders, items, self._scratch.zeros)


@kernel
def _details(
    starts: Rows,
    columns: Rows,
    data: Floats,
    transposed: tuple[Rows, Rows, Floats] | None,
    past: Rows,
    weights: Floats,
    leaders: Rows,
    leads: Floats,
    items: Rows,
    places: Rows,
) -> Floats:
    """For each candidate j, over the history's items i and the leading candidates l:

    strongest = max w_i·s(i, j);  votes = Σ w_i·s(i, j) / Σ_candidates s(i, ·);
    reverse = Σ w_i·s(j, i);      kin = Σ lead_l·s(l, j) / Σ lead

    `places` is zeros, one an item. While a list is marked in it, it holds each one's place, from 1.
    """
    out, hits = np.zeros((4, len(items)), np.float32), np.empty(max(len(items), len(past)) + 1, np.uint32)
    _mark(places, items, 1)
    for i in range(len(past)):
        total, found = np.float32(1e-30), _marked(starts, columns, data, past, i, places, hits)
        for at in range(found):
            total += abs(data[hits[at]])
        share = weights[i] / total
        for at in range(found):
            j, value = np.uint32(places[np.uint32(columns[hits[at]])] - 1), data[hits[at]]
            out[0, j] = max(out[0, j], weights[i] * value)
            out[1, j] += share * value
    total = leads.sum()
    for i in range(len(leaders)):
        share = leads[i] / total
        for at in range(_marked(starts, columns, data, leaders, i, places, hits)):
            out[3, np.uint32(places[np.uint32(columns[hits[at]])] - 1)] += share * data[hits[at]]
    if transposed is not None:
        # The history's columns are usually far shorter than the candidates' rows.
        bounds, rows, values = transposed
        if _entries_in(bounds, past) < _entries_in(starts, items):
            for i in range(len(past)):
                for at in range(_marked(bounds, rows, values, past, i, places, hits)):
                    out[2, np.uint32(places[np.uint32(rows[hits[at]])] - 1)] += weights[i] * values[hits[at]]
            _mark(places, items, 0)
            return out
    _mark(places, items, 0)
    _mark(places, past, 1)
    for i in range(len(items)):
        for at in range(_marked(starts, columns, data, items, i, places, hits)):
            out[2, i] += weights[np.uint32(places[np.uint32(columns[hits[at]])] - 1)] * data[hits[at]]
    _mark(places, past, 0)
    return out


@kernel
def _entries_in(starts: Rows, rows: Rows) -> int:
    count = 0
    for row in rows:
        if row < len(starts) - 1:
            count += starts[row + 1] - starts[row]
    return count


@kernel
def _mark(places: Rows, items: Rows, step: int) -> None:
    for place, item in enumerate(items):
        if item < len(places):
            places[item] = step * (place + 1)


@kernel
def _marked(
    starts: Rows, columns: Rows, data: Floats, rows: Rows, at: int, places: Rows, hits: NDArray[np.uint32]
) -> int:
    """Write to `hits` those entries of `rows[at]` whose columns are marked, and count them."""
    prefetch_row(starts, columns, data, rows, at)
    found, row = 0, rows[at]
    if row < len(starts) - 1:
        for entry in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
            hits[np.uint32(found)] = entry
            found += places[np.uint32(columns[entry])] != 0
    return found
