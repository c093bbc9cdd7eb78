"""The built-in towers: how they are fitted, and what they are fed in service.

One table holds a row for each item, then for each item feature, then for each user feature.
"""

from collections.abc import Mapping

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import Catalogue, Dataset, Floats, Mask, Previous, Rows, Run
from shortlist_plugins.generators.two_tower import budget
from shortlist_plugins.generators.two_tower.batches import BatchSampler, head_names
from shortlist_plugins.generators.two_tower.inference import packed, query_vector
from shortlist_plugins.generators.two_tower.kernels import Bags
from shortlist_plugins.generators.two_tower.network import QueryNetwork, Units, summed
from shortlist_plugins.generators.two_tower.settings import TwoTowerConfig
from shortlist_plugins.generators.two_tower.state import TwoTowerState
from shortlist_plugins.generators.two_tower.trainer import SHARD, TowerOptimizer
from shortlist_plugins.shared.encoding import AttributeEncoder, fit_encoding

_START_LENGTH = 0.3  # of a fresh row of the table
_START_SQUARE = 0.01  # Adagrad's, so that a faint first slope does not make a full step
_BEST = 10
_UNTAKEN_AMONG_BEST = 1.5  # on average, so many items with no events may beat the tenth other
_COMPARED = 50_000
_NOBODY = np.empty(0, np.float32)


class TrainedTowers:
    heads = staticmethod(head_names)

    def __init__(self, state: TwoTowerState) -> None:
        self._state, self._table = state, state["table"]
        self._items, self._users = (
            AttributeEncoder(state["item_features"]),
            AttributeEncoder(state["user_features"]),
        )
        self.item_attributes = list(self._items.columns)
        self._first_user_row = len(self._table) - self._users.width
        self._first_feature_row = self._first_user_row - self._items.width
        self._network = packed(QueryNetwork(state["network"])), state["spans"]
        self._temperature = float(state["temperature"])

    @staticmethod
    def fit(data: Dataset, config: TwoTowerConfig, run: Run) -> tuple[TwoTowerState, Floats]:
        """The state, and every item's vector."""
        state = describe(data, config)
        trainer, items = prepare(data, config, state, run.seed)
        unseen = run.previous.unseen if run.previous and _resume(trainer, state, run.previous) else None
        count = budget.examples(data, config, len(trainer.examples), items, unseen)
        run.release()
        loss = trainer.train(count, run)
        run.notes |= {"epochs": round(count / max(len(trainer.examples), 1), 1), "loss": round(loss, 3)}
        state |= {
            "table": trainer.table,
            "squares": trainer.squares,
            "network": trainer.network.weights,
            "spans": trainer.examples.spans,
            "temperature": config.temperature,
        }
        vectors, untaken = Units.of(items @ trainer.table).vectors, data.catalogue.popularity == 0
        state["untaken_length"] = _untaken_length(trainer, vectors, untaken, run.seed)
        vectors[untaken] *= state["untaken_length"]
        return state, vectors

    def item_vectors(self, catalogue: Catalogue, items: Rows) -> Floats:
        features = self._items.matrix(catalogue.attributes, items)
        bags = Bags(features.indptr, features.indices + self._first_feature_row, features.data)
        sums, trained = summed(bags, self._table), items < self._first_feature_row
        sums[trained] += self._table[items[trained]]
        vectors = Units.of(sums).vectors
        vectors[catalogue.popularity[items] == 0] *= self._state["untaken_length"]
        return vectors

    def query(
        self, items: Rows, history: Floats, weights: Floats, user: Mapping[str, object], blend: Floats
    ) -> Floats | None:
        """The blend of the heads' queries, or None if there is nothing to go on."""
        vector = query_vector(*self._network, history, weights, self._user(user), blend, self._temperature)
        return vector if len(vector) else None

    def shares(self, history: Floats, weights: Floats, user: Mapping[str, object], blend: Floats) -> Floats:
        """(history, dimensions) what each item adds to the blended query."""
        state, own = self._state, self._user(user)
        return QueryNetwork(state["network"]).shares(
            history * weights[:, None],
            state["spans"][: len(history)][::-1],
            own if len(own) else np.zeros(history.shape[1], np.float32),
            blend / self._temperature,
        )

    def _user(self, attributes: Mapping[str, object]) -> Floats:
        """The sum of the user's features' rows; empty if they have none."""
        if not (attributes and self._users.width):
            return _NOBODY
        columns, values = self._users.row(attributes)
        return values @ self._table[columns + self._first_user_row] if len(columns) else _NOBODY


def describe(data: Dataset, config: TwoTowerConfig) -> TwoTowerState:
    return {
        "heads": head_names(data, config),
        "item_features": fit_encoding(data.catalogue.attributes, config.item_attributes),
        "user_features": fit_encoding(data.user_attributes, config.user_attributes),
    }


def prepare(
    data: Dataset, config: TwoTowerConfig, state: TwoTowerState, seed: int
) -> tuple[TowerOptimizer, sp.csr_array]:
    """An untrained network for the heads and features in `state`, and the items as bags of rows."""
    features = AttributeEncoder(state["item_features"]).matrix(data.catalogue.attributes)
    people = AttributeEncoder(state["user_features"]).matrix(data.user_attributes)
    ids = sp.eye_array(data.n_items, dtype=np.float32, format="csr")
    bags = sp.block_diag([sp.hstack([ids, features], format="csr"), people], format="csr")
    bags.indices, bags.indptr = bags.indices.astype(np.int32), bags.indptr.astype(np.int32)
    items = bags[: data.n_items]
    examples = BatchSampler(data, config, state["heads"], items, bags[data.n_items :])

    random = np.random.default_rng(seed)
    network = QueryNetwork.fresh(config, examples.spans, len(state["heads"]), people.shape[1] > 0, random)
    table = random.standard_normal((bags.shape[1], config.dimensions), np.float32)
    table *= _START_LENGTH / config.dimensions**0.5
    table[: data.n_items][data.catalogue.popularity == 0] = 0
    return TowerOptimizer(
        network, table, np.full(len(table), _START_SQUARE, np.float32), examples, config
    ), items


def _untaken_length(trainer: TowerOptimizer, vectors: Floats, untaken: Mask, seed: int) -> float:
    """The length of the vectors of items with no events, at which they are few among the best.

    Known by attributes alone, an item looks like the best of its kind; many such would fill every slate.
    """
    random = np.random.default_rng(seed)
    sample = random.permutation(len(vectors))[:_COMPARED]
    known, unknown = vectors[sample[~untaken[sample]]], vectors[sample[untaken[sample]]]
    if len(known) < 10 * _BEST or len(unknown) <= _UNTAKEN_AMONG_BEST or not len(trainer.examples):
        return 1.0
    batch = trainer.examples.batch(trainer.examples.epoch(SHARD, random), random)
    queries = trainer.network.both_towers(trainer.table, batch)[2].queries.vectors
    bars = np.partition(queries @ known.T, -_BEST)[:, -_BEST, None].clip(0.01)
    return 1 / max(float(np.quantile(queries @ unknown.T / bars, 1 - _UNTAKEN_AMONG_BEST / len(unknown))), 1)


def _resume(trainer: TowerOptimizer, state: TwoTowerState, previous: Previous) -> bool:
    """Take over what an earlier fit learned, unless its network has another shape."""
    old, weights = previous.state, trainer.network.weights
    shapes = [{name: each.shape for name, each in w.items()} for w in (weights, old.get("network", {}))]
    if old["heads"] != state["heads"] or shapes[0] != shapes[1]:
        return False
    weights |= {name: each.copy() for name, each in old["network"].items()}
    origins, end = [], len(old["table"])
    for part, encoding in (
        ("user_features", state["user_features"]),
        ("item_features", state["item_features"]),
    ):
        before = AttributeEncoder(old[part])
        columns, end = AttributeEncoder(encoding).columns_in(before), end - before.width
        origins.append(np.where(columns < 0, -1, columns + end))
    rows = np.concatenate([previous.items, *origins[::-1]])
    # An item whose events have all been erased starts again from nothing, as in a fresh fit.
    kept = np.flatnonzero((rows >= 0) & trainer.table.any(axis=1))
    trainer.table[kept] = old["table"][rows[kept]]
    # Halved, so that a long line of warm starts does not bring the steps to a halt.
    trainer.squares[kept] += old["squares"][rows[kept]] / 2
    return True
