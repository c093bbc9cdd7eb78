import numpy as np
import pytest

from shortlist_engine.api import Eligible, InvalidInput, Previous, Query, Run
from shortlist_engine.testing import World, dataset
from shortlist_plugins.generators.wmf import WMF

WORLD = World.planted()
ALL = np.arange(len(WORLD.items), dtype=np.int32)
CATEGORIES = np.array([item["category"] for item in WORLD.items.values()])


@pytest.fixture(scope="module")
def data():
    return dataset(**vars(WORLD))


def fitted(data, run=None, **given):
    chosen = {name: values[0] for name, values in WMF.choices(data, WMF.Config(**given)).items()}
    config = WMF.Config(**chosen | given)
    return WMF(WMF.fit(data, config, run or Run()), config)


def scores(model, query):
    return model.score(query, WMF.Params()).at(ALL)


def history(*pairs):
    items, weights = zip(*pairs, strict=True)
    return Query(np.array(items, np.int32), np.array(weights, np.float32))


def item_factors(model):
    return model.state["index"].vectors * model.state["lengths"][:, None] @ model.state["unwhite"]


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"solver": "sgd"},
        {"similarity": "cosine"},
        {"frequency": 1},
        {"target": "strength"},
        {"target": "strength", "w0": 0, "regularization": 10},
        {"index": {"method": "scan"}},
        {"index": {"method": "graph"}},
    ],
    ids=str,
)
def test_every_mode_finds_the_planted_taste_and_explains_its_scores_exactly(data, given):
    model = fitted(data, **given)
    for user in range(6):
        query = data.query(user)
        found = model.score(query, WMF.Params())
        best, values = found.top(5, Eligible(ALL >= 0).without(query.history.items))
        assert set(CATEGORIES[best]) == set(CATEGORIES[query.items])
        assert np.allclose(model.explain(query, found, best, WMF.Params()).sum(axis=1), values, atol=1e-4)


@pytest.mark.parametrize("similarity", ["dot", "cosine"])
def test_a_query_gets_the_least_squares_vector_of_its_history(data, similarity):
    model = fitted(
        data, confidence=7, regularization=3, w0=0.5, frequency=0, activity=0.5, similarity=similarity
    )
    items, taken = item_factors(model).astype(float), np.isin(ALL, [3, 20, 77])
    totals = data.likes.sum(axis=1)[data.likes.tocoo().row]
    weights = 0.5 + 7 * taken * (3 / np.exp(np.log(totals).mean())) ** -0.5
    user = np.linalg.solve(items.T * weights @ items + 3 * np.eye(items.shape[1]), (weights * taken) @ items)
    expected = items @ user
    if similarity == "cosine":
        expected /= np.linalg.norm(user) * np.linalg.norm(items, axis=1).clip(1e-20)
    assert np.allclose(scores(model, history((3, 1), (20, 1), (77, 1))), expected, atol=1e-4)


def test_an_item_that_has_faded_counts_for_nearly_nothing(data):
    model = fitted(data)
    assert np.allclose(scores(model, history((3, 1e-5), (20, 1))), scores(model, history((20, 1))), atol=1e-3)


def test_frequency_weighting_moves_scores_from_common_items_to_rare_ones(data):
    def tilt(frequency):
        model = fitted(data, frequency=frequency)
        totals = sum(scores(model, data.query(user)) for user in range(60))
        common = data.catalogue.popularity > np.median(data.catalogue.popularity)
        return totals[common].sum() / totals[~common].sum()

    assert tilt(1) < tilt(0.5) < tilt(0)


def test_a_warm_start_needs_fewer_sweeps_unless_they_are_set(data):
    settled = fitted(data, iterations=40)
    previous = Previous(settled.state, ALL, np.arange(data.n_users, dtype=np.int32))
    warm, told = Run(previous=previous), Run(previous=previous)
    models = fitted(data, warm), fitted(data, iterations=3)
    fitted(data, told, iterations=7)
    near, far = (np.abs(scores(m, data.query(0)) - scores(settled, data.query(0))).max() for m in models)
    assert near < far / 5 and (warm.notes["sweeps"], told.notes["sweeps"]) == (3, 7)


def test_an_item_with_no_events_gets_the_mean_of_its_category_but_a_disliked_one_gets_nothing():
    items = WORLD.items | {"unseen": {"category": "jazz", "tags": ["new"]}, "vile": {"category": "jazz"}}
    data = dataset([*WORLD.events, {"user": "user-000", "item": "vile", "rating": 1}], items=items)
    factors, rows = item_factors(fitted(data, category="category")), data.catalogue.ids.rows
    jazz = factors[rows(WORLD.items_of("jazz"))]
    assert np.allclose(factors[rows(["unseen"])], jazz[jazz.any(axis=1)].mean(axis=0), atol=1e-4)
    assert not factors[rows(["vile"])].any()


def test_a_category_that_no_item_has_is_refused(data):
    with pytest.raises(InvalidInput, match="valid: category, tags, title"):
        fitted(data, category="price")


@pytest.mark.parametrize("similarity", ["dot", "cosine"])
def test_a_new_item_starts_in_its_category_and_moves_to_its_first_users(served, similarity):
    client = served(only=["wmf"], config=f"[generators.wmf]\nsimilarity = '{similarity}'", **vars(WORLD))
    fans = {
        club: [id for id, user in WORLD.users.items() if user["club"] == club]
        for club in ("jazz", "chess", "hiking")
    }

    def reaches(club):
        return "new" in [item.id for item in client.generate(user=fans[club][-1], k=15, generators=["wmf"])]

    client.upsert_items([{"item": "new", "category": "jazz", "tags": ["used"]}])
    assert [reaches(club) for club in fans] == [True, False, False]
    client.record([{"user": user, "item": "new"} for user in fans["chess"][:15]])
    assert reaches("chess") and not reaches("hiking")


def test_the_defaults_learn_from_a_handful_of_events():
    data = dataset("u1:A u1:B u2:A u2:B u3:C u3:D u4:C u4:D u5:A")
    a, b, c, d = fitted(data).score(data.query(4), WMF.Params()).at(ALL[:4])
    assert b > 0.1 > max(c, d) and a > b
