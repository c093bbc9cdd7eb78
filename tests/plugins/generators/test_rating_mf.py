import numpy as np
import pytest

from shortlist_engine.api import Eligible, History, Run
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.rating_mf import RatingMF

RANDOM = np.random.default_rng(0)
GENRES, QUALITY = np.arange(60) % 2, RANDOM.normal(0, 0.4, 60)
# Even users like even films, and odd users odd ones.
TRUTH = 3 + QUALITY + RANDOM.normal(0, 0.3, (100, 1)) + np.where(np.arange(100)[:, None] % 2 == GENRES, 1, -1)
RATED = RANDOM.random(TRUTH.shape) < 0.5
FILMS = {f"film-{film:02}": {"genre": ("even", "odd")[genre]} for film, genre in enumerate(GENRES)}
ALL = np.arange(60, dtype=np.int32)


def events(scale=1):
    pairs = zip(*RATED.nonzero(), strict=True)
    return [{"user": f"user-{u:02}", "item": f"film-{f:02}", "rating": scale * TRUTH[u, f]} for u, f in pairs]


@pytest.fixture(scope="module")
def data():
    return dataset(events(), items=FILMS)


def fitted(data, **given):
    config = RatingMF.Config(**given)
    return RatingMF(RatingMF.fit(data, config, Run()), config)


def rated(data, ratings):
    items, values = np.array(list(ratings), np.int32), np.array(list(ratings.values()), np.float32)
    return data.recency.query(History(items, np.where(values < 3, -1, 1).astype(np.float32), values))


@pytest.mark.parametrize("given", [{}, {"content_factors": 0}, {"centre": "item_means"}], ids=str)
def test_it_recovers_planted_ratings_that_it_never_saw(data, given):
    model = fitted(data, regularization=3, **given)
    predicted = np.array([model.predict_ratings(data.query(user), ALL) for user in range(100)])
    assert np.sqrt(np.mean((predicted - TRUTH)[~RATED] ** 2)) < 0.25 * TRUTH.std()


def test_the_scale_of_the_ratings_makes_no_difference(data):
    wide = dataset(events(scale=20), items=FILMS)
    stars, points = (fitted(each).predict_ratings(each.query(0), ALL) for each in (data, wide))
    assert np.allclose(20 * stars, points, atol=0.1)


def test_a_score_is_the_predicted_rating_and_the_history_explains_its_lead_over_the_usual_one(data):
    model, query, params = fitted(data), rated(data, {0: 5, 2: 4.5}), RatingMF.Params()
    scores, usual = model.score(query, params), model.predict_ratings(rated(data, {}), ALL)
    assert np.allclose(scores.at(ALL), model.predict_ratings(query, ALL), atol=1e-4)
    assert np.allclose(
        model.explain(query, scores, ALL, params).sum(axis=1), scores.at(ALL) - usual, atol=1e-4
    )


def test_a_low_rating_does_not_attract_even_when_others_rated_lower(data):
    model, worst = fitted(data), int(QUALITY.argmin())
    liked, alike = int(ALL[GENRES[worst] != GENRES][0]), ALL[GENRES[worst] == GENRES]
    before, after = (rated(data, {liked: 5} | low) for low in ({}, {worst: 2.99}))
    assert model.predict_ratings(after, alike).mean() > model.predict_ratings(before, alike).mean()
    first, second = (model.score(query, RatingMF.Params()).at(alike) for query in (before, after))
    assert second.mean() <= first.mean() + 0.01
    assert not len(model.score(rated(data, {worst: 1}), RatingMF.Params()).top(5, Eligible(ALL >= 0))[0])


def test_by_distance_an_item_scores_its_nearness_to_the_history(data):
    model = fitted(data)
    scores, vectors = (
        model.score(rated(data, {7: 5}), RatingMF.Params(by="distance")),
        model.state["index"].vectors,
    )
    assert np.allclose(scores.at(ALL), -((vectors - vectors[7])[:, :-1] ** 2).sum(axis=1), atol=1e-5)
    assert GENRES[scores.top(30, Eligible(ALL >= 0))[0]].all()


def test_new_ratings_and_new_items_count_at_once(served):
    client = served(events(), only=["rating_mf"], items=FILMS)
    client.upsert_items([{"item": "new-odd", "genre": "odd"}, {"item": "new-even", "genre": "even"}])
    client.record([{"user": "fan", "item": f"film-{n:02}", "rating": 1 + 4 * (n % 2)} for n in range(10)])
    ratings = client.predict_ratings("fan", ["film-21", "film-20", "new-odd", "new-even"])
    odd, even, new_odd, new_even = (each.rating for each in ratings)
    assert odd > even + 1 and new_odd > new_even + 0.3


def test_it_meets_its_target_on_movielens_and_attributes_help(real_data):
    from benchmarks.ratings import TARGET, fold_errors

    errors = fold_errors(real_data / "ml-100k")
    assert np.mean(errors["hybrid"]) < np.mean(errors["plain"]) <= TARGET
