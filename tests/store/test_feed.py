import random
import time

import numpy as np
import polars as pl
import pytest

from shortlist_engine.store import Event, feed, importing, item_changes


def test_following_gives_every_field_and_ends_at_the_newest_write(store):
    store.record([Event("old", "a")])
    after = store.sequence()
    assert (len(store.events_after(after, 10)), store.events_after(after, 10).sequence) == (0, after)
    store.record([Event("u", 'a,"b"', "view", 4, 2, 9, "g", "id", "r", 1.5), Event("v", "c", time=3)])
    store.upsert("item", [("x", {})])

    batch = store.events_after(after, 10)
    assert (batch.sequence, batch.sequences.tolist()) == (store.sequence(), [after + 1, after + 2])
    assert (batch.users, batch.items, batch.types) == (["u", "v"], ['a,"b"', "c"], ["view", ""])
    assert (batch.groups, batch.recommendation_ids) == (["g", ""], ["r", ""])
    numbers = [batch.ratings, batch.values, batch.times, batch.prices]
    np.testing.assert_equal(numbers, [[4, np.nan], [2, np.nan], [9, 3], [1.5, np.nan]])


@pytest.mark.parametrize("seed", range(3))
def test_a_follower_gets_each_event_once_whatever_is_merged_meanwhile(store, seed):
    chance, users = random.Random(seed), [f"u{n}" for n in range(6)]
    written, seen, after = [], [], 0
    for step in range(60):
        items = [f"{step} {n}" for n in range(chance.randint(1, 6))]
        events = [Event(chance.choice(users), item, time=1.0) for item in items]
        written += items
        store.record(events) if step % 3 else store.import_events(pl.DataFrame(events))
        store.merge(*chance.sample(users, 2))
        batch = store.events_after(after, chance.randint(1, 12))
        seen, after = seen + batch.items, batch.sequence
    while after < store.sequence():
        batch = store.events_after(after, 7)
        seen, after = seen + batch.items, batch.sequence
    assert sorted(seen) == sorted(written)


def test_a_large_import_comes_in_steps_of_about_the_limit(store):
    store.import_events(pl.select(user=pl.int_range(1_000) % 200, item=pl.lit("a")))
    assert 100 <= len(store.events_after(0, 100)) <= 105


@pytest.mark.parametrize("few_blocks", [0, 1_000])
def test_old_history_does_not_push_out_the_latest_events(store, monkeypatch, few_blocks):
    monkeypatch.setattr(feed, "_FEW_BLOCKS", few_blocks)
    now = time.time()
    store.record([Event("u", "before", time=now)])
    after = store.sequence()
    store.record([Event(f"u{n}", f"recent{n}", time=now - 100 + n) for n in range(30)])
    rows = pl.int_range(3_000)
    store.import_events(pl.select(user=rows % 300, item=pl.lit("old"), time=1e9 + rows))
    store.import_events(pl.select(user=rows, item=pl.lit("undated")))

    batch = store.latest_events(after, 20)
    assert (batch.items, batch.sequence) == ([f"recent{n}" for n in range(10, 30)], store.sequence())
    assert store.latest_events(after, 10_000).items.count("undated") == 3_000


def test_the_latest_events_of_an_import_are_found_among_long_histories(store, monkeypatch):
    monkeypatch.setattr(importing, "_LATEST_EVENTS", 200)
    rows = pl.int_range(10_000)
    store.import_events(pl.select(user=rows % 50, item=pl.lit("a"), time=1e9 + rows))
    assert store.latest_events(0, 100).times.tolist() == [1e9 + n for n in range(9_900, 10_000)]


def test_stray_future_dates_do_not_stay_the_latest(store):
    store.record([Event(f"bot{n}", "stray", time=4e9) for n in range(50)])
    store.record([Event(f"u{n}", "real") for n in range(10)])
    assert store.latest_events(0, 10).items == ["real"] * 10


def test_the_catalogue_catches_up_on_only_the_latest_events_of_a_flood(store, monkeypatch):
    monkeypatch.setattr(item_changes, "_CATCH_UP_EVENTS", 40)
    store.record([Event(f"u{n}", f"new{n}", time=n) for n in range(100)])
    changes = store.catalogue_changes(0, 0)
    assert len(changes.items) == 100
    assert changes.first_users == {f"new{n}": [f"u{n}"] for n in range(90, 100)}


def test_a_sample_is_everything_if_that_fits_and_otherwise_both_new_and_old(store):
    rows = pl.int_range(1_000)
    store.import_events(pl.select(user=rows, item=pl.lit("old")))
    after = store.sequence()
    store.import_events(pl.select(user=rows // 10, item=pl.lit("new")).head(100))
    assert store.sample_events(1_100).equals(store.read().events)
    assert store.sample_events(500, after)["item"].to_list() == ["new"] * 100
    assert store.sample_events(200)["item"].to_list() == ["old"] * 100 + ["new"] * 100
    assert store.read(until=after).events["item"].to_list() == ["old"] * 1_000


def test_removed_users_can_be_asked_for_or_followed(store):
    names = ["earlier", "stays", "deleted", "guest", "forgotten"]
    store.record([Event(user, "a") for user in names])
    store.delete("user", ["earlier"])
    after = store.sequence()
    store.delete("user", ["deleted"])
    followed = store.removals_after(after)
    store.merge("guest", "stays")
    store.forget("forgotten")
    followed = store.removals_after(followed)
    assert store.removed(names, after) == {user for user in names if user in followed} == set(names[2:])
    assert followed.sequence == store.sequence()
