"""Clusters of items that the same users took."""

import warnings
from typing import ClassVar, TypedDict

import numpy as np
import scipy.sparse as sp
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
    sum_rows,
)
from shortlist_plugins.shared.decomposition import singular_vectors
from shortlist_plugins.shared.requirements import needs_events


class ClustersConfig(Settings):
    clusters: int = Field(100, ge=1, le=100_000)
    """How many, at most."""
    factors: int = Field(64, ge=1, le=2048)
    """Items are compared by so many singular vectors of who took them."""


class ClustersState(TypedDict):
    cluster: Rows  # (items + 1,) each item's; the last is for any newer item
    members: sp.csr_array  # (clusters, items) each item's share of its cluster's likes


class Clusters(Generator[ClustersConfig, Settings, ClustersState]):
    """Recommends the popular items of the clusters in the history.

    An item scores the weight of the history in its cluster, times its share of that cluster's likes. With no
    known item in the history it proposes nothing.
    """

    name = "clusters"
    space: ClassVar = {"clusters": (4, 2000), "factors": [16, 32, 64, 128]}

    @classmethod
    def unfit(cls, data: Dataset, config: ClustersConfig) -> str | None:
        return needs_events(data)

    @classmethod
    def choices(cls, data: Dataset, config: ClustersConfig) -> Choices:
        clusters = int(np.clip(min(data.n_items / 25, 2 * data.n_items**0.5), 2, 2000))
        return {"clusters": [clusters, max(clusters // 4, 1)]}

    @classmethod
    def fit(cls, data: Dataset, config: ClustersConfig, run: Run) -> ClustersState:
        from sklearn.cluster import KMeans
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.preprocessing import normalize

        takers = np.bincount(data.likes.indices, minlength=data.n_items)
        items = np.flatnonzero(takers).astype(np.int32)
        count = min(config.clusters, len(items))
        # Scaled so that neither the busiest users nor the best sellers decide the directions.
        matrix = normalize(data.likes) * (takers.clip(1) ** -0.25).astype(np.float32)
        vectors = singular_vectors(sp.csr_array(matrix), min(config.factors, count), 4, run.seed)
        points = normalize(vectors[items])
        # The most taken items are the best placed, and enough of them to find the centres.
        sample = np.argsort(-takers[items], kind="stable")[: 50 * count]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct items
            means = KMeans(count, max_iter=20, random_state=run.seed).fit(points[sample])
        labels = means.predict(points).astype(np.int32)
        cluster = np.full(data.n_items + 1, count, np.int32)  # past the last cluster: in none
        cluster[items] = labels
        shares = takers[items] / np.bincount(labels, takers[items])[labels]
        members = sp.csr_array((shares.astype(np.float32), (labels, items)), (count, data.n_items))
        return {"cluster": cluster, "members": members}

    def score(self, query: Query, params: Settings) -> Scores:
        weights = np.bincount(self._clusters(query), query.weights).astype(np.float32)
        clusters = np.flatnonzero(weights).astype(np.int32)
        return sum_rows(self.state["members"], clusters, weights[clusters])

    def explain(self, query: Query, scores: Scores, items: Rows, params: Settings) -> Floats:
        return entries(self.state["members"], self._clusters(query), items).T * query.weights

    def _clusters(self, query: Query) -> Rows:
        return self.state["cluster"].take(query.items, mode="clip")
