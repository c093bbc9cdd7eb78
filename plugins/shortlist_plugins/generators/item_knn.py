"""Items that the same users took."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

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
    entries,
    sum_rows,
)
from shortlist_plugins.generators.similarity import Similarity, affordable, latest, most_similar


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
