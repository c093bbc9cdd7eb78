import time
from datetime import UTC, datetime

import pytest

from shortlist import InvalidArgument


@pytest.mark.parametrize(
    ("params", "slate"),
    [
        ({}, "ABCDEFGHIJKL"),
        ({"pin": [{"items": ["L", "unknown", "K", "L"]}]}, "LKABCDEFGHIJ"),
        ({"pin": [{"items": ["A"], "position": 3}, {"items": ["L"], "position": 3}]}, "BCALDEFGHIJK"),
        ({"pin": [{"items": ["A"], "position": 99}]}, "BCDEFGHIJKLA"),
        ({"pin": [{"filter": {"brand": "z"}, "position": 2, "count": 2}]}, "AIJBCDEFGHKL"),
        ({"boost": [{"filter": {"brand": "y"}, "weight": 9}]}, "EFGHABCDIJKL"),
        ({"boost": [{"items": ["A"], "weight": -1}]}, "BCDAEFGHIJKL"),
        ({"bury": [{"items": ["C", "A"]}]}, "BDEFGHIJKLAC"),
        ({"bury": [{"filter": {"brand": "x"}}], "pin": [{"items": ["D"]}]}, "DEFGHIJKLABC"),
    ],
)
def test_it_pins_boosts_and_buries_by_id_or_filter(order, params, slate):
    assert order(editorial=params) == slate


def test_a_pinned_item_must_be_eligible(client, order):
    pins = {"pin": [{"items": ["L", "K", "J", "I"]}]}
    client.patch_items([{"item": "L", "hidden": True}])
    assert order(k=2, options={"history": ["K"], "exclude": ["J"]}, editorial=pins) == "IA"
    assert order(options={"candidates": ["B", "A"]}, editorial=pins) == "AB"


@pytest.mark.parametrize("which", [{"items": ["299"]}, {"filter": {"number": 299}}])
def test_a_pin_brings_in_an_item_that_no_generator_proposed(served, which):
    items = {f"{n:03}": {"number": n} for n in range(300)}
    client = served([("u", id) for id in list(items)[:200]], only=["popular"], items=items)
    [first] = client.rank(k=1, rules=["editorial"], params={"editorial": {"pin": [which]}})
    assert (first.id, first.sources) == ("299", ["editorial"])


@pytest.mark.parametrize("which", [{"items": ["299"]}, {"filter": {"number": 299}}])
def test_a_boost_brings_in_an_item_that_no_generator_proposed(served, which):
    items = {f"{n:03}": {"number": n} for n in range(300)}
    client = served([("u", id) for id in list(items)[:200]], only=["popular"], items=items)
    for weight, enters in ((100, True), (-100, False)):
        slate = client.rank(
            k=3, rules=["editorial"], params={"editorial": {"boost": [{**which, "weight": weight}]}}
        )
        assert (slate[0].id == "299") == enters


def test_dates_start_and_end_a_pin_as_the_clock_passes(order):
    assert order(k=1, editorial={"pin": [{"items": ["L"], "start": "2999-01-01"}]}) == "A"
    assert (
        order(k=1, editorial={"pin": [{"items": ["L"], "start": "2001-01-01", "end": "2999-01-01"}]}) == "L"
    )
    end = time.time() + 0.2
    ending = {"pin": [{"items": ["L"], "end": datetime.fromtimestamp(end, UTC).isoformat()}]}
    order(k=1, editorial=ending)
    time.sleep(max(end - time.time(), 0) + 0.01)
    assert order(k=1, editorial=ending) == "A"


def test_the_config_sets_it_up_for_every_request_with_no_training(directory, serve):
    with (directory / "shortlist.toml").open("a") as config:
        config.write('[[rules.editorial.pin]]\nitems = ["L"]\nstart = 2001-01-01\n')
    client = serve(directory)
    assert [client.rank(k=1, **asked)[0].id for asked in ({}, {"pipeline": "home"}, {"rules": []})] == [
        "L",
        "L",
        "A",
    ]


@pytest.mark.parametrize(
    ("pin", "message"),
    [
        ({}, "either items or a filter"),
        ({"items": ["A"], "filter": {}}, "either items or a filter"),
        ({"items": ["A"], "start": "2030-01-02", "end": "2030-01-01"}, "end must be after start"),
        ({"items": ["A"], "position": 0}, "position"),
        ({"filter": {"maker": "x"}}, "maker"),
    ],
)
def test_a_wrong_entry_is_refused_by_name(order, pin, message):
    with pytest.raises(InvalidArgument, match=message):
        order(editorial={"pin": [pin]})
