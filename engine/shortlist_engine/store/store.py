"""The store's methods. Each checks its input, opens a transaction, and calls the module that does the job."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from shortlist_engine.data import validation
from shortlist_engine.data.records import (
    CatalogueChanges,
    Event,
    Kind,
    Link,
    Side,
    Tables,
    UserChanges,
    Written,
)
from shortlist_engine.errors import InvalidInput, NotReady
from shortlist_engine.store import (
    attributes,
    entities,
    fresh,
    schema,
    tombstones,
    transfer,
    users,
)
from shortlist_engine.store.attributes import Attributes
from shortlist_engine.store.changes import ItemChanges
from shortlist_engine.store.database import Database
from shortlist_engine.store.recording import Recorder
from shortlist_engine.store.sqlite import SqliteDatabase

if TYPE_CHECKING:
    import polars as pl

FILE = "store.db"  # in the data directory

Rows = Iterable[tuple[str, Attributes]]

_COUNTS = """
    SELECT
        (SELECT coalesce(sum(size), 0) FROM blocks),
        (SELECT count(*) FROM (SELECT owner FROM blocks UNION SELECT id FROM users) AS known),
        (SELECT count(*) FROM items WHERE deleted = 0),
        (SELECT count(*) FROM links),
        sequence
    FROM state
"""


def open_store(directory: Path, url: str | None = None) -> Store:
    """The store in `directory`, or in the PostgreSQL database at `url`. It is created if absent."""
    if not url:
        return Store(SqliteDatabase(Path(directory, FILE)))
    try:
        from shortlist_engine.store.postgres import PostgresDatabase
    except ImportError as error:
        raise NotReady(
            "a store on PostgreSQL needs psycopg; install Shortlist with the extra `postgres`"
        ) from error
    return Store(PostgresDatabase(url))


class Store:
    """Safe to share between threads, and to open from many processes at once.

    Every write is all or nothing, is on disk when it returns, and raises the sequence number.
    """

    def __init__(self, database: Database) -> None:
        schema.prepare(database)
        self._database = database
        self._recorder = Recorder(database)
        self._fresh = fresh.Reader(database)
        self._item_changes = ItemChanges(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    # Events

    def record(self, events: Sequence[Event]) -> Written:
        """Store live events. One whose id is known is a duplicate, and one with no time happens now."""
        return self._recorder.record(events)

    def import_events(self, frame: pl.DataFrame) -> Written:
        """Store a file's events. A row with no id is identified by its content and its occurrence number."""
        from shortlist_engine.store import frames

        frame = frames.checked(frame)
        with self._database.writing() as session:
            return frames.import_events(session, frame)

    def export_events(self) -> pl.DataFrame:
        """Every field of every event, in the order they arrived."""
        from shortlist_engine.store import frames

        with self._database.reading() as session:
            return frames.events(session)

    # Items, users and links

    def upsert(self, side: Side, rows: Rows, kinds: dict[str, Kind] | None = None) -> int:
        """Replace items or users, and return how many. `kinds` is for attributes not seen before."""
        return self._write_rows(entities.upsert, side, rows, kinds)

    def patch(self, side: Side, rows: Rows, kinds: dict[str, Kind] | None = None) -> int:
        """Like `upsert`, but keep the attributes not named, and remove those set to None.

        A deleted item stays deleted, and is not counted.
        """
        return self._write_rows(entities.patch, side, rows, kinds)

    def delete(self, side: Side, ids: Iterable[str]) -> int:
        """Delete items until their next upsert, or users with their events and links. Returns how many."""
        ids = _checked_ids(side, ids)
        with self._database.writing() as session:
            if side == "item":
                return entities.delete_items(session, ids)
            return sum(users.delete(session, user) for user in ids)

    def get(self, side: Side, ids: Iterable[str]) -> dict[str, Attributes]:
        """The attributes of those of `ids` that exist."""
        ids = _checked_ids(side, ids)
        with self._database.reading() as session:
            return entities.get(session, side, ids)

    def user_ids(self) -> list[str]:
        """Every user who has events, attributes or links, sorted."""
        with self._database.reading() as session:
            return users.ids(session)

    def kinds(self, side: Side) -> dict[str, Kind]:
        with self._database.reading() as session:
            return attributes.kinds(session, side)

    def add_links(self, side: Side, links: Iterable[Link]) -> int:
        """Add links or change their weights, and return how many."""
        links = _checked_links(links)
        with self._database.writing() as session:
            return entities.add_links(session, side, links)

    def remove_links(self, side: Side, links: Iterable[Link]) -> int:
        """Remove links, whatever their weights, and return how many existed."""
        links = _checked_links(links)
        with self._database.writing() as session:
            return entities.remove_links(session, side, links)

    # Merging and erasure

    def merge(self, guest: str, user: str) -> int:
        """Give all that is known of a guest to a user, and return how many events moved."""
        validation.check_id("guest", guest)
        validation.check_id("user", user)
        if guest == user:
            raise InvalidInput("a user cannot be merged into themselves; give the guest's id and the user's")
        with self._database.writing() as session:
            return users.merge(session, guest, user)

    def forget(self, user: str) -> int:
        """Erase a user and their merged guests for good, and return how many events went."""
        validation.check_id("user", user)
        with self._database.writing() as session:
            erased = users.forget(session, user, time.time())
        self._database.scrub()
        return erased

    def forgotten(self, user_ids: Iterable[str]) -> set[str]:
        """Those of these users who have a tombstone."""
        with self._database.reading() as session:
            return set(tombstones.find(session, user_ids))

    def last_erasure(self) -> int:
        """The sequence number of the newest erasure, or 0. An older snapshot may hold an erased user."""
        return self._database.query("SELECT erasure FROM state")[0][0]

    # Training and serving

    def read(self) -> Tables:
        """All that training needs, at one sequence number. `items` includes those only named by events."""
        from shortlist_engine.store import frames

        with self._database.reading() as session:
            return frames.tables(session)

    def sequence(self) -> int:
        """The number of the newest write, or 0."""
        return self._database.query("SELECT sequence FROM state")[0][0]

    def fresh(self, user_id: str | None, since: int, checked: int | None = None) -> UserChanges:
        """What was written about a user after `since`, and a glimpse of the catalogue after `checked`."""
        return self._fresh.read(user_id, since, checked)

    def changed_users(self, user_ids: list[str], since: int) -> set[str]:
        """Those of many users for whom `fresh` has anything to tell."""
        with self._database.reading() as session:
            return fresh.changed(session, user_ids, since)

    def catalogue_changes(self, snapshot: int, since: int) -> CatalogueChanges:
        """What became of items after `since`, for a server whose snapshot ends at `snapshot`."""
        changes = self._item_changes
        # A server that starts over may do so because of a restore.
        if changes.snapshot != snapshot or since == snapshot:
            changes = self._item_changes = ItemChanges(snapshot)
        return changes.after(self._database, since)

    # Operations

    @property
    def identity(self) -> str:
        """A random id that is fixed at creation and travels with backups and copies."""
        return self._database.query("SELECT identity FROM state")[0][0]

    def counts(self) -> dict[str, int]:
        """The sizes of the tables, which takes a pass over them."""
        names = ("events", "users", "items", "links", "sequence")
        with self._database.reading() as session:
            return dict(zip(names, map(int, session.run(_COUNTS)[0]), strict=True))

    def backup(self, path: Path) -> None:
        """Write the store as of one moment to one file, while reads and writes go on."""
        transfer.backup(self._database, Path(path))

    def restore(self, path: Path, after: int = 0) -> None:
        """Replace the content with a backup's. Erasures stay in force.

        The sequence number goes on from the highest of the store's, the backup's and `after`, which is for
        that of the newest snapshot, in case snapshots have outlived their store.
        """
        transfer.restore(Path(path), self._database, after)

    def restores(self) -> list[tuple[int, int]]:
        """For each restore, the last sequence number that it kept and the one that it went on from."""
        return self._database.query("SELECT kept, resumed FROM restores ORDER BY resumed")

    def copy_to(self, other: Store) -> None:
        """Copy everything into an empty store, with the identity and sequence numbers that snapshots need."""
        transfer.copy(self._database, other._database)

    def exclusive(self, name: str) -> AbstractContextManager[bool]:
        """Try, without waiting, for a lock shared by all who use this store. Yields whether it is held."""
        return self._database.exclusive(name)

    def _write_rows(
        self, write: Callable[..., int], side: Side, rows: Rows, kinds: dict[str, Kind] | None
    ) -> int:
        rows = list(rows)
        ids = _checked_ids(side, (id_ for id_, _ in rows))
        with self._database.writing() as session:
            return write(session, side, ids, [values for _, values in rows], kinds or {})


def _checked_ids(side: Side, ids: Iterable[str]) -> list[str]:
    ids = list(ids)
    validation.check_ids(side, ids)
    return ids


def _checked_links(links: Iterable[Link]) -> list[Link]:
    links = list(links)
    validation.check_ids("source", [link.source for link in links])
    validation.check_ids("target", [link.target for link in links])
    validation.numbers("weight", [link.weight for link in links])
    return links
