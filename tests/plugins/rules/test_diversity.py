import numpy as np
import pytest

from shortlist import InvalidArgument
from shortlist_engine.testing import dataset
from shortlist_plugins.shared.likeness import comparable_columns, likeness


def test_a_strong_weight_shows_every_brand_before_any_twice(order):
    assert order(diversity={"weight": 10, "attributes": ["brand"]}) == "AEIBCDFGHJKL"


def test_by_default_it_is_mild_and_keeps_every_item(order):
    slate = order(diversity={})
    assert slate != order() and sorted(slate) == sorted(order()) and slate[0] == "A"
    assert order(diversity={"weight": 0}) == order()


def test_items_past_the_window_stay_where_they_are(order):
    assert order(diversity={"weight": 10, "attributes": ["brand"], "window": 6}) == "AEBCDFGHIJKL"


@pytest.mark.parametrize(
    ("at_most", "slate"),
    [
        ({"brand": 2}, "ABEFIJ"),
        ({"tags": 1}, "ADEFGHIJKL"),
        ({"aisle": 2}, "ABCD"),
        ({"brand": 1, "aisle": 1}, "AF"),  # E is refused for its aisle, and so leaves its brand's place to F
    ],
)
def test_no_value_is_served_more_often_than_its_cap(order, at_most, slate):
    assert order(diversity={"weight": 0, "at_most": at_most}) == slate


def test_items_without_the_attribute_are_not_capped(client, order):
    client.patch_items([{"item": id, "brand": None} for id in "BC"])
    assert order(diversity={"weight": 0, "at_most": {"brand": 1}}) == "ABCEI"


def test_a_cap_reaches_past_the_usual_candidates_to_fill_k(served):
    items = {f"{n:03}": {"brand": "x" if n < 250 else "y"} for n in range(260)}
    client = served(
        [("u", id) for id in items] + [("v", id) for id in list(items)[:250]], only=["popular"], items=items
    )
    slate = client.rank(k=4, rules=["diversity"], params={"diversity": {"at_most": {"brand": 2}}})
    assert sorted(items[item.id]["brand"] for item in slate) == ["x", "x", "y", "y"]


def test_explain_names_the_rule_that_removed_an_item(client):
    [why] = client.explain(items=["B"], rules=["diversity"], params={"diversity": {"at_most": {"brand": 1}}})
    assert why.absent_reason == "removed by the rule diversity"


@pytest.mark.parametrize("params", [{"attributes": ["maker"]}, {"at_most": {"maker": 1}}])
def test_an_unknown_attribute_is_refused_with_the_valid_ones(order, params):
    with pytest.raises(InvalidArgument, match=r"'maker'.*brand"):
        order(diversity=params)


def test_likeness_is_the_mean_cosine_of_the_attributes_that_items_share():
    items = {
        "A": {"title": "a", "tags": ["x", "y"], "look": [1.0, 0.0] * 4, "price": 1},
        "B": {"title": "b", "tags": ["x"], "look": [3.0, 4.0] * 4, "price": 1},
        "C": {"title": "c", "tags": ["y"], "price": 1},
    }
    columns = comparable_columns(dataset("u:A", items=items).catalogue, None)
    alike = likeness(columns, np.arange(3, dtype=np.int32))
    assert [alike[0, 1], alike[2, 0], alike[1, 2]] == pytest.approx([(0.5**0.5 + 0.6) / 2, 0.5**0.5 / 2, 0])


def test_like_titles_are_spread_out(served):
    titles = ["Red alarm clock", "Green alarm clock", "Pink alarm clock", "Tea towel", "Garden gnome"]
    events = [(f"u{user}", id) for place, id in enumerate("ABCDE") for user in range(20 - place)]
    items = {id: {"title": title} for id, title in zip("ABCDE", titles, strict=True)}
    client = served(events, only=["popular"], items=items)
    slate = client.rank(rules=["diversity"], params={"diversity": {"attributes": ["title"], "weight": 3}})
    assert "".join(item.id for item in slate) == "ADBEC"
