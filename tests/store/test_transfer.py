import subprocess
import sys

import polars as pl
import pytest

from shortlist_engine.errors import InvalidInput, NotFound, Unavailable
from shortlist_engine.store import Event, Item, Link, Written, open_store


def fill(store):
    store.record([Event("u", "a", event_id="1"), Event("v", "b", rating=0.1), Event("guest", "c")])
    store.merge("guest", "u")
    store.upsert("item", [("a", {"price": 2})])
    store.upsert("user", [("u", {"city": "x"})])
    store.add_links("user", [Link("v", "u", 0.1)])
    store.forget("erased")


def content(store):
    tables = store.read()
    frames = [store.export_events(), tables.items, tables.users, *tables.links.values()]
    return store.identity, tables.kinds, [frame.rows() for frame in frames], store.forgotten(["erased"])


def test_a_restore_brings_back_the_content_and_the_sequence_number_goes_on(store, tmp_path):
    fill(store)
    saved = content(store)
    store.backup(tmp_path / "backups" / "one")
    store.record([Event("w", "d")])
    store.patch("item", [("a", {"hidden": True})])
    newest = store.counts()["sequence"]

    store.restore(tmp_path / "backups" / "one")
    assert content(store) == saved
    assert store.counts()["sequence"] > newest
    assert Item("a", {"price": 2}) in store.catalogue_changes(newest, newest).items
    assert [path.name for path in (tmp_path / "backups").iterdir()] == ["one"]


def test_a_backup_restores_where_the_store_was_lost(store, tmp_path):
    fill(store)
    store.backup(tmp_path / "backup")
    with open_store(tmp_path / "new") as new:
        new.restore(tmp_path / "backup", after=1_000)
        assert content(new) == content(store)
        new.delete("user", ["v"])
        assert new.fresh("v", 1_000).reset


def test_a_restore_does_not_undo_an_erasure(store, tmp_path):
    fill(store)
    store.record([Event("erased", "after the erasure")])
    snapshot = store.counts()["sequence"]
    store.backup(tmp_path / "backup")
    store.record([Event("not in the backup", "a")])
    store.forget("not in the backup")
    store.forget("u")

    store.restore(tmp_path / "backup")
    assert store.export_events()["user"].to_list() == ["v", "erased"]
    assert (store.get("user", ["u"]), store.counts()["links"]) == ({}, 0)
    assert store.fresh("u", snapshot).reset and store.fresh("not in the backup", snapshot).reset
    assert store.import_events(pl.DataFrame({"user": ["guest"], "item": ["c"]})) == Written(0, 0, 1)


def test_erasures_apply_to_the_backup_of_another_store(store, tmp_path):
    with open_store(tmp_path / "other") as other:
        fill(other)
        other.backup(tmp_path / "backup")
    store.forget("u")
    store.forget("elsewhere")
    store.restore(tmp_path / "backup")
    assert store.export_events()["user"].to_list() == ["v"]
    assert store.forgotten(["u", "v", "elsewhere", "erased"]) == {"u", "elsewhere", "erased"}


def test_a_file_that_is_no_backup_changes_nothing(store, refused, tmp_path):
    fill(store)
    store.backup(tmp_path / "good")
    good = (tmp_path / "good").read_bytes()
    for bad in (b"", b"user,item\n" * 100, good[: len(good) // 2]):
        (tmp_path / "bad").write_bytes(bad)
        with refused(InvalidInput, "not a usable backup"):
            store.restore(tmp_path / "bad")
    with refused(NotFound, "no backup"):
        store.restore(tmp_path / "absent")


def test_a_backup_never_replaces_a_store_in_use(tmp_path):
    with open_store(tmp_path) as store, pytest.raises(InvalidInput, match="in use"):
        store.backup(tmp_path / "store.db")


def test_a_copy_keeps_everything_that_snapshots_rely_on(store, refused, tmp_path):
    with open_store(tmp_path / "source") as source:
        fill(source)
        source.copy_to(store)
        assert (content(store), store.counts()) == (content(source), source.counts())
        for user in ("u", "v", "guest", "erased"):
            assert store.fresh(user, 2) == source.fresh(user, 2)
        with refused(InvalidInput, "already holds data"):
            source.copy_to(store)


def test_a_store_from_a_later_version_is_refused(store, place):
    with store._database.writing() as session:
        session.run("UPDATE state SET version = version + 1")
    with pytest.raises(InvalidInput, match="upgrade Shortlist"):
        open_store(*place)


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "store.db").write_text("not a database, but long enough to have a header" * 10)
    with pytest.raises(Unavailable, match=r"store\.db cannot be used"):
        open_store(tmp_path)


def test_serving_loads_no_heavy_library(tmp_path):
    program = """
import sys
from shortlist_engine.store import Event, open_store
store = open_store(sys.argv[1])
store.record([Event("u", "a")]), store.fresh("u", 0), store.catalogue_changes(0, 0), store.forget("u")
assert not {"polars", "numpy", "psycopg"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
