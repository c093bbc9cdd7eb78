import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from shortlist_engine.api import Eligible, History, Query, Run
from shortlist_engine.snapshots.state import checked
from shortlist_engine.testing import GeneratorConformance, dataset
from shortlist_plugins.generators.content import Content
from shortlist_plugins.shared import item_features
from shortlist_plugins.shared.encoding import AttributeEncoder

RIDGE = Content.Params(mode="ridge", regularization=0.5)
SHOP = {
    "boots": {"tags": ["leather", "outdoor"]},
    "tent": {"tags": ["outdoor", "nylon"]},
    "belt": {"tags": ["leather", "office"]},
    "pen": {"tags": ["office"]},
    "wallet": {"tags": ["leather", "office"]},
    "mystery": {},
}


class TestRidge(GeneratorConformance):
    plugin = Content
    settings = {"mode": "ridge"}  # noqa: RUF012


def fitted(items, events="u:0", **options):
    data, config = dataset(events, items=items), Content.Config(**options)
    return Content(checked(Content.fit(data, config, Run())), config), data


def rows(*items):
    return np.array(items, np.int32)


def liking(items, disliked=()):
    strengths = np.array([1] * len(items) + [-1] * len(disliked), np.float32)
    weights = np.linspace(0.5, 2, len(items), dtype=np.float32)
    return Query(rows(*items), weights, History(rows(*items, *disliked), strengths))


@pytest.fixture(scope="module")
def large():
    """One tag covers most of the catalogue."""
    random = np.random.default_rng(0)
    items = {
        str(n): {
            "tags": ["sale"] * (n % 10 > 0) + [f"t{tag}" for tag in random.zipf(1.3, 2) % 200],
            "brand": f"b{random.integers(300)}",
            "price": float(random.exponential(20)),
        }
        for n in range(8000)
    }
    model, data = fitted(items)
    return model, AttributeEncoder(model.state["features"]).matrix(data.catalogue.attributes)


@settings(max_examples=25)
@given(st.lists(st.integers(0, 7999), min_size=2, max_size=12, unique=True))
def test_the_modes_match_a_mean_cosine_and_scikit_learns_ridge(large, history):
    (model, matrix), everything = large, np.arange(8000, dtype=np.int32)
    query = liking(history[1:], history[:1])
    mean = matrix @ (query.weights @ matrix[query.items]) / query.weights.sum()
    ridge = Ridge(0.5, fit_intercept=False).fit(matrix[query.history.items].toarray(), [*query.weights, -1])
    for params, expected in ((Content.Params(), mean), (RIDGE, matrix @ ridge.coef_)):
        scores = model.score(query, params)
        assert np.allclose(scores.at(everything), expected, atol=1e-4)
        assert np.allclose(
            scores.top(20, Eligible(everything >= 0))[1], np.sort(expected)[:-21:-1], atol=1e-4
        )


@pytest.mark.parametrize("params", [Content.Params(), RIDGE])
def test_the_credits_add_up_to_the_score(large, params):
    model, query, items = large[0], liking(range(0, 1500, 10)), np.arange(50, dtype=np.int32)
    scores = model.score(query, params)
    assert np.allclose(model.explain(query, scores, items, params).sum(axis=1), scores.at(items), atol=1e-4)


@pytest.mark.parametrize("step", [1, 2, 12, 400])
def test_a_bounded_search_fills_k_and_finds_most_of_the_best(large, monkeypatch, step):
    monkeypatch.setattr(item_features, "_EXACT_WORK", 3000)
    monkeypatch.setattr(item_features, "_SAMPLED", 400)
    monkeypatch.setattr(item_features, "_FEW", 100)
    model, allowed, found = large[0], np.arange(8000) % step == 0, []
    for first in range(1, 200, 10):
        scores = model.score(liking([first, first + 1, first + 2]), Content.Params())
        items, values = scores.top(10, Eligible(allowed))
        assert len(set(items[allowed[items]])) == 10
        found.append(values >= np.sort(scores.at(Eligible(allowed).rows))[-10] - 1e-6)
    assert np.mean(found) > 0.85


def test_supplied_vectors_are_searched_by_their_cosine():
    vectors = np.random.default_rng(0).normal(size=(900, 8))
    model, _ = fitted({f"{n:03}": {"image": each.tolist()} for n, each in enumerate(vectors)}, "u:000")
    cosines = vectors @ vectors[5] / np.linalg.norm(vectors, axis=1) / np.linalg.norm(vectors[5])
    items, values = model.score(liking([5]), Content.Params()).top(10, Eligible(np.ones(900, bool)))
    assert items.tolist() == np.argsort(-cosines)[:10].tolist()
    assert np.allclose(values, cosines[items], atol=1e-5)


def test_a_dislike_turns_the_ridge_away_from_its_features(served):
    client = served("u:boots", items=SHOP, only=["content"])
    client.record([{"user": "u", "item": "belt", "type": "dislike"}])
    assert "wallet" in [item.id for item in client.rank(user="u") if "content" in item.sources]
    ridge = client.rank(user="u", params={"content": {"mode": "ridge"}})
    assert [item.id for item in ridge if "content" in item.sources] == ["tent"]


def test_a_new_or_changed_item_finds_neighbours_and_is_found_at_once(served):
    client = served("u:boots", items=SHOP, only=["content"])

    def like(item):
        return [each.id for each in client.rank(history=[item]) if "content" in each.sources]

    client.upsert_items([{"item": "new", **SHOP["tent"]}])
    assert (like("new")[0], like("tent")[0]) == ("tent", "new")
    client.upsert_items([{"item": "tent", **SHOP["pen"]}])
    assert (like("new"), like("pen")[0]) == (["boots"], "tent")
    client.upsert_items([{"item": "tent", **SHOP["tent"]}])
    assert like("new") == ["tent", "boots"]
    assert like("mystery") == []


@pytest.mark.parametrize("guess", [True, False])
def test_a_missing_genre_is_guessed_from_the_text(served, guess):
    films = {f"space{n}": {"title": f"rocket voyage {n}", "genre": "scifi"} for n in range(5)}
    films |= {f"west{n}": {"title": f"dusty saddle {n}", "genre": "western"} for n in range(5)}
    films |= {"plain": {"genre": "scifi"}, "old": {"title": "the last rocket"}}
    config = f"[generators.content]\nguess = {str(guess).lower()}"
    client = served("u:plain", config, items=films, only=["content"])
    client.upsert_items([{"item": "new", "title": "voyage home"}, {"item": "other", "title": "dusty road"}])
    found = {item.id for item in client.rank(user="u", k=20) if "content" in item.sources}
    assert found - {f"space{n}" for n in range(5)} == ({"old", "new"} if guess else set())


def test_it_is_left_out_when_only_reserved_attributes_are_set():
    assert Content.unfit(dataset("u:A", items={"A": {"hidden": True}}), Content.Config())
