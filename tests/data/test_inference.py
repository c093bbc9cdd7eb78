import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from shortlist_engine.config import EventsConfig
from shortlist_engine.data.inference import period
from shortlist_engine.data.records import Event
from shortlist_engine.files import read_events
from shortlist_engine.testing import dataset

CASES = Path(__file__).parent / "cases"
DAY, YEAR = 86_400, 365 * 86_400
IN_2024, IN_2099 = 1_710_000_000, 4_070_908_800


def case(name):
    return read_events(CASES / name)[0]


def rated(ratings, each=4):
    return [Event(f"u{n // each}", f"i{n % 97}", rating=float(rating)) for n, rating in enumerate(ratings)]


def histories(data, users):
    found = {user: data.query(data.user_ids.find(user)).history for user in users}
    return {
        u: list(zip(data.catalogue.ids.take(h.items), h.strengths, strict=True)) for u, h in found.items()
    }


def present(times, users):
    return period(times, users).now


def hidden(data):
    return set(data.catalogue.ids.take(np.flatnonzero(data.catalogue.select({"hidden": True}))))


def test_a_typo_among_ratings_changes_nobody_else():
    events = case("one_rating_typo.csv")
    others = set(events["user"]) - set(events.filter(pl.col("rating") == 55)["user"])
    data = dataset(events)
    assert data.meaning.dislike_below == 3
    assert data.ratings.max() == 5
    assert histories(data, others) == histories(dataset(events.filter(pl.col("rating") != 55)), others)


@pytest.mark.parametrize("stray", [100, 10, 7, 0.5, 0, -1, -5, 1e12])
@pytest.mark.parametrize(("size", "people", "each"), [(16, 1, 1), (200, 5, 1), (200, 1, 3000), (4000, 25, 1)])
def test_stray_ratings_do_not_move_the_scale(stray, size, people, each):
    strays = [Event(f"odd{p}", f"i{n}", rating=float(stray)) for p in range(people) for n in range(each)]
    meaning = dataset(rated([5, 4, 5, 3, 2, 4, 1, 5] * (size // 8)) + strays).meaning
    assert (meaning.dislike_below, meaning.top_rating) == (3, 5)


@pytest.mark.parametrize(
    ("ratings", "line"),
    [
        (range(1, 11), 5.5),
        (range(11), 5),
        (np.arange(1, 11) / 2, 2.75),
        (range(-2, 3), 0),
        (range(1, 101), 50.5),
        ([0] * 30 + [1], 0.5),
        ([3, 4, 4, 4, 5, 5, 5, 5, 6, 7], 5.5),
    ],
)
def test_a_scale_that_many_use_is_kept(ratings, line):
    data = dataset(rated([*ratings] * 40))
    assert data.meaning.dislike_below == line
    assert (data.ratings.data.min(), data.ratings.data.max()) == (min(ratings), max(ratings))


@pytest.mark.parametrize("size", [60, 3000])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.integers(1, 3001, n),
        lambda rng, n: np.exp(rng.uniform(0, 8, n)).round(),
        lambda rng, n: np.minimum(rng.zipf(1.6, n), 3000),
        lambda rng, n: np.ceil(rng.lognormal(2.5, 1.5, n)),
    ],
)
def test_play_counts_under_the_heading_rating_are_amounts(draw, size):
    plays = draw(np.random.default_rng(0), size)
    data = dataset(rated(plays))
    as_values = dataset([event._replace(rating=None, value=event.rating) for event in rated(plays)])
    assert data.ratings.nnz == 0
    assert data.histories.strengths.tolist() == as_values.histories.strengths.tolist()


def test_the_config_can_fix_the_scale():
    data = dataset(rated([0, 300, 900, 1000]), EventsConfig(rating_scale=(0, 1000)))
    assert (data.histories.strengths < 0).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    "events",
    [case("zero_is_unrated.csv"), rated([0, 3, 4, 5] * 9), rated([-1, 7, 8, 10] * 9), rated([0] * 9)],
    ids=["ten stars", "five stars", "minus one", "always"],
)
def test_a_placeholder_among_stars_is_unrated(events):
    data = dataset(events)
    assert (data.histories.strengths > 0).all()
    assert (data.ratings.data > 0).all()


def test_a_value_that_is_always_zero_is_no_amount():
    events = [Event("7", "mug", "star", value=0), Event("7", "tea", "read", value=0)]
    assert (dataset(events).histories.strengths > 0).all()
    many = [Event(f"u{n}", "A", "read", value=0) for n in range(100)]
    assert (dataset([*many, Event("odd", "A", "read", value=9)]).histories.strengths > 0).all()


def test_a_zero_among_amounts_is_no_interest():
    data = dataset([Event("u", item, value=value) for item, value in zip("ABC", (0, 2, 3), strict=True)])
    assert (data.histories.strengths > 0).tolist() == [False, True, True]


def test_one_users_flood_does_not_change_what_others_events_weigh():
    events = [Event(f"u{n}", item, "view", value=2) for n in range(30) for item in "AB"]
    flood = [Event("bot", f"x{n}", type, value=1e6) for n in range(500) for type in ("view", "purchase")]
    data = dataset(events + flood)
    assert histories(data, ["u0"]) == {"u0": [("A", 1), ("B", 1)]}
    assert not data.meaning.has_purchases


def test_removing_from_the_cart_and_seeing_a_list_are_no_interest():
    data = dataset(case("ga4_types.csv"))
    assert histories(data, "pq") == {"p": [("A", 0), ("B", 0)], "q": [("A", 1), ("C", 1)]}
    assert data.meaning.has_purchases


def test_an_event_dated_2099_moves_neither_now_nor_the_time_scale():
    events = case("future_event.csv")
    data, clean = dataset(events), dataset(events.filter(pl.col("user") != "odd"))
    assert (data.now, data.time_scale) == (clean.now, clean.time_scale)
    assert data.now == 1_712_040_000
    assert data.catalogue.ages[1:].tolist() == clean.catalogue.ages.tolist()


@pytest.mark.parametrize(
    "start", [IN_2024, 0, time.time() - 60 * DAY, time.time() - 55 * DAY, IN_2024 + 30 * YEAR]
)
@pytest.mark.parametrize(
    ("shift", "people", "each"),
    [(75 * YEAR, 1, 1), (75 * YEAR, 150, 1), (-50 * YEAR, 150, 1), (2 * YEAR, 1, 5000), (62 * DAY, 5, 1)],
)
def test_now_comes_from_the_bulk_of_the_events_wherever_that_lies(start, shift, people, each):
    rng = np.random.default_rng(0)
    times, users = start + rng.uniform(0, 60 * DAY, 5000), rng.integers(1000, size=5000)
    strays = np.repeat(np.arange(people) + 1000, each)
    assert present(times, users) == times.max()
    assert present(np.append(times, [start + shift] * len(strays)), np.append(users, strays)) == times.max()


def test_one_of_three_events_can_be_the_stray():
    assert present(np.array([IN_2024, IN_2099, IN_2024 + DAY], float), np.zeros(3, np.int32)) == IN_2024 + DAY


def test_a_crowd_after_a_long_pause_is_the_present():
    times = np.append(IN_2024 + np.arange(5000) * 60.0, IN_2024 + YEAR + np.arange(60) * 60.0)
    assert present(times, np.arange(len(times))) == times.max()


def test_a_stray_date_does_not_age_an_item_and_keeps_its_place_in_the_history():
    events = [Event(f"u{n}", f"i{n // 10}", time=IN_2024 + n * DAY) for n in range(40)]
    data = dataset([*events, Event("u0", "i3", time=0), Event("u0", "i2", time=IN_2099)])
    assert data.catalogue.ages.tolist() == dataset(events).catalogue.ages.tolist()
    assert [item for item, _ in histories(data, ["u0"])["u0"]] == ["i3", "i0", "i2"]


def test_ids_that_the_catalogue_lacks_are_hidden_where_it_describes_most_events():
    events = [Event(f"u{n}", item) for n in range(20) for item in "AB"] + [Event("u0", "undefined")]
    flood = [Event("bot", f"SKU:{n}") for n in range(100)]
    items = {"A": {"title": "A"}, "B": {}, "C": {}}
    assert hidden(dataset(events + flood, items=items)) == {"undefined", *(event.item for event in flood)}


@pytest.mark.parametrize(
    "items",
    [
        {"A": {"title": "A"}},
        {"C": {"price": 1}, "D": {"price": 2}},
        {"A": {"hidden": False}, "C": {"hidden": False}},
    ],
)
def test_a_few_written_items_are_not_yet_a_catalogue(items):
    assert hidden(dataset("u:A v:A w:A u:B", items=items)) == set()
