import json
import math
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from shortlist_engine import limits
from shortlist_engine.errors import InvalidInput
from shortlist_engine.store import Event, Item, Link, entities
from tests.servers import eventually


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


def test_a_feed_that_does_not_mention_hidden_leaves_it(store):
    store.upsert("item", [("a", {"x": 1}), ("b", {}), ("c", {})])
    store.patch("item", [(item, {"hidden": True}) for item in "abc"])
    store.upsert("item", [("a", {"y": 2}), ("b", {"hidden": False}), ("c", {"hidden": None})])
    assert store.get("item", "abc") == {"a": {"hidden": True, "y": 2}, "b": {"hidden": False}, "c": {}}


@pytest.mark.parametrize("side", ["item", "user"])
@pytest.mark.parametrize(
    "undo",
    [
        lambda store, side: store.patch(side, [("a", {"discount": None})]),
        lambda store, side: store.patch(side, [("a", {"discount": 10})]),
        lambda store, side: store.upsert(side, [("a", {})]),
        lambda store, side: store.delete(side, ["a"]),
    ],
    ids=["removed", "corrected", "replaced", "deleted"],
)
def test_a_kind_that_a_stray_value_set_can_be_undone(store, refused, side, undo):
    store.patch(side, [("a", {"discount": "10"})])
    with refused(InvalidInput, rf"has the kind text.*every {side} that has one \(1 more\)"):
        store.patch(side, [("b", {"discount": 5})])
    undo(store, side)
    store.patch(side, [("b", {"discount": 5})])
    assert store.kinds(side) == {"discount": "number"}


def test_only_a_stated_kind_replaces_one_that_is_in_use(store, refused, monkeypatch):
    monkeypatch.setattr(entities, "BATCH_ROWS", 1)
    store.upsert("item", [("a", {"code": 1}), ("b", {"code": 2})])
    rows = [("a", {"code": "01"}), ("b", {"code": "02"})]
    with refused(InvalidInput, "has the kind number"):
        store.upsert("item", rows)
    with refused(InvalidInput, "1 more"):
        store.upsert("item", rows[:1] * 2, {"code": "text"})
    store.upsert("item", rows, {"code": "text"})
    assert store.get("item", "ab") == dict(rows)


def test_attributes_that_no_item_has_do_not_use_up_the_limit(store, refused):
    store.upsert("item", [("junk", {f"key{n}": 1 for n in range(limits.ATTRIBUTES)})])
    with refused(InvalidInput, "over the limit"):
        store.upsert("item", [("a", {"price": 1})])
    store.delete("item", ["junk"])
    store.upsert("item", [("a", {"price": 1})])
    assert store.read().kinds["item"] == {"price": "number"}


def test_an_attribute_that_no_item_has_just_now_stays_known_to_filters(store):
    store.upsert("item", [("a", {"on_sale": True})])
    store.upsert("item", [("a", {})])
    assert (store.kinds("item"), store.catalogue_changes(0, 0).kinds) == ({}, {"on_sale": "boolean"})


def test_an_item_that_only_events_name_is_told_from_one_with_no_attributes(store):
    store.record([Event("u", "named"), Event("u", "bare")])
    store.upsert("item", [("bare", {})])
    assert store.undescribed(["named", "bare", "unknown"]) == {"named"}


@pytest.mark.parametrize("patch", [False, True])
def test_a_complete_feed_hides_what_it_leaves_out_until_that_is_listed_again(store, patch):
    feed = [(item, {"x": 1}) for item in "abcde"]
    store.upsert("item", feed)
    store.patch("item", [("a", {"hidden": True})])
    assert store.replace_catalogue(feed[1:4], patch=patch) == (3, 1)
    store.patch("item", [("e", {"x": 2})])
    assert store.get("item", "e") == {"e": {"x": 2, "hidden": True}}
    assert store.replace_catalogue(feed, patch=patch) == (5, 0)
    assert store.get("item", "ae") == {"a": {"x": 1, "hidden": True}, "e": {"x": 1}}


def test_a_complete_feed_that_is_empty_or_cut_short_is_refused(store, refused):
    feed = [(str(n), {"x": n}) for n in range(100)]
    store.upsert("item", feed)
    with refused(InvalidInput, "is empty"):
        store.replace_catalogue([], force=True)
    with refused(InvalidInput, "lacks 30 of the 100 items.*--force"):
        store.replace_catalogue(feed[:70])
    assert store.replace_catalogue(feed[:70], force=True) == (70, 30)


@pytest.mark.parametrize("write", ["upsert", "patch"])
def test_a_feed_hides_what_is_out_of_stock_and_brings_back_only_what_a_feed_hid(store, write):
    def hidden_after(unavailable):
        getattr(store, write)("item", [(item, {"x": 1}) for item in "abc"], unavailable=unavailable)
        return {item for item, values in store.get("item", "abc").items() if values.get("hidden")}

    assert hidden_after({"a"}) == {"a"}
    store.patch("item", [("b", {"hidden": True})])
    assert [hidden_after({"a", "b"}), hidden_after(set())] == [{"a", "b"}, {"b"}]


def test_of_live_writes_that_share_a_transaction_only_the_bad_one_fails(store):
    store.upsert("item", [("a", {"price": 1, "stock": 1})])
    writes = [
        ("a", {"price": 2}, True),
        ("b", {"price": "dear"}, False),
        ("a", {"stock": 0}, True),
        ("c", {}, False),
    ]
    with ThreadPoolExecutor(4) as pool:
        with store._live_writes._leading:
            done = [pool.submit(store.write_live, "item", [(id, row)], patch) for id, row, patch in writes]
            eventually(lambda: len(store._live_writes._waiting) == 4)
        errors = [each.exception() for each in done]
    assert [error is None for error in errors] == [True, False, True, True]
    assert str(errors[1]).startswith("row 1: attribute 'price'")
    assert store.get("item", "abc") == {"a": {"price": 2, "stock": 0}, "c": {}}
