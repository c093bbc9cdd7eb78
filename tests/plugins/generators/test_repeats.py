"""Repeats through a real server, in a grocery where everyone buys milk weekly and a pan once."""

import numpy as np
import pytest

from shortlist_engine import Shortlist
from shortlist_engine.offline.training.train import train
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace

DAY, END = 86_400, 1_700_000_000


def bought(user, item, days_ago, type="purchase"):
    return {"user": user, "item": item, "type": type, "time": float(END - days_ago * DAY)}


@pytest.fixture(scope="module")
def grocery(tmp_path_factory):
    rng, events = np.random.default_rng(0), []
    for user in range(150):
        pan = rng.integers(10)
        for week in range(10):
            basket = [f"milk{user % 3}", f"snack{rng.integers(60)}", *[f"pan{user % 5}"] * int(week == pan)]
            events += [bought(f"u{user}", item, 7 * week + user % 7) for item in basket]
    events += [bought("ann", "milk0", days) for days in (34, 27, 20)] + [bought("ann", "pan1", 20)]
    events += [bought("ann", "snack1", 2, "view"), bought("ann", "snack2", 1, "view")]
    events += [bought("ann", "snack3", 20), bought("ann", "snack3", 19, "return")]
    with Workspace(directory := tmp_path_factory.mktemp("grocery")) as workspace:
        fill(workspace.store, events)
        train(workspace, only=["item_knn", "trending", "repeats", "logistic"])
    with Shortlist(directory) as engine:
        yield engine


def test_what_is_bought_again_comes_first_with_repeats_and_stays_out_without(grocery):
    slate = grocery.rank("ann", k=100, allow_repeats=True)
    assert slate.ids[0] == "milk0" and slate[0].probability > 3 * slate[slate.ids.index("pan1")].probability
    assert grocery.rank("u0", allow_repeats=True)[0].probability > 0.7
    assert not {"milk0", "pan1", "snack3"} & set(grocery.rank("ann", k=100).ids)


def test_a_new_items_probability_is_the_same_with_and_without_repeats(grocery):
    allowed, plain = (
        {item.id: item.probability for item in grocery.rank("ann", k=100, allow_repeats=each)}
        for each in (True, False)
    )
    assert len(plain) > 50 and plain == pytest.approx({id: allowed[id] for id in plain}, rel=1e-4)


def test_a_viewed_item_can_come_back_unless_it_is_in_the_requests_own_history(grocery):
    assert {"snack1", "snack2"} <= set(grocery.rank("ann", k=100).ids)
    assert "snack1" not in grocery.rank("ann", k=100, history=["snack1"]).ids


def test_buy_again_and_recently_viewed_hold_only_such_items(grocery):
    assert grocery.rank("ann", pipeline="buy_again").ids == ["milk0", "pan1"]
    assert grocery.rank("ann", pipeline="recently_viewed").ids == ["snack2", "snack1"]
    assert grocery.rank(history=["pan0", "pan2"], pipeline="recently_viewed").ids == ["pan2", "pan0"]
    assert grocery.rank("nobody", pipeline="buy_again").ids == []


def test_a_repeat_is_explained_exactly_and_in_plain_words(grocery):
    milk, pan, snack = grocery.explain("ann", ["milk0", "pan1", "snack2"], allow_repeats=True)
    assert milk.sentence == "You bought this 3 times, last 20 days ago."
    assert (pan.sentence, snack.sentence) == ("You bought this 20 days ago.", "You looked at this 1 day ago.")
    assert milk.score == pytest.approx(
        milk.baseline + sum(part.value for part in milk.contributions), abs=1e-4
    )
