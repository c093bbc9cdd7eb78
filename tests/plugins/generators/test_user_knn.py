import pytest
from pytest import approx

from shortlist_engine.api import InvalidInput
from shortlist_engine.config import EventsConfig
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.user_knn import UserKnn
from tests.plugins.generators.fitted import Fitted, sequences

WORKED = "u1:A u1:C u2:B u2:C u3:B u3:D u4:C u4:D u4:F u5:A u5:B u5:C"
PEOPLE = {
    "u0": {"city": "Oslo", "age": 20},
    "u1": {"city": "Lima", "age": 70},
    "u2": {"city": "Lima", "age": 45},
    "idle": {"city": "Oslo", "age": 20},
}


def neighbours(model, query, k=10):
    users, similarities = model.generator.similar_users(query, k)
    return dict(zip(model.data.user_ids.take(users), similarities.tolist(), strict=True))


@pytest.mark.parametrize("settings", [{}, {"rarity": 0}])
def test_the_two_nearest_users_recommend_what_both_took(settings):
    model = Fitted(UserKnn, dataset(WORKED), neighbours=2, **settings)
    assert list(neighbours(model, model.user("u1"), 2)) == ["u5", "u2"]
    assert list(model.scores(model.user("u1"))) == ["B"]


def test_a_score_is_the_sum_of_the_neighbours_cosines():
    model = Fitted(UserKnn, dataset(WORKED), rarity=0, sharpness=1, discount=0)
    assert model.scores(model.user("u1")) == approx({"B": 2 / 6**0.5 + 0.5, "D": 6**-0.5, "F": 6**-0.5})


def test_a_user_is_not_their_own_neighbour_but_is_a_guests():
    model = Fitted(UserKnn, dataset(WORKED))
    assert "u1" not in neighbours(model, model.user("u1"))
    assert neighbours(model, model.guest("AC"), 1) == {"u1": approx(1)}


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("similarity", ["cosine", "dot", "jaccard", "pearson", "rp3beta"])
def test_credit_adds_up_and_goes_to_shared_items(similarity, ordered):
    data = dataset(sequences("ABC", "AB", "DE", "FGHIJK"), EventsConfig(ordered=ordered))
    model = Fitted(UserKnn, data, similarity=similarity)
    credit = model.credit(model.guest("AD"))
    assert (credit[[1, 4, 5]] > 0).tolist() == [[1, 0], [0, 1], [0, 0]]


def test_credit_adds_up_when_effort_runs_out():
    model = Fitted(UserKnn, dataset(WORKED), effort=3)
    assert model.credit(model.guest("ABC")).any()


def test_where_order_matters_neighbours_vote_for_what_came_next():
    model = Fitted(UserKnn, dataset(sequences("ZABC"), EventsConfig(ordered=True)))
    assert list(model.scores(model.guest("A"))) == ["B", "C", "Z"]
    assert len(set(model.scores(model.guest("A"), anchors=0).values())) == 1


def test_neighbours_who_took_no_anchor_vote_for_all_their_items():
    model = Fitted(
        UserKnn, dataset(sequences("AB", "C"), EventsConfig(ordered=True)), anchors=1, neighbours=1
    )
    query = model.guest("AC")
    query.user = 1
    assert list(model.scores(query)) == ["B"]


def test_a_user_with_no_history_is_matched_by_attributes():
    model = Fitted(UserKnn, dataset(sequences("A", "B", "C"), users=PEOPLE))
    assert list(neighbours(model, model.user("idle"))) == ["u0"]
    assert list(model.scores(model.guest(attributes={"city": "Lima", "age": 68}))) == ["B", "C"]
    assert model.scores(model.guest(attributes={"city": 3, "age": "old", "hat": True})) == {}


def test_an_unknown_attribute_is_refused_with_the_valid_ones():
    with pytest.raises(InvalidInput, match=r"'town'.*age, city"):
        Fitted(UserKnn, dataset(sequences("A"), users=PEOPLE), attributes=["town"])
