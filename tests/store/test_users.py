import os
import random
import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl
import pytest

from shortlist_engine.errors import InvalidInput, Unavailable
from shortlist_engine.store import Event, Link, Written, open_store, sqlite


def items(store, user, since=0):
    return [event.item for event in store.fresh(user, since).events]


def file_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.iterdir())


def test_a_merge_gives_everything_of_the_guest_to_the_user(store, refused):
    store.record([Event("guest", "a", event_id="1"), Event("u", "b"), Event("guest", "c")])
    store.upsert("user", [("guest", {"age": 1, "city": "x"}), ("u", {"age": 2})])
    store.add_links(
        "user", [Link("guest", "v", 1), Link("u", "v", 2), Link("w", "guest"), Link("u", "guest")]
    )
    snapshot = store.counts()["sequence"]

    assert store.merge("guest", "u") == 2
    assert items(store, "u", snapshot) == ["a", "c"]
    assert store.fresh("u", snapshot)[2:5] == (False, {"age": 2, "city": "x"}, [Link("u", "v", 2)])
    assert store.fresh("w", snapshot).links == [Link("w", "u")]
    assert store.fresh("guest", snapshot)[1:5] == ([], True, {}, [])

    after = store.counts()
    assert store.merge("guest", "u") == 0
    assert store.record([Event("guest", "a", event_id="1")]) == Written(0, 1)
    assert store.counts() == after
    with refused(InvalidInput, "themselves"):
        store.merge("u", "u")


def test_files_from_before_and_after_a_merge_add_nothing(store):
    before = pl.DataFrame({"user": ["guest", "u"], "item": ["a", "a"]})
    store.import_events(before)
    store.merge("guest", "u")
    store.merge("u", "v")
    assert store.import_events(before) == store.import_events(store.export_events()) == Written(0, 2)


def test_a_deleted_user_can_be_imported_again(store):
    file = pl.DataFrame({"user": ["u"], "item": ["a"], "event_id": ["1"]})
    store.import_events(file)
    assert store.delete("user", ["u", "unknown"]) == 1
    assert store.fresh("u", 1)[1:3] == ([], True)
    assert (store.forgotten(["u"]), store.last_erasure()) == (set(), 0)
    assert store.import_events(file).stored == 1


def test_forgetting_removes_events_attributes_and_links_both_ways(store):
    store.record([Event("u", "a"), Event("v", "b")])
    store.upsert("user", [("u", {"age": 1})])
    store.add_links("user", [Link("u", "v"), Link("v", "u"), Link("v", "w")])
    store.add_links("item", [Link("u", "a")])
    snapshot = store.counts()["sequence"]

    assert store.forget("u") == 1
    tables = store.read()
    assert (tables.events["user"].to_list(), tables.users.height) == (["v"], 0)
    assert (tables.links["user"].rows(), tables.links["item"].height) == ([("v", "w", 1)], 1)
    assert store.fresh("u", snapshot).reset
    assert store.fresh("v", snapshot).links == [Link("v", "w")]
    assert (store.forgotten(["u", "v"]), store.user_ids()) == ({"u"}, ["v", "w"])
    assert store.last_erasure() == tables.sequence > snapshot
    assert not store.fresh("u", tables.sequence).reset


def test_old_events_of_a_forgotten_user_and_their_guests_stay_out(store):
    ahead = time.time() + 1e6
    file = pl.DataFrame(
        {"user": ["u", "u", "guest", "earlier", "v"], "item": "a", "time": [None, ahead, 1, 2, 3]}
    )
    retried = Event("u", "b", event_id="1")
    store.import_events(file)
    store.record([retried])
    store.merge("earlier", "guest")
    store.merge("guest", "u")
    store.forget("u")
    store.forget("u")
    assert store.import_events(file) == Written(0, 1, 4)
    assert store.record([retried, Event("u", "replayed", time=1.0)]) == Written(0, 0, 2)


def test_a_forgotten_user_can_start_afresh(store):
    store.record([Event("u", "old")])
    store.forget("u")
    assert store.record([Event("u", "live"), Event("u", "slow clock", time=time.time() - 9)]) == Written(2)
    later = pl.DataFrame({"user": ["u"], "item": ["imported"], "time": [time.time() + 1]})
    assert store.import_events(later).stored == 1
    assert items(store, "u", 1) == ["live", "slow clock", "imported"]
    assert store.fresh("u", 1).reset


def test_forgetting_a_merged_guest_leaves_the_events_with_the_user_but_not_the_id(tmp_path):
    with open_store(tmp_path) as store:
        store.record([Event("the-cookie", "a")])
        store.merge("the-cookie", "u")
        store.forget("the-cookie")
        assert items(store, "u") == ["a"]
        assert b"the-cookie" not in file_bytes(tmp_path)


def test_no_byte_of_a_forgotten_user_is_left_in_the_files(tmp_path):
    # Rows of many sizes in random order, so that SQLite rebalances pages and leaves stale copies in them.
    chance = random.Random(0)
    users = [f"<{chance.getrandbits(48):012x}>" for _ in range(600)]
    with open_store(tmp_path) as store, open_store(tmp_path) as reader:
        for _ in range(20):
            some = chance.choices(users, k=300)
            store.record([Event(user, "a", event_id=f"{user}{chance.random()}") for user in some])
            store.upsert("user", [(user, {"name": user * chance.randint(1, 20)}) for user in some[:100]])
            store.add_links("user", [Link(*chance.sample(users, 2)) for _ in range(100)])
            reader.fresh(some[0], 0)
        store.delete("user", users[2:500])
        store.merge(users[1], users[0])
        store.forget(users[0])
        assert {found.decode() for found in re.findall(rb"<[0-9a-f]{12}>", file_bytes(tmp_path))} == set(
            users[500:]
        )
    with closing(sqlite3.connect(tmp_path / "store.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_writes_go_on_while_an_erasure_waits_for_a_long_read(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 600)
    with open_store(tmp_path) as store, ThreadPoolExecutor() as threads:
        store.record([Event("<secret>", "a")])
        with store._database.reading() as session:
            session.run("SELECT * FROM blocks")
            erasure = threads.submit(store.forget, "<secret>")
            while not store.last_erasure():
                time.sleep(0.01)
            for _ in range(5):
                time.sleep(0.02)
                threads.submit(store.record, [Event("u", "b")]).result(timeout=30)
            assert not erasure.done()
        assert erasure.result() == 1
        assert b"<secret>" not in file_bytes(tmp_path)


def test_an_erasure_that_gave_up_on_a_read_is_finished_later(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.2)
    with open_store(tmp_path) as store:
        store.record([Event("<secret>", "a")])
        with store._database.reading() as session:
            session.run("SELECT * FROM blocks")
            with pytest.raises(Unavailable, match="long read"):
                store.forget("<secret>")
        store.scrub()
        assert b"<secret>" not in file_bytes(tmp_path)


def test_only_the_owner_can_read_a_store(tmp_path):
    home, mask = tmp_path / "data", os.umask(0o022)
    try:
        with open_store(home) as store, store.exclusive("training"):
            store.record([Event("u", "a")])
            assert [path for path in [home, *home.iterdir()] if path.stat().st_mode & 0o077] == []
    finally:
        os.umask(mask)
    (home / "store.db").chmod(0o644)
    open_store(home).close()
    assert (home / "store.db").stat().st_mode & 0o777 == 0o600


def test_the_name_of_a_file_that_held_only_a_forgotten_user_goes_too(store):
    store.import_events(pl.DataFrame({"user": "ann", "item": ["a", "b"]}), "ann.csv")
    store.import_events(pl.DataFrame({"user": ["ann", "bob"], "item": "c"}), "all.csv")
    store.forget("ann")
    assert [each.source for each in store.imports()] == ["", "all.csv"]
