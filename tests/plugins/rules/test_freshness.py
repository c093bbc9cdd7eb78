import numpy as np
import pytest

from shortlist import InvalidArgument


def test_a_new_item_rises_a_little_by_default_and_as_far_as_the_weight_says(order):
    assert order(freshness={}) == "ABCDEFHGIJKL"
    assert order(freshness={"weight": 5}) == "HABCDEFGIJKL"


def test_the_boost_is_in_standard_deviations_and_halves_with_each_half_life(client):
    spread = np.std([item.score for item in client.rank(k=12)])
    whys = client.explain(
        items=["H", "A"], rules=["freshness"], params={"freshness": {"weight": 2, "half_life_days": 99}}
    )
    boosts = [part.value / spread for why in whys for part in why.contributions if part.name == "freshness"]
    assert boosts == pytest.approx([2, 1], rel=1e-4)


def test_an_item_added_after_training_is_brand_new(client, order):
    client.upsert_items([{"item": "N"}])
    assert set(order(k=2, freshness={"weight": 50})) == {"H", "N"}


def test_age_can_come_from_a_date_attribute(order):
    assert order(k=2, freshness={"weight": 5, "attribute": "released"}) == "FA"
    with pytest.raises(InvalidArgument, match="must name a date"):
        order(freshness={"attribute": "brand"})


def test_without_times_it_changes_nothing(served):
    client = served("u:A v:A u:B", only=["popular"])
    assert list(client.rank(rules=["freshness"])) == list(client.rank())
