import numpy as np
import pytest

from shortlist_engine.config import EventsConfig
from shortlist_engine.testing import dataset


def strengths(events, **config):
    data = dataset([("u", *event) for event in events], EventsConfig(**config))
    history = data.query(0).history
    return dict(zip(data.catalogue.ids.take(history.items), history.strengths.tolist(), strict=True))


def test_a_changed_rating_replaces_the_old_one():
    events = [("u", "A", None, 4.0), ("u", "A", None, 5.0)]
    assert dataset(events).ratings.data.tolist() == [5]
    assert dataset(events, EventsConfig(ratings="mean")).ratings.data.tolist() == [4.5]
    assert strengths([("A", None, 4.0), ("A", None, 5.0)]) == strengths([("A", None, 5.0)])


@pytest.mark.parametrize(
    ("ratings", "disliked"),
    [
        ([1, 2, 3, 5], 2),
        ([4, 5], 0),
        ([0.5, 2.5, 3, 5], 2),
        ([1, 5, 6, 10], 2),
        ([0, 1], 1),
        ([-1, 1], 1),
        ([1, 1], 0),
    ],
)
def test_a_rating_below_the_middle_of_its_scale_is_a_dislike(ratings, disliked):
    found = strengths([(f"i{n}", None, float(rating)) for n, rating in enumerate(ratings)])
    assert [strength < 0 for strength in found.values()] == [n < disliked for n in range(len(ratings))]


def test_the_config_moves_the_dislike_line_and_the_weights():
    assert strengths([("A", None, 3.0), ("B", None, 5.0)], dislike_below=4)["A"] == -1
    assert strengths([("A", "Skip"), ("B", "view")], weights={"SKIP": -1}) == {"A": -1, "B": 1}


def test_a_purchase_beats_repeated_views_which_beat_one():
    found = strengths([("once", "view"), ("twice", "view"), ("twice", "view"), ("bought", "purchase")])
    assert found["bought"] > found["twice"] > found["once"] == 1


def test_values_add_up_and_a_small_one_is_no_dislike():
    found = strengths(
        [("A", None, None, 2.0), ("A", None, None, 3.0), ("B", None, None, 5.0), ("C", None, None, 0.01)]
    )
    assert found["A"] == pytest.approx(found["B"])
    assert found["C"] > 0


def test_a_return_takes_back_only_its_share():
    found = strengths(
        [(item, None, None, 10.0) for item in ("kept", "part", "whole")]
        + [("part", "return", None, -1.0), ("whole", "return", None, -10.0)]
    )
    assert found["kept"] > found["part"] > found["whole"] == 0


def test_a_view_does_not_undo_a_dislike_but_a_purchase_does():
    found = strengths([("A", "dislike"), ("A", "view"), ("B", "dislike"), ("B", "purchase")])
    assert found["A"] == -1 < 0 < found["B"]


def test_an_impression_is_neither_seen_nor_liked():
    history = dataset([("u", "A", "impression")] * 2 + [("u", "B", "view")]).query(0).history
    assert (history.takes.tolist(), history.ignored.tolist(), history.strengths.tolist()) == (
        [0, 1],
        [2, 0],
        [0, 1],
    )


def test_a_history_is_in_time_order_with_ties_in_arrival_order():
    found = strengths([(item, None, None, None, time) for item, time in (("C", 9.0), ("B", 1.0), ("A", 1.0))])
    assert list(found) == ["B", "A", "C"]


@pytest.mark.parametrize("arrangement", ["walks", "shuffled", "sorted"])
def test_order_matters_only_where_it_was_planted(arrangement):
    rng = np.random.default_rng(0)
    names = [f"i{n:03}" for n in (range(200) if arrangement == "sorted" else rng.permutation(200))]
    walks = [rng.integers(150) + rng.integers(1, 4, 12).cumsum() for _ in range(400)]
    events = [
        (f"u{user}", names[item])
        for user, walk in enumerate(walks)
        for item in (rng.permutation(walk) if arrangement == "shuffled" else walk)
    ]
    assert dataset(events).ordered == (arrangement == "walks")


def test_one_negative_slip_does_not_move_the_scale():
    events = [{"user": f"u{n}", "item": "A", "rating": n % 5 + 1 if n else -1} for n in range(2000)]
    assert dataset(events).meaning.dislike_below == 3


@pytest.mark.parametrize(
    ("done", "same_as"),
    [
        ("view add_to_cart remove_from_cart", "view"),
        ("like like unlike", "remove_from_cart"),
        ("like add_to_cart remove_from_cart", "like"),
        ("add_to_cart purchase remove_from_cart", "purchase"),
        ("like unlike like", "like"),
        ("view purchase order_cancelled", "view"),
        ("hide unhide view", "view"),
    ],
)
def test_an_undoing_takes_back_what_it_undoes_and_no_more(done, same_as):
    found = strengths([("A", type) for type in done.split()] + [("B", type) for type in same_as.split()])
    assert found["A"] == found["B"] >= 0


@pytest.mark.parametrize("undoing", [("remove_from_cart",), ("unlike",), (None, None, -1.0)])
def test_taking_an_item_back_does_not_make_it_the_latest(undoing):
    assert list(strengths([("A", None, None, 5.0), ("B", "view"), ("A", *undoing)])) == ["A", "B"]


def test_a_refund_with_a_quantity_takes_back_its_share_of_what_was_bought():
    bought = [(item, type, None, 2.0) for item in "ABC" for type in ("add_to_cart", "purchase")]
    found = strengths([*bought, ("B", "Order Refunded", None, 1.0), ("C", "refund", None, 2.0)])
    assert found["A"] > found["B"] > found["C"] == 0
