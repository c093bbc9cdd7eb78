"""Items that the same users took."""

from typing import ClassVar, NotRequired, TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import (
    Choices,
    Cost,
    Dataset,
    Floats,
    Generator,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    count_entries,
    entries,
    kernel,
    mark,
    marked,
    scratch,
    sum_rows,
    top_k,
)
from shortlist_plugins.shared.requirements import needs_events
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
    cost = Cost(detail=40)
    details = ("strongest", "votes", "reverse", "kin")
    space: ClassVar = {"neighbours": (20, 500), "rarity": (0.0, 1.2), "alpha": (0.2, 1.2), "beta": (0.0, 0.8)}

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
        past = query.items[-_DETAILED:], query.weights[-_DETAILED:]
        t = self.state.get("transposed")
        transposed = None if t is None else (t.indptr, t.indices, t.data)
        return _details(s.indptr, s.indices, s.data, transposed, *past, items, scratch.integers(s.shape[1]))


@kernel
def _details(
    starts: Rows,
    columns: Rows,
    data: Floats,
    transposed: tuple[Rows, Rows, Floats] | None,
    past: Rows,
    weights: Floats,
    items: Rows,
    places: Rows,
) -> Floats:
    """For each candidate j, over the history's items i and the leading candidates l:

    strongest = max w_i·s(i, j);  votes = Σ w_i·s(i, j) / Σ_candidates s(i, ·);
    reverse = Σ w_i·s(j, i);      kin = Σ lead_l·s(l, j) / Σ lead
    """
    out, hits = np.zeros((4, len(items)), np.float32), np.empty(max(len(items), len(past)) + 1, np.uint32)
    sums = np.zeros(len(items), np.float32)
    mark(places, items, 1)
    for i in range(len(past)):
        total, found = np.float32(1e-30), marked(starts, columns, data, past, i, places, hits)
        for at in range(found):
            total += abs(data[hits[at]])
        for at in range(found):
            j, value = np.uint32(places[np.uint32(columns[hits[at]])] - 1), weights[i] * data[hits[at]]
            out[0, j] = max(out[0, j], value)
            out[1, j] += value / total
            sums[j] += value
    leaders, leads = top_k(items, sums, np.empty(0, np.bool_), _LEADERS, 0.0)
    _add_rows(out[3], (starts, columns, data), leaders, leads / leads.sum(), places, hits)
    # The history's columns are usually far shorter than the candidates' rows.
    if transposed is not None:  # noqa: SIM102
        if count_entries(transposed[0], past)[0] < count_entries(starts, items)[0]:
            _add_rows(out[2], transposed, past, weights, places, hits)
            mark(places, items, 0)
            return out
    mark(places, items, 0)
    mark(places, past, 1)
    for i in range(len(items)):
        for at in range(marked(starts, columns, data, items, i, places, hits)):
            out[2, i] += weights[np.uint32(places[np.uint32(columns[hits[at]])] - 1)] * data[hits[at]]
    mark(places, past, 0)
    return out


@kernel
def _add_rows(
    sums: Floats,
    matrix: tuple[Rows, Rows, Floats],
    rows: Rows,
    weights: Floats,
    places: Rows,
    hits: np.ndarray,
) -> None:
    """sums += the marked columns of Σ weights[i] · matrix[rows[i]]"""
    starts, columns, data = matrix
    for i in range(len(rows)):
        for at in range(marked(starts, columns, data, rows, i, places, hits)):
            sums[np.uint32(places[np.uint32(columns[hits[at]])] - 1)] += weights[i] * data[hits[at]]
