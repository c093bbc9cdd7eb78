from collections import Counter

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError
from pytest import approx

from shortlist_engine.api import InvalidInput
from shortlist_engine.config import EventsConfig
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.association import Association
from tests.plugins.generators.fitted import Fitted, sequences

ORDERED = EventsConfig(ordered=True)


def table(model, name="rules"):
    return pl.DataFrame(dict(model.generator.table(name, model.data.catalogue)))


def grouped(baskets, config=None, user=None):
    events = [
        {"user": user or f"u{n}", "item": item, "group": f"g{n}"}
        for n, basket in enumerate(baskets)
        for item in basket
    ]
    return dataset(events, config)


def test_rounding_drops_no_itemset_at_the_threshold():
    model = Fitted(Association, grouped(["AB"] * 7 + ["C"] * 18), support=0.28)
    assert ("A|B", 0.28, 7) in table(model, "itemsets").rows()


def test_zero_support_is_refused():
    with pytest.raises(ValidationError, match="support"):
        Association.Config(support=0)


def test_measures_are_those_of_a_direct_count():
    rules = table(
        Fitted(Association, dataset(sequences("ABC", "ABC", "AB", "A")), support=0.5, confidence=0.5)
    )
    assert {("A|B", "C", 1 / 2, 2 / 3, 4 / 3), ("A", "B|C", 1 / 2, 1 / 2, 1)} <= set(rules.rows())
    assert rules["lift"].is_sorted(descending=True)


def test_a_basket_is_a_group_in_which_an_item_counts_once():
    model = Fitted(Association, grouped(["AAB", "CD"], user="u"))
    assert list(model.scores(model.guest("A"))) == ["B"]
    assert set(table(model)["support"]) == {0.5}


def test_groups_of_one_item_give_way_to_users():
    model = Fitted(Association, grouped("AB", user="u"))
    assert list(model.scores(model.guest("A"))) == ["B"]


def test_with_thresholds_just_the_mined_rules_score():
    data = dataset(sequences("ABC", "ABC", "AD", "AD", "BE", "BE"), ORDERED)
    model = Fitted(Association, data, support=0.3, confidence=0.9)
    assert model.scores(model.guest("A")) == {}
    assert model.scores(model.guest("AEB")) == {"C": 1}
    assert model.credit(model.guest("AEB"))[2].tolist() == [0.5, 0, 0.5]


def test_a_run_that_would_explode_stops_with_advice():
    data = dataset(sequences("ABCDEFGHIJKLMNOP"))
    with pytest.raises(InvalidInput, match=r"1,000 frequent itemsets: raise `support`"):
        Fitted(Association, data, support=0.5, limit=1000)
    with pytest.raises(InvalidInput, match=r"100,000 rules: raise `confidence`"):
        Fitted(Association, data, support=0.5, limit=100_000)


@pytest.mark.parametrize("baskets", [["AB", "C"], [["A", "B", *map(str, range(400))]] * 6])
def test_the_defaults_neither_explode_nor_come_out_empty(baskets):
    model = Fitted(Association, grouped(baskets))
    assert model.scores(model.guest("A"))
    assert 0 < len(table(model)) < 200_000


def test_an_order_of_listing_in_a_basket_file_is_not_an_order_of_taking():
    assert Fitted(Association, grouped(["AB"], ORDERED)).generator.state["mode"] == "baskets"


def test_ordered_scores_match_brute_force():
    rng = np.random.default_rng(0)
    lines = [rng.permutation(list("ABCDEFGHIJ"))[: rng.integers(1, 9)] for _ in range(40)]
    settings = {"window": 3, "distance_fade": 0.5, "backward": 0.25, "alpha": 0.7, "beta": 0.3, "fade": 2}
    model = Fitted(Association, dataset(sequences("CAB", *lines), ORDERED), **settings)
    counts, weights, expected = (
        Counter([*"CAB", *np.concatenate(lines)]),
        {"C": 1 / 9, "A": 1 / 4, "B": 1},
        Counter(),
    )
    for line in lines:
        for a, i in enumerate(line):
            for b, j in enumerate(line):
                if i in weights and j not in weights and abs(b - a) <= 3:
                    near = abs(b - a) ** -0.5 * (1 if b > a else 0.25)
                    expected[j] += weights[i] * near / (counts[i] ** 0.7 * counts[j] ** 0.3)
    assert model.scores(model.user("u0")) == approx(dict(expected), rel=1e-4)


def test_only_the_latest_items_get_credit():
    model = Fitted(Association, dataset(sequences("AD", "BD", "CD"), ORDERED), latest=2)
    first, second, last = model.credit(model.guest("ABC"))[3]
    assert 0 == first < second < last


def test_groceries_has_the_known_itemsets_and_rules(real_data):
    lines = (real_data / "groceries/groceries.csv").read_text().splitlines()
    model = Fitted(Association, grouped([line.split(",") for line in lines]), support=0.001, confidence=0.5)
    rules = table(model)
    single = rules.filter(~pl.col("consequent").str.contains("|", literal=True))
    assert (len(table(model, "itemsets")), len(rules), len(single)) == (13_492, 5_829, 5_668)
