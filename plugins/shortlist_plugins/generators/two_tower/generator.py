"""The plugin: it serves a pair of towers, trained here or supplied as ONNX."""

import copy
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np

from shortlist_engine.api import (
    NO_SCORES,
    CatalogueUpdate,
    Choices,
    Cost,
    Dataset,
    Floats,
    Generator,
    InvalidInput,
    Query,
    Rows,
    Run,
    Scores,
    VectorIndex,
    kernel,
)
from shortlist_plugins.generators.two_tower import budget
from shortlist_plugins.generators.two_tower.settings import TwoTowerConfig, TwoTowerParams
from shortlist_plugins.generators.two_tower.state import TwoTowerState
from shortlist_plugins.generators.two_tower.supplied import SuppliedTowers
from shortlist_plugins.generators.two_tower.trained import TrainedTowers
from shortlist_plugins.shared.requirements import needs_events
from shortlist_plugins.shared.sampling import sample_queries

_ITEMS_AT_ONCE = 256


class TwoTower(Generator[TwoTowerConfig, TwoTowerParams, TwoTowerState]):
    """A network that predicts the next item from the latest ones, the user's attributes and the item's own.

    A score is Σ_heads weight · query vector · item vector. With no known item in the history and no known
    attribute of the user, it proposes nothing.
    """

    name = "two_tower"
    default = True
    cost = Cost(score=30, top=50, at=10)
    space: ClassVar = {"dimensions": [32, 64, 128], "temperature": (0.04, 0.2), "dropout": (0.02, 0.5)}

    def __init__(self, state: TwoTowerState, config: TwoTowerConfig) -> None:
        super().__init__(state, config)
        self._towers = _kind(config)(state)
        self._index = state["index"]

    @classmethod
    def unfit(cls, data: Dataset, config: TwoTowerConfig) -> str | None:
        return needs_events(data)

    @classmethod
    def choices(cls, data: Dataset, config: TwoTowerConfig) -> Choices:
        return {} if config.query_tower else {name: [value] for name, value in budget.sizes(data).items()}

    @classmethod
    def fit(cls, data: Dataset, config: TwoTowerConfig, run: Run) -> TwoTowerState:
        heads = _kind(config).heads(data, config)
        if config.blend:
            _head_weights(heads, config.blend)  # so that a wrong name is refused before the work
        state, vectors = _kind(config).fit(data, config, run)
        weights = np.array([max(data.meaning.of(name).weight, 0) for name in heads], np.float32)
        state["blend"] = weights / (weights.sum() or 1)
        if len(heads) > 1:
            run.notes["heads"] = ", ".join(heads)

        # The index is tuned on real queries, and they need an index from which to read the history.
        exact = cls(state | {"index": VectorIndex.build(vectors, [], config.index, run)}, config)
        _, sample = exact.query_vectors(list(sample_queries(data, run.seed)), config)
        return state | {"index": VectorIndex.build(vectors, sample, config.index, run)}

    def score(self, query: Query, params: TwoTowerParams) -> Scores:
        vector = self._vector(query, params)
        return NO_SCORES if vector is None else self._index.scores(vector)

    def query_vectors(self, queries: Sequence[Query], params: TwoTowerParams) -> tuple[VectorIndex, Floats]:
        vectors = np.empty((len(queries), self._index.dimensions), np.float32)
        for at, query in enumerate(queries):
            vectors[at] = 0 if (vector := self._vector(query, params)) is None else vector
        return self._index, vectors

    def explain(self, query: Query, scores: Scores, items: Rows, params: TwoTowerParams) -> Floats:
        """Exact for trained towers; the rest of a score is due to the biases and the user's attributes."""
        if not isinstance(self._towers, TrainedTowers):
            return super().explain(query, scores, items, params)
        credit = np.zeros((len(items), len(query.items)), np.float32)
        latest, history, weights = self._history(query)
        if len(latest):
            shares = self._towers.shares(history, weights, query.attributes, self._blend(params))
            credit[:, -len(latest) :] = self._index.take(items) @ shares.T
        return credit

    def update(self, change: CatalogueUpdate) -> Self:
        """New and changed items go through the item tower."""
        if not len(change.items) or not change.affects(self._towers.item_attributes):
            return self
        blocks = np.array_split(change.items, len(change.items) // _ITEMS_AT_ONCE + 1)
        vectors = np.concatenate([self._towers.item_vectors(change.catalogue, block) for block in blocks])
        vectors[~np.isfinite(vectors).all(axis=1)] = 0
        # Most writes, such as hiding an item, leave its vector as it was, and so in its place in the index.
        moved = np.abs(vectors - self._index.take(change.items)).max(axis=1) > 1e-5
        if not moved.any():
            return self
        updated = copy.copy(self)
        updated._index = self._index.with_vectors(change.items[moved], vectors[moved])
        return updated

    def _vector(self, query: Query, params: TwoTowerParams) -> Floats | None:
        return self._towers.query(*self._history(query), query.attributes, self._blend(params))

    def _history(self, query: Query) -> tuple[Rows, Floats, Floats]:
        items, weights, history = query.items, query.weights, query.history
        if len(items) > self.config.history:
            items, weights = items[-self.config.history :], weights[-self.config.history :]
        weights = _unfaded(items, weights, history.items, history.strengths)
        return items, self._index.take(items), weights

    def _blend(self, params: TwoTowerParams) -> Floats:
        return _head_weights(self.state["heads"], params.blend) if params.blend else self.state["blend"]


def _head_weights(heads: list[str], blend: Mapping[str, float]) -> Floats:
    given = {name.lower(): weight for name, weight in blend.items()}
    if unknown := sorted(given.keys() - set(heads)):
        raise InvalidInput(f"blend: there is no head {unknown[0]!r}; valid: {heads}")
    if not any(given.values()):
        raise InvalidInput("blend: give some head a weight other than 0")
    return np.array([given.get(name, 0) for name in heads], np.float32)


def _kind(config: TwoTowerConfig) -> type[TrainedTowers | SuppliedTowers]:
    return SuppliedTowers if config.query_tower else TrainedTowers


@kernel
def _unfaded(items: Rows, weights: Floats, past: Rows, strengths: Floats) -> Floats:
    """The items' strengths in the history, since a tower learns its own fading; or else their weights."""
    found, at = np.empty(len(items), np.float32), len(past) - 1
    for i in range(len(items) - 1, -1, -1):
        while at >= 0 and past[at] != items[i]:
            at -= 1
        found[i] = strengths[at] if at >= 0 else weights[i]
    return found
