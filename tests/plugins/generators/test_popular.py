import numpy as np
import pytest
from pytest import approx

from shortlist_engine.api import CatalogueUpdate, Eligible, Query
from shortlist_engine.data.durations import DAY
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.popular import Popular
from tests.plugins.generators.fitted import Fitted, sequences

SHELVES = {"A": {"shelf": "x"}, "B": {"shelf": "y"}, "C": {"shelf": "y"}, "D": {"shelf": "y"}}


def timed(*events):
    return dataset(
        [{"user": u, "item": i, "time": None if day is None else day * DAY} for u, i, day in events]
    )


def test_a_user_counts_once_and_a_dislike_never():
    model = Fitted(Popular, dataset([("u", "A")] * 5 + [("u", "B"), ("v", "B"), ("w", "A", "dislike")]))
    assert model.scores(Query()) == {"B": 2, "A": 1}


def test_counts_halve_from_the_newest_event_and_undated_ones_are_oldest():
    data = timed(("u", "A", 0), ("v", "A", 0), ("u", "B", 20), ("v", "C", None))
    assert Fitted(Popular, data, half_life_days=10).scores(Query()) == approx({"B": 1, "A": 0.5, "C": 0.25})
    assert Fitted(Popular, data, half_life_days=0).scores(Query()) == {"A": 2, "B": 1, "C": 1}


def test_very_old_events_still_rank_by_their_number():
    model = Fitted(Popular, timed(("u", "A", 0), ("u", "B", 0), ("v", "B", 0), ("u", "C", 9000)))
    assert list(model.scores(Query())) == ["C", "B", "A"]


def test_the_newest_mode_ranks_by_first_event():
    model = Fitted(Popular, timed(("u", "A", 0), ("v", "A", 9), ("u", "B", 5), ("u", "C", 2)))
    assert list(model.scores(Query(), mode="newest")) == ["B", "C", "A"]


def test_the_attributes_value_comes_from_the_params_then_the_context_then_the_history():
    model = Fitted(Popular, dataset(sequences("AC", "AC", "AB"), items=SHELVES), within="shelf")
    assert list(model.scores(model.guest(context={"shelf": "x"}), value="y")) == ["C", "B", "D"]
    assert list(model.scores(model.guest("B", context={"shelf": "x"}))) == ["A"]
    assert list(model.scores(model.guest("B"))) == ["C", "D"]
    assert list(model.scores(model.guest())) == ["A", "C", "B", "D"]
    assert model.scores(model.guest(), value="nowhere") == {}
    assert model.credit(model.guest("AB"))[2].tolist() == [0, 1]


def test_within_must_name_a_labelled_attribute():
    data = dataset("u:A", items={"A": {"price": 3}})
    assert all(name in Popular.unfit(data, Popular.Config(within=name)) for name in ("price", "shelf"))


def test_an_item_added_later_joins_its_shelf_and_is_newest():
    events = [
        ("u", "A", None, None, None, 0),
        ("u", "B", None, None, None, DAY),
        ("v", "B", None, None, None, 2 * DAY),
    ]
    model = Fitted(Popular, dataset(events, items={"A": {"shelf": "x"}}), within="shelf")
    catalogue = dataset(events, items={"A": {"shelf": "x"}, "N": {"shelf": "x"}}).catalogue
    model.generator, model.ids = (
        model.generator.update(CatalogueUpdate(catalogue, np.int32([2]), {})),
        catalogue.ids,
    )
    assert list(model.scores(Query(), value="x")) == ["A", "N"]
    assert list(model.scores(Query(), mode="newest")) == ["N", "B", "A"]


@pytest.mark.parametrize("share", [0.02, 0.9])
def test_few_and_many_eligible_items_give_what_sorting_does(share):
    rng = np.random.default_rng(0)
    data = dataset([(f"u{user}", f"i{item:03}") for user, item in rng.integers(0, 300, (2000, 2))])
    model, mask = Fitted(Popular, data), rng.random(data.n_items) < share
    items, _ = model.generator.score(Query(), model.config).top(10, Eligible(mask))
    order = np.argsort(-data.catalogue.popularity, kind="stable")
    assert items.tolist() == order[mask[order]][:10].tolist()


@pytest.mark.parametrize("trained_with", [0, 2, 4])
def test_of_four_new_items_the_newest_comes_first(trained_with):
    events, new = [{"user": "u", "item": "A", "time": 1e9}], ["N1", "N2", "N3", "N4"]
    model = Fitted(Popular, dataset(events, items={id: {} for id in ["A", *new[:trained_with]]}))
    model.ids = model.ids.extended(new)
    assert list(model.scores(Query(), mode="newest")) == [*new[::-1], "A"]


def test_a_reason_is_given_only_where_it_is_true():
    events = [(f"u{n}", "hit", 20_000 + n) for n in range(100)] + [("u1", "new", 20_098)]
    events += [(f"u{n}", f"old{n}", 20_000 + n) for n in range(9)]
    model = Fitted(Popular, timed(*events))

    def reasons(**params):
        params, ids = Popular.Params(**params), [*model.ids, "added"]
        said = {id: model.generator.reason_for(Query(), row, params) for row, id in enumerate(ids)}
        return {id: reason for id, reason in said.items() if reason}

    assert reasons() == {"hit": "Popular right now."}
    assert reasons(mode="newest") == {"new": "New in.", "added": "New in."}


def test_an_event_in_the_far_future_moves_nothing():
    events = [(f"u{n}", f"i{n % 7}", 20_000 + n / 3) for n in range(300)]
    clean, stray = timed(*events), timed(*events, ("x", "i0", 47_000))
    assert Popular.choices(clean, Popular.Config()) == Popular.choices(stray, Popular.Config())
    before, after = (Fitted(Popular, data).scores(Query()) for data in (clean, stray))
    assert after == approx(before, abs=1.01)
