"""The store's file or server is swapped while the store is open."""

import shutil
import sqlite3
import subprocess
import sys

import pytest

from shortlist_engine.errors import NotReady, Unavailable
from shortlist_engine.store import Event, open_store


def items(store):
    return store.export_events()["item"].to_list()


def in_another_process(directory, statement):
    program = f"import sys, shortlist_engine.store as s; store = s.open_store(sys.argv[1]); {statement}"
    subprocess.run([sys.executable, "-c", program, directory], check=True)


def undone(store, sequence):
    return any(kept < sequence < resumed for kept, resumed in store.restores())


@pytest.mark.parametrize("endings", [["", "-wal", "-shm"], [""]], ids=["with its log", "alone"])
def test_a_store_that_is_moved_away_refuses_calls_until_a_backup_is_restored(tmp_path, endings):
    home = tmp_path / "data"
    with open_store(home) as served:
        served.record([Event("u", "saved")])
        served.backup(tmp_path / "backup")
        served.record([Event("u", "later")])
        (tmp_path / "away").mkdir()
        for ending in endings:
            shutil.move(home / f"store.db{ending}", tmp_path / "away")
        for call in (served.sequence, lambda: served.record([Event("u", "refused")])):
            with pytest.raises(Unavailable, match="moved away"):
                call()

        in_another_process(home, "")
        with pytest.raises(Unavailable, match="empty"):
            served.record([Event("u", "refused")])
        in_another_process(home, f"store.restore({str(tmp_path / 'backup')!r})")
        served.record([Event("u", "acknowledged")])
        assert undone(served, 3)
    with open_store(home) as store, open_store(tmp_path / "away") as old:
        assert (items(store), items(old)) == (["saved", "acknowledged"], ["saved", "later"])


def test_a_file_put_in_the_stores_place_is_taken_up_without_the_old_log(tmp_path):
    with open_store(tmp_path) as served:
        served.record([Event("u", "saved")])
        served.backup(tmp_path / "copy")
        served.record([Event("u", "later")] * 5)
        seen = served.sequence()
        (tmp_path / "copy").replace(tmp_path / "store.db")
        served.record([Event("u", "acknowledged")])
        assert undone(served, seen)
        assert [event.item for event in served.fresh("u", seen).events] == ["acknowledged"]
    with open_store(tmp_path) as store:
        assert items(store) == ["saved", "acknowledged"]


def test_a_store_that_is_behind_a_snapshot_goes_on_from_beyond_it(store):
    store.record([Event("u", "a")])
    store.resume_after(1)
    assert store.restores() == []
    store.resume_after(50)
    store.forget("u")
    assert undone(store, 50) and not undone(store, 1) and store.fresh("u", 50).reset


def test_a_fail_over_to_a_copy_that_is_behind_is_handled_like_a_restore(postgres_url, tmp_path):
    import psycopg

    settings = psycopg.conninfo.conninfo_to_dict(postgres_url)
    name = f"{settings['dbname']}_primary"
    url = psycopg.conninfo.make_conninfo(postgres_url, dbname=name)
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        with open_store(tmp_path, url) as store:
            store.record([Event("u", "a"), Event("v", "a")])
        admin.execute(f"CREATE DATABASE {name}_standby TEMPLATE {name}")
        with open_store(tmp_path, url) as served:
            served.record([Event("u", "lost")] * 10)
            snapshot = served.sequence()
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
        admin.execute(f"ALTER DATABASE {name}_standby RENAME TO {name}")
        with open_store(tmp_path, url) as newcomer:  # which has never heard of the snapshot
            newcomer.forget("v")
            newcomer.record([Event("w", "a")] * 20)
            assert undone(newcomer, snapshot) and not undone(newcomer, 2)
            assert newcomer.fresh("v", snapshot).reset
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_an_old_sqlite_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(NotReady, match=r"needs 3\.37 or later"):
        open_store(tmp_path)
