"""Truncated singular value decomposition."""

from typing import ClassVar, TypedDict

import numpy as np
from pydantic import Field

from shortlist_engine.api import (
    NO_SCORES,
    Choices,
    Dataset,
    Floats,
    Generator,
    IndexSettings,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    VectorIndex,
)
from shortlist_plugins.shared.decomposition import singular_vectors
from shortlist_plugins.shared.requirements import needs_events
from shortlist_plugins.shared.sampling import sample_queries


class SVDConfig(Settings):
    factors: int = Field(64, ge=1, le=2048)
    """How many singular vectors are kept, if the matrix has so many."""
    iterations: int = Field(5, ge=0, le=1000)
    """Power iterations of the randomised solver."""
    index: IndexSettings = IndexSettings()


class SVDState(TypedDict):
    index: VectorIndex  # the rows of V


class SVD(Generator[SVDConfig, Settings, SVDState]):
    """Truncated SVD of the user-by-item matrix (PureSVD).

    With M ≈ UΣVᵀ, a history h scores h·V·Vᵀ. With no known item in the history it proposes nothing.
    """

    name = "svd"
    space: ClassVar = {"factors": [8, 16, 32, 64, 128, 256]}

    @classmethod
    def unfit(cls, data: Dataset, config: SVDConfig) -> str | None:
        return needs_events(data)

    @classmethod
    def choices(cls, data: Dataset, config: SVDConfig) -> Choices:
        """At full rank every history would get only itself back, so small data takes few factors."""
        factors = int(np.clip(min(data.likes.shape) ** 0.5, 2, 128))
        return {"factors": [factors, max(factors // 3, 1)]}

    @classmethod
    def fit(cls, data: Dataset, config: SVDConfig, run: Run) -> SVDState:
        vectors = singular_vectors(data.likes, config.factors, config.iterations, run.seed)
        queries = (query.weights @ vectors[query.items] for query in sample_queries(data, run.seed))
        return {"index": VectorIndex.build(vectors, queries, config.index, run)}

    def score(self, query: Query, params: Settings) -> Scores:
        index = self.state["index"]
        user = query.weights @ index.take(query.items)
        return index.scores(user) if user.any() else NO_SCORES

    def explain(self, query: Query, scores: Scores, items: Rows, params: Settings) -> Floats:
        index = self.state["index"]
        return index.take(items) @ index.take(query.items).T * query.weights
