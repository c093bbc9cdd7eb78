import json
import math
from datetime import date

import pytest

from shortlist_engine.errors import InvalidInput
from shortlist_engine.store import Event, Item, Link


@pytest.mark.parametrize(
    ("value", "kind", "stored"),
    [
        (True, "boolean", True),
        (3, "number", 3.0),
        ("007", "text", "007"),
        ("2020-13-45", "text", "2020-13-45"),
        ("1970-01-02", "date", 86_400.0),
        ("1970-01-01T02:00:00+01:00", "date", 3_600.0),
        (date(1970, 1, 2), "date", 86_400.0),
        (["a", "b"], "list", ["a", "b"]),
        ([38, 38.5, 39.0], "list", ["38", "38.5", "39"]),
        ([1] * 8, "vector", [1.0] * 8),
    ],
)
def test_a_kind_is_inferred_from_the_value(store, value, kind, stored):
    store.upsert("item", [("a", {"x": value})])
    assert (store.kinds("item"), store.kinds("user")) == ({"x": kind}, {})
    assert store.get("item", ["a", "unknown"]) == {"a": {"x": stored}}


def test_a_kind_is_wide_enough_for_its_whole_first_batch(store):
    rows = [
        ("a", {"title": "2001-09-11", "tags": "x", "e": []}),
        ("b", {"title": "Alien", "tags": ["x", "y"]}),
    ]
    store.upsert("item", rows)
    assert store.get("item", ["a"]) == {"a": {"title": "2001-09-11", "tags": ["x"]}}


def test_given_and_reserved_kinds_come_before_inference(store):
    store.upsert(
        "item", [("a", {"day": 5, "v": [1, 2], "available_from": 9})], {"day": "date", "v": "vector"}
    )
    assert store.kinds("item") == {"available_from": "date", "day": "date", "v": "vector"}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"price": "12"}, "'price' has the kind number, but this text"),
        ({"price": math.nan}, "'price'.*not a finite"),
        ({"price": True}, "'price' has the kind number, but this boolean"),
        ({"name": 7}, "'name' has the kind text, but this number"),
        ({"name": "a\0"}, "NUL"),
        ({"hidden": "yes"}, "'hidden' has the kind boolean"),
        ({"available_until": "soon"}, "not a date"),
        ({"available_from": 1.7e12}, "not milliseconds"),
        ({"vector": [1.0] * 9}, "9 numbers, not 8"),
        ({"vector": [1e39] * 8}, "beyond"),
        ({"nested": {"a": 1}}, "'nested'"),
        ({"tags": ["a", None]}, "'tags'"),
        ({"": 1}, "name is empty"),
    ],
)
def test_a_value_that_does_not_fit_is_named_and_nothing_is_stored(store, refused, values, words):
    store.upsert("item", [("a", {"price": 1, "name": "x", "vector": [0.0] * 8})])
    with refused(InvalidInput, f"row 2: .*{words}"):
        store.upsert("item", [("b", {"new": 1}), ("c", values)])
    assert "new" not in store.kinds("item")


@pytest.mark.parametrize("side", ["item", "user"])
def test_an_upsert_replaces_and_a_patch_merges(store, side):
    assert store.upsert(side, [("a", {"x": 0, "w": 0}), ("a", {"x": 1, "y": 2})]) == 1
    assert store.patch(side, [("a", {"x": None}), ("a", {"z": 3}), ("b", {"x": 4})]) == 2
    assert store.get(side, ["a", "b"]) == {"a": {"y": 2, "z": 3}, "b": {"x": 4}}
    store.upsert(side, [("a", {"x": 5})])
    table = store.read().items if side == "item" else store.read().users
    assert [json.loads(text) for text in table["attributes"]] == [{"x": 5}, {"x": 4}]


def test_a_deleted_item_stays_deleted_until_it_is_upserted(store):
    store.upsert("item", [("a", {"x": 1})])
    assert store.delete("item", ["a", "never seen"]) == 1
    store.record([Event("u", "a"), Event("u", "never seen")])
    assert store.patch("item", [("a", {"x": 2})]) == 0
    assert store.read().items["deleted"].to_list() == [True, True]
    assert store.get("item", ["a"]) == {}
    since = store.counts()["sequence"]
    store.upsert("item", [("a", {})])
    assert store.catalogue_changes(since, since).items == [Item("a", {}, False)]


def test_links_are_directed_and_the_last_weight_wins(store, refused):
    assert store.add_links("user", [Link("a", "b", 1), Link("b", "a"), Link("a", "b", 0.1)]) == 2
    store.add_links("item", [Link("b", "a")])
    assert store.remove_links("user", [Link("b", "a"), Link("x", "y")]) == 1
    links = store.read().links
    assert (links["user"].rows(), links["item"].rows()) == ([("a", "b", 0.1)], [("b", "a", 1.0)])
    with refused(InvalidInput, "row 2: weight"):
        store.add_links("user", [Link("c", "d"), Link("e", "f", math.inf)])
