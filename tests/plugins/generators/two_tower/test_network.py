"""The trainer's arithmetic, and the exported graphs against it."""

import numpy as np
import pytest
from scipy.special import logsumexp

from shortlist_engine.api import Run
from shortlist_plugins.generators.two_tower import TwoTower
from shortlist_plugins.generators.two_tower.network import QueryNetwork, Units, summed
from shortlist_plugins.generators.two_tower.trained import describe, prepare

SMALL = {"dimensions": 6, "layers": [7, 5], "history": 12}


def start(data, **options):
    config = TwoTower.Config(**SMALL, **options)
    trainer, _ = prepare(data, config, describe(data, config), 0)
    random = np.random.default_rng(1)
    return trainer, trainer.examples.batch(trainer.examples.epoch(24, random), random), random


def test_the_gradient_matches_finite_differences(mixed):
    trainer, batch, random = start(mixed, negatives=15)
    weights = {name: w + random.normal(0, 0.2, w.shape) for name, w in trainer.network.weights.items()}
    network, table = QueryNetwork(weights), trainer.table.astype(float)
    masks = [(random.random((24, len(matrix))) < 0.8) / 0.8 for matrix, _ in network.layers]
    _, slopes, by_rows = network.gradient(table, batch, masks, 0.2)
    by_table = np.zeros_like(table)
    by_table[batch.rows] = by_rows
    for name, values, slope in [("table", table, by_table), *((n, weights[n], slopes[n]) for n in weights)]:
        for _ in range(3):
            step = random.normal(0, 1e-7, values.shape)
            values += step
            above = network.gradient(table, batch, masks, 0.2)[0]
            values -= 2 * step
            below = network.gradient(table, batch, masks, 0.2)[0]
            values += step
            assert (above - below) / 2 == pytest.approx((slope * step).sum(), rel=1e-4), name


def test_a_small_catalogue_has_the_full_softmax_over_the_items_not_yet_taken(mixed):
    trainer, batch, _ = start(mixed)
    table = trainer.table[batch.rows]
    items = Units.of(summed(batch.items, table)).vectors
    sums = summed(batch.histories, items).reshape(24, -1, 6)
    logits = trainer.network.forward(sums, summed(batch.users, table), batch.heads).queries.vectors @ items.T
    assert len(items) == len(batch.counts) == 40
    firsts, lasts, sequences, negatives = batch.taken
    expected = 0
    for i, row in enumerate(logits):
        others = row[~np.isin(negatives, sequences[firsts[i] : lasts[i]])]
        for at in range(*batch.targets.bounds[i : i + 2]):
            own = row[batch.targets.rows[at]]
            expected += batch.targets.weights[at] * (logsumexp([own, *others]) - own)
    assert trainer.network.gradient(trainer.table, batch, None, 1)[0] == pytest.approx(expected, rel=1e-5)


def test_each_item_counts_once_among_the_sampled_negatives_on_average(mixed):
    trainer, _, random = start(mixed, negatives=15)
    total = np.zeros(mixed.n_items)
    for _ in range(600):
        batch = trainer.examples.batch(np.arange(2), random)
        total[batch.taken[3]] += batch.counts / 600
    assert total == pytest.approx((mixed.catalogue.popularity > 0).astype(float), abs=0.2)


def test_no_target_is_in_its_own_history(mixed):
    _, batch, _ = start(mixed)
    width = (len(batch.histories.bounds) - 1) // 24
    histories = np.split(batch.histories.rows, batch.histories.bounds[width:-1:width])
    for history, targets in zip(
        histories, np.split(batch.targets.rows, batch.targets.bounds[1:-1]), strict=True
    ):
        assert len(targets)
        assert not set(history) & set(targets)


def test_the_served_towers_match_the_trainer(mixed):
    config = TwoTower.Config(**SMALL, epochs=20)
    model = TwoTower(state := TwoTower.fit(mixed, config, Run()), config)
    vectors, everything = state["index"].vectors, np.arange(mixed.n_items, dtype=np.int32)
    assert np.abs(model._towers.item_vectors(mixed.catalogue, everything) - vectors).max() < 1e-5

    people = prepare(mixed, config, state, 0)[0].examples._users @ state["table"]
    for user in range(mixed.n_users):
        query = mixed.query(user)
        kept = slice(-12 if user % 5 or not query.attributes else len(query.items), None)
        items, strengths = query.items[kept], query.history.strengths[kept]
        sums = np.zeros((2, state["spans"][-1] + 1, 6), np.float32)
        for age, (item, strength) in enumerate(zip(items[::-1], strengths[::-1], strict=True)):
            sums[:, state["spans"][age]] += strength * vectors[item]
        expected = (
            QueryNetwork(state["network"]).forward(sums, people[[user, user]], np.arange(2)).queries.vectors
        )
        given = items, vectors[items], strengths, query.attributes
        served = np.array([model._towers.query(*given, blend) for blend in np.eye(2, dtype=np.float32)])
        assert np.abs(served * config.temperature - expected).max() < 1e-5


def test_the_credits_are_all_of_a_score_that_has_no_biases_or_user_attributes(mixed):
    config = TwoTower.Config(**SMALL, epochs=20, blend={"view": 0.3, "purchase": 2})
    state = TwoTower.fit(mixed, config, Run())
    network = QueryNetwork({name: w * ("biases" not in name) for name, w in state["network"].items()})
    state["network"] = network.weights
    model, items = TwoTower(state, config), np.arange(mixed.n_items, dtype=np.int32)
    for query in map(mixed.query, range(20)):
        query.attributes = {}
        scores = model.score(query, config)
        assert model.explain(query, scores, items, config).sum(axis=1) == pytest.approx(
            scores.at(items), abs=1e-3
        )


def test_a_seed_gives_the_same_model_on_any_number_of_threads(mixed):
    config = TwoTower.Config(**SMALL, epochs=40, negatives=15, batch_size=1024)
    runs = Run(seed=1, threads=1), Run(seed=1, threads=3), Run(seed=2, threads=1)
    one, three, other = (TwoTower.fit(mixed, config, run) for run in runs)
    assert one["table"].tobytes() == three["table"].tobytes() != other["table"].tobytes()
    assert all(map(np.array_equal, one["network"].values(), three["network"].values()))
