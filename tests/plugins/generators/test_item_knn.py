import numpy as np
from pytest import approx

from shortlist_engine.api import Run
from shortlist_engine.config import EventsConfig
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.item_knn import ItemKnn
from tests.plugins.generators.fitted import Fitted, sequences


def test_cosine_counts_all_users_and_not_only_shared_ones():
    model = Fitted(ItemKnn, dataset(sequences("AB", "A", "A", "A")), similarity="cosine", rarity=0)
    assert model.scores(model.guest("B")) == {"A": approx(0.5)}


def test_rp3beta_is_a_random_walk_divided_by_popularity():
    data = dataset(sequences("ABC", "AB", "BCD", "D", "ABD"))
    model, likes = Fitted(ItemKnn, data, alpha=0.7, rarity=0.7, beta=0.4), data.likes.toarray()
    walk = (likes / likes.sum(axis=0)).T ** 0.7 @ (likes / likes.sum(axis=1, keepdims=True)) ** 0.7
    expected = (walk / likes.sum(axis=0) ** 0.4)[0]
    assert model.scores(model.guest("A")) == approx(dict(zip("BCD", expected[1:], strict=True)))


def test_credit_goes_to_the_history_item_that_is_similar():
    model = Fitted(ItemKnn, dataset(sequences("AB", "CD")))
    assert (model.credit(model.guest("AC")) > 0).tolist() == [[0, 0], [1, 0], [0, 0], [0, 1]]


def test_a_dislike_makes_no_similarity():
    model = Fitted(ItemKnn, dataset([("u", "A", None, 5), ("u", "B", None, 1), ("u", "C", None, 4)]))
    assert list(model.scores(model.guest("A"))) == ["C"]


def test_only_the_latest_items_of_a_very_long_history_are_paired():
    model = Fitted(ItemKnn, dataset(sequences("ABCDE"), EventsConfig(longest_history=2)))
    assert np.diff(model.generator.state["similarities"].indptr).tolist() == [0, 0, 0, 1, 1]


def test_details_match_their_formulas():
    rng = np.random.default_rng(0)
    data = dataset([(f"u{user}", f"i{item}") for user, item in rng.integers(0, 25, (200, 2))])
    config = ItemKnn.Config(neighbours=8)
    knn, query = ItemKnn(ItemKnn.fit(data, config, Run()), config), data.query(0)
    items = np.setdiff1d(np.arange(data.n_items), query.items).astype(np.int32)
    s, scores = knn.state["similarities"].toarray(), knn.score(query, None)
    ties, leads = s[np.ix_(query.items, items)], scores.at(items)
    expected = [
        (query.weights[:, None] * ties).max(axis=0),
        query.weights @ (ties / (ties.sum(axis=1, keepdims=True) + 1e-30)),
        s[np.ix_(items, query.items)] @ query.weights,
        leads @ s[np.ix_(items, items)] / leads.sum(),
    ]
    for model in (knn, ItemKnn({"similarities": knn.state["similarities"]}, config)):
        assert np.allclose(model.detail(query, scores, items, None), expected, atol=1e-6)
