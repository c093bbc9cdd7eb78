import numpy as np
import pytest

from shortlist_engine.api import Candidates, InvalidInput
from shortlist_engine.testing import dataset
from shortlist_plugins.rules.objective import Objective

CHANCES = np.float32([0.4, 0.3, 0.2, 0.1])


def ranked(prices, probability=np.exp, events=(), **params):
    """Items A, B, ... with those chances and prices, in the rule's order."""
    items = {
        id: {"name": id} | ({} if price is None else {"price": price})
        for id, price in zip("ABCD", prices, strict=True)
    }
    data = dataset([("u", "A", "purchase"), *events], items=items)
    catalogue, scores = data.catalogue, np.log(CHANCES)
    candidates = Candidates(np.arange(4, dtype=np.int32), scores, catalogue, None, 4, probability=probability)
    params = Objective.Params(**params)
    order, boosts, _ = Objective({}, params).apply(data.query(0), candidates, params)
    assert boosts is None or (np.diff((scores + boosts)[order]) < 0).all()
    return "".join(catalogue.ids.take(order))


@pytest.mark.parametrize(("weight", "order"), [(0, "ABCD"), (0.5, "BADC"), (1, "DBAC")])
def test_the_dial_runs_from_relevance_to_expected_value(weight, order):
    assert ranked([1, 2, 1, 9], weight=weight) == order


def test_the_users_usual_quantity_counts_and_the_length_of_a_view_does_not():
    events = [("u", "A", "purchase", None, 1), ("u", "D", "purchase", None, 6), ("u", "C", "view", None, 90)]
    assert ranked([1, 1, 1, 1], events=events) == "DABC"
    assert ranked([1, 1, 1, 1], events=events, quantity=False) == "ABCD"


def test_a_missing_value_is_typical_and_a_loss_comes_last():
    assert ranked([-5, 10, None, 40]) == "CDBA"


def test_with_no_probabilities_the_place_stands_in_for_the_chance():
    assert ranked([10, 11, 15, 10], probability=lambda scores: None) == "CABD"


def test_a_mistyped_price_counts_for_at_most_ten_times_the_dear_ones():
    assert ranked([1, 1, 1, 1e9], probability=lambda scores: np.float32([0.5, 0.2, 0.1, 0.01])) == "ABCD"


@pytest.mark.parametrize(
    ("attribute", "cause"), [("name", "must name a number"), ("margin", "valid: name, price")]
)
def test_it_needs_a_number_attribute(attribute, cause):
    with pytest.raises(InvalidInput, match=cause):
        ranked([1, 2, 3, 4], attribute=attribute)
