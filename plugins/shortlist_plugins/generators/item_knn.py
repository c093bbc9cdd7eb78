"""Items that the same users took."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from shortlist_engine.api import (
    Dataset,
    Floats,
    Generator,
    Query,
    Rows,
    Run,
    Scores,
    State,
    empty_slots,
    entries,
    find_slot,
    kernel,
    sum_rows,
    top_k,
)
from shortlist_plugins.generators.similarity import Similarity, affordable, latest, most_similar

_LEADERS = 30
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


class ItemKnn(Generator):
    """score(j) = Σ weight(i) · similarity(i, j) over the history. An empty history gets nothing."""

    name = "item_knn"
    default = True
    reason = "People who liked {items} also liked this."
    details = ("strongest", "votes", "reverse", "kin")
    Config = ItemKnnConfig
    space: ClassVar = {"neighbours": (20, 500), "rarity": (0.0, 1.2), "alpha": (0.2, 1.2), "beta": (0.0, 0.8)}

    @classmethod
    def choices(cls, data: Dataset, config: ItemKnnConfig) -> Mapping[str, Sequence[Any]]:
        walk = {"beta": [0.25, 0.1, 0.5]} if config.similarity == "rp3beta" else {}
        return {**affordable(config.neighbours, data.n_items), **walk, "rarity": [0.6, 0.3]}

    @classmethod
    def fit(cls, data: Dataset, config: ItemKnnConfig, run: Run) -> State:
        takers = latest(data.sequences, data.recency.longest).T.tocsr()
        return {"similarities": most_similar(takers, config, config.neighbours, run)}

    def score(self, query: Query, params: Any) -> Scores:
        return sum_rows(self.state["similarities"], query.items, query.weights)

    def explain(self, query: Query, scores: Scores, items: Rows, params: Any) -> Floats:
        return entries(self.state["similarities"], query.items, items).T * query.weights

    def detail(self, query: Query, scores: Scores, items: Rows, params: Any) -> Floats:
        """A sum cannot tell one close tie from many loose ones, or a lone candidate from a cluster's."""
        s = self.state["similarities"]
        leaders = top_k(items, scores.at(items), np.empty(0, bool), _LEADERS, 0.0)
        return _details(
            s.indptr, s.indices, s.data, query.items[-_DETAILED:], query.weights[-_DETAILED:], *leaders, items
        )


@kernel
def _details(
    starts: Rows,
    columns: Rows,
    data: Floats,
    past: Rows,
    weights: Floats,
    leaders: Rows,
    leads: Floats,
    items: Rows,
) -> Floats:
    """For each candidate j, over the history's items i and the leading candidates l:

    strongest = max w_i·s(i, j);  votes = Σ w_i·s(i, j) / Σ_candidates s(i, ·);
    reverse = Σ w_i·s(j, i);      kin = Σ lead_l·s(l, j) / Σ lead
    """
    n = len(items)
    out, hits = np.zeros((4, n), np.float32), np.empty(n + 1, np.int32)
    slots, places = _table(items)
    for i in range(len(past)):
        total, found = np.float32(1e-30), _among(starts, columns, past[i], slots, hits)
        for hit in hits[:found]:
            total += abs(data[hit])
        for hit in hits[:found]:
            j = places[find_slot(slots, columns[hit])]
            out[0, j] = max(out[0, j], weights[i] * data[hit])
            out[1, j] += weights[i] * data[hit] / total
    total = leads.sum()
    for i in range(len(leaders)):
        for hit in hits[: _among(starts, columns, leaders[i], slots, hits)]:
            out[3, places[find_slot(slots, columns[hit])]] += leads[i] / total * data[hit]
    slots, places = _table(past)
    hits = np.empty(len(past) + 1, np.int32)
    for j in range(n):
        for hit in hits[: _among(starts, columns, items[j], slots, hits)]:
            out[2, j] += weights[places[find_slot(slots, columns[hit])]] * data[hit]
    return out


@kernel
def _table(items: Rows) -> tuple[Rows, Rows]:
    """Slots, roomy enough that nearly every look-up ends at the first; and each one's place in `items`."""
    slots = empty_slots(8 * len(items) + 512)
    places = np.empty(len(slots), np.int32)
    for place, item in enumerate(items):
        at = find_slot(slots, item)
        slots[at], places[at] = item, place
    return slots, places


@kernel
def _among(starts: Rows, columns: Rows, row: int, slots: Rows, hits: Rows) -> int:
    """Write to `hits` those entries of a row whose columns are in the table, and count them."""
    found = 0
    if row < len(starts) - 1:
        for entry in range(starts[row], starts[row + 1]):
            hits[found] = entry
            found += slots[find_slot(slots, columns[entry])] >= 0
    return found
