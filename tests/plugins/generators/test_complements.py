from pathlib import Path

import numpy as np
import polars as pl
import pytest

from shortlist_engine.testing import dataset
from shortlist_plugins.generators.complements import Complements
from shortlist_plugins.generators.complements.baskets import find_baskets
from shortlist_plugins.generators.complements.regression import poisson_regression
from tests.plugins.generators.fitted import Fitted

DAY = 86_400.0
NOW = 1_700_000_000.0


def orders(*kinds, seed=0):
    """Each kind is (items, how many orders, days ago). Another 600 orders are of two unrelated items."""
    random = np.random.default_rng(seed)
    noise = [([f"other{n}" for n in random.choice(40, 2)], 1, random.uniform(0, 100)) for _ in range(600)]
    baskets = [(items, days) for items, count, days in (*kinds, *noise) for _ in range(count)]
    return [
        {"user": f"u{n}", "item": item, "type": "purchase", "group": str(n), "time": NOW - days * DAY}
        for n, (items, days) in enumerate(baskets)
        for item in items
    ]


def proposed(events, cart, items=None, **settings):
    model = Fitted(Complements, dataset(events, items=items), **settings)
    return list(model.scores(model.guest(cart)))


def test_a_printer_gets_what_is_in_its_orders_and_nothing_else():
    events = pl.read_csv(Path(__file__).parents[1] / "data/bought_together.csv").to_dicts()
    assert proposed(events, ["printer"]) == ["ink", "paper", "cable"]


def test_a_best_seller_that_is_as_common_in_other_baskets_is_no_complement():
    events = orders((["beef", "onion"], 30, 5), (["beef", "pasta"], 20, 5))
    events += [{**event, "item": "milk"} for event in events[::4]]
    assert proposed(events, ["beef"]) == ["onion", "pasta"]


def test_a_cart_gets_what_goes_with_all_of_it_and_the_explanation_adds_up():
    kinds = [(pair.split(), 20, 5) for pair in ("tent stove", "tent pegs", "mat stove", "mat pump")]
    model = Fitted(Complements, dataset(orders(*kinds)))
    cart = model.guest(["tent", "mat"])
    assert next(iter(model.scores(cart))) == "stove"
    assert model.credit(cart)[model.ids.find("pegs")].nonzero()[0].tolist() == [0]


def test_the_same_clock_in_other_colours_does_not_lead():
    clocks = ["red", "green", "pink", "ivory", "blue", "orange"]
    others = ["battery", "lamp", "shelf", "vase", "rug", "hook", "card", "frame"]
    items = {colour: {"title": f"Bakelite alarm clock {colour}"} for colour in clocks}
    items |= {
        name: {"title": f"{name} of {name[::-1]}"} for name in [*others, *(f"other{n}" for n in range(40))]
    }
    events = orders((clocks, 40, 5), *((["red", name], 12 - n, 5) for n, name in enumerate(others)))
    assert set(proposed(events, ["red"], items, spacing=0)[:5]) == set(clocks[1:])
    assert [item in clocks for item in proposed(events, ["red"], items)[:7]] == [0, 0, 0, 1, 0, 0, 1]


def test_one_user_makes_no_pair_however_often_they_order_it():
    bot = [{**event, "user": "bot"} for event in orders((["tent", "spam"], 500, 1))[:1000]]
    assert proposed(orders((["tent", "pegs"], 5, 5)) + bot, ["tent"]) == ["pegs"]


def test_it_learns_that_old_pairs_fade_where_they_do():
    kinds = [
        ([f"a{n}", f"{age}{n}"], count, days)
        for n in range(60)
        for age, count, days in (("old", 16, 90), ("new", 6, 20), ("new", 5, 0))
    ]
    assert proposed(orders(*kinds), ["a0"]) == ["new0", "old0"]


@pytest.mark.parametrize(
    ("fields", "sizes"),
    [
        ([{"group": "1"}, {"group": "1"}, {"group": "2"}], [2, 1]),
        ([{"time": NOW}, {"time": NOW + 60}, {"time": NOW + 9 * DAY}], [2, 1]),
        ([{"group": str(n), "time": NOW + n // 2 * DAY} for n in range(3)], [2, 1]),
        ([{"time": NOW + n * 9 * DAY} for n in range(3)], [3]),
        ([{}, {}, {}], [3]),
    ],
)
def test_a_basket_is_an_order_else_a_day_else_a_user(fields, sizes):
    data = dataset([{"user": "u", "item": item, **each} for item, each in zip("ABC", fields, strict=True)])
    assert sorted(find_baskets(data).sizes.tolist(), reverse=True) == sizes


def test_views_do_not_count_where_there_are_purchases():
    events = orders((["tent", "pegs"], 20, 5))
    events += [{**event, "item": "rival tent", "type": "view"} for event in events[:40]]
    assert proposed(events, ["tent"]) == ["pegs"]


def test_the_regression_finds_planted_coefficients():
    random, planted = np.random.default_rng(0), np.array([-2, 1.0, -0.5])
    x, exposure = (
        np.column_stack([np.ones(20_000), random.normal(size=(20_000, 2))]),
        random.uniform(1, 9, 20_000),
    )
    counts = random.poisson(exposure * np.exp(x @ planted))
    assert poisson_regression(x, counts, exposure, np.zeros(3)) == pytest.approx(planted, abs=0.03)
