"""The log of served slates and its attribution, on each kind of database."""

import math
import time
from random import Random

import pytest

from shortlist_engine.config import EventsConfig
from shortlist_engine.config.experiments import ResultsConfig
from shortlist_engine.data.durations import DAY
from shortlist_engine.store import Event, slate_store
from shortlist_engine.store.slate_attribution import Rules
from shortlist_engine.store.slates import Served, new_key

RULES = Rules(EventsConfig(), ResultsConfig(), {"trial": math.inf})
HOUR = 3600


def serve(store, user, items, ago=60, variant=""):
    """Logs a slate, and gives its recommendation id."""
    key = new_key(time.time() - ago)
    store.slates.append(
        [Served(key, user, "default", "home", variant and "trial", variant, "snapshot", items)]
    )
    return f"default:{key}"


def record(store, user, item, type="click", id=None, **fields):
    store.record([Event(user, item, type, recommendation_id=id, **fields)])


def settle(store, rules=RULES):
    while store.slates.attribute(rules, store.sequence()):
        pass


def counted(store, rules=RULES):
    """By measure, or by variant and measure. The same before and after the totals are saved."""

    def read():
        found, totals = {}, store.slates.totals(rules)
        for key, amount in totals.daily.items():
            found[key.measure] = found.get(key.measure, 0) + amount
        found |= {f"{key.variant} {key.measure}": amount for key, amount in totals.variants.items()}
        return {name: round(amount, 6) for name, amount in found.items() if round(amount, 6)}

    unsaved = read()
    settle(store, rules)
    assert read() == unsaved
    return unsaved


def owners(store):
    tables = ("slates", "participants", "purchases")
    return {row[0] for table in tables for row in store._database.query(f"SELECT owner FROM {table}")}


def test_a_slate_counts_as_clicked_once_and_only_for_interest(store):
    clicked, ignored = serve(store, "ann", ["A", "B"]), serve(store, "ann", ["C"])
    record(store, "ann", "C", "impression", ignored)
    record(store, "ann", "C", "dislike", ignored)
    for item in "ABAB":
        record(store, "ann", item, id=clicked)
        assert counted(store) == {"slates": 2, "clicked_slates": 1}


def test_returns_take_revenue_back_but_never_more_than_was_paid(store):
    id = serve(store, "ann", ["A", "B"])
    record(store, "ann", "A", "purchase", id, value=3, price=4.5)
    record(store, "ann", "B", None, id, price=10)
    assert counted(store) == {"slates": 1, "clicked_slates": 1, "purchases": 2, "revenue": 23.5}
    record(store, "ann", "A", "refund")
    record(store, "bob", "A", "refund", price=4.5)
    record(store, "ann", "A", "cart", value=-1)
    assert counted(store)["revenue"] == 19
    record(store, "ann", "A", "purchase", value=-9, price=4.5)
    record(store, "ann", "A", "return")
    assert counted(store)["revenue"] == 10


def test_events_with_no_id_count_apart_and_only_within_the_window(store):
    serve(store, "ann", ["old"], ago=25 * HOUR)
    id = serve(store, "ann", ["A", "B"], ago=23 * HOUR)
    record(store, "ann", "B", time=time.time() - 24 * HOUR)
    for user, item in (("ann", "old"), ("bob", "A"), ("ann", "A")):
        record(store, user, item, "purchase", price=5)
    apart = {"slates": 2, "indirect_purchases": 1, "indirect_revenue": 5}
    assert counted(store) == apart | {"indirect_clicked_slates": 1}
    record(store, "ann", "B", id=id)
    assert counted(store) == apart | {"clicked_slates": 1}


def test_an_unknown_or_forged_id_is_unmatched(store):
    real = serve(store, "ann", ["AB"])
    for id in (real, "default:" + "f" * 25, "default:", "'; DROP TABLE slates", real[:-1]):
        record(store, "bob", "A", "purchase", id, price=100)
    assert counted(store) == {"slates": 1, "unmatched_events": 5}


def test_a_click_waits_for_a_slate_that_another_worker_has_yet_to_write(store):
    store.slates.begin()
    late = Served(new_key(time.time()), "ann", "default", "", "", "", "snapshot", ["A"])
    record(store, "ann", "A", id=f"default:{late.key}")
    settle(store)
    for _ in ("written", "and again, after a commit that seemed to fail"):
        store.slates.append([late])
    assert counted(store) == {"slates": 1, "clicked_slates": 1}


def test_an_experiment_counts_all_that_a_user_did_from_their_first_slate_to_its_end(store):
    serve(store, "ann", ["A"], ago=HOUR, variant="new")
    serve(store, "ann", ["A"], ago=3 * HOUR, variant="new")
    serve(store, "bob", ["A"], ago=3 * HOUR, variant="new")
    for hours_ago, price in ((4, 100), (2, 3), (1.5, 4), (0.1, 100)):
        record(store, "ann", "elsewhere", "purchase", price=price, time=time.time() - hours_ago * HOUR)
    record(store, "bob", "elsewhere", time=time.time() - HOUR)
    record(store, "cat", "A", "purchase", price=100, time=time.time() - HOUR)
    record(store, "ann", "elsewhere", "return", price=1)
    assert counted(store, RULES._replace(ends={"trial": time.time() - HOUR / 2})) == {
        "slates": 3,
        "new users": 2,
        **{"new conversion": 1, "new conversion squared": 1, "new clicks": 1, "new clicks squared": 1},
        **{"new revenue": 6, "new revenue squared": 36},
    }


@pytest.mark.parametrize("settled", [False, True])
def test_a_merged_guest_is_counted_once_and_goes_on_as_the_user(store, settled):
    id = serve(store, "guest", ["A", "B"], variant="new")
    record(store, "guest", "A", "purchase", id, price=5)
    if settled:
        settle(store)
    store.merge("guest", "ann")
    record(store, "ann", "B", "purchase", price=2)
    found = counted(store)
    assert [found[name] for name in ("revenue", "indirect_revenue", "new users", "new revenue")] == [
        5,
        2,
        1,
        7,
    ]
    assert owners(store) == {"ann"}


def test_erasure_reaches_the_log_and_slates_on_their_way_and_a_restored_backup(store, tmp_path):
    record(store, "ann", "A", "purchase", serve(store, "ann", ["A"], variant="new"), price=5)
    serve(store, "only-looked", ["A"])
    before = counted(store)
    store.backup(tmp_path / "backup.db")
    for user in ("ann", "only-looked"):
        store.forget(user)
    assert counted(store) == before and not owners(store)
    serve(store, "ann", ["A"], variant="new")
    assert owners(store) == {""}
    store.restore(tmp_path / "backup.db")
    assert counted(store) == before and not owners(store)


def test_old_slates_expire_and_their_totals_stay(store):
    old = serve(store, "ann", ["A"], ago=32 * DAY, variant="new")
    record(store, "ann", "A", "purchase", old, price=1, time=time.time() - 31 * DAY)
    serve(store, "bob", ["A"], ago=29 * DAY)
    before = counted(store)
    assert not store.slates.expire(time.time() - 30 * DAY, ["trial"]) and owners(store) == {"ann", "bob"}
    store.slates.expire(time.time() - 30 * DAY, [])
    assert counted(store) == before and owners(store) == {"bob"}


def test_the_totals_do_not_depend_on_how_the_events_are_cut_into_steps(store, monkeypatch):
    random, users = Random(0), [f"u{n}" for n in range(8)]
    ids = [serve(store, user, random.sample("ABCDE", 3), variant=user[1]) for user in users * 2]
    for _ in range(150):
        type, id = random.choice(["click", "purchase", "return"]), random.choice([None, random.choice(ids)])
        record(store, random.choice(users), random.choice("ABCDE"), type, id, price=random.randint(1, 9))
    monkeypatch.setattr(slate_store, "_EVENTS_A_STEP", 7)
    assert counted(store)["clicked_slates"] <= len(ids)
