"""A store as 0.1.0 left it, at schema version 2, is migrated on both databases."""

import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from shortlist_engine.store import FILE, Event, Written, lines, open_store, schema
from shortlist_engine.store.sqlite import SqliteDatabase

FIXTURE = Path(__file__).parents[1] / "fixtures" / "0.1.0" / FILE


@pytest.fixture
def old():
    with closing(sqlite3.connect(f"{FIXTURE.as_uri()}?immutable=1", uri=True)) as connection:
        yield lambda sql: connection.execute(sql).fetchall()


@pytest.fixture
def migrated(place, old):
    directory, url = place
    if url:
        from shortlist_engine.store.postgres import PostgresDatabase
    with closing(PostgresDatabase(url) if url else SqliteDatabase(directory / FILE)) as database:  # noqa: SIM117
        with database.writing() as session:
            for statement in ";".join(schema.MIGRATIONS[:2]).split(";"):
                session.run(statement)
            for (table,) in old("SELECT name FROM sqlite_master WHERE type = 'table'"):
                session.insert(table, old(f"SELECT * FROM {table}"))
    with open_store(*place) as store:
        yield store


def test_everything_is_there_after_the_migration(migrated, old):
    stored = lines.in_order(text for (text,) in old("SELECT lines FROM blocks"))
    events = migrated.export_events()
    assert events.rows() == [lines.event([*line[:-1], "", ""]) for line in stored]
    assert migrated.counts() == {
        "events": len(stored),
        "users": len(old("SELECT owner FROM blocks UNION SELECT id FROM users")),
        "items": len(old("SELECT id FROM items WHERE deleted = 0")),
        "links": len(old("SELECT * FROM links")),
        "sequence": old("SELECT sequence FROM state")[0][0],
    }
    assert migrated.kinds("item") == dict(old("SELECT name, kind FROM kinds WHERE side = 'item'"))
    assert migrated.forgotten(["user-000", "user-001"]) == {"user-000"}
    assert migrated.undescribed(["item-000", "item-new"]) == {"item-new"}
    assert sorted(migrated.latest_events(0, 5).times) == events["time"].top_k(5).sort().to_list()


def test_what_was_imported_before_does_not_double_now_that_it_has_prices(migrated):
    again = migrated.export_events().with_columns(price=pl.lit(4.5))
    assert migrated.import_events(again, "orders.csv", "ask") == Written(0, again.height)
    migrated.record([Event("u", "a", price=4.5)])
    assert migrated.export_events()["price"].drop_nulls().to_list() == [4.5]
