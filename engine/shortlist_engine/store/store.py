"""The store's methods. Each checks its input, opens a transaction, and calls the module that does the job."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Self

from shortlist_engine.data import validation
from shortlist_engine.data.durations import DAY
from shortlist_engine.data.event_types import Action, event_type
from shortlist_engine.data.records import (
    Attributes,
    CatalogueChanges,
    Event,
    EventBatch,
    EventSelection,
    Import,
    Kind,
    Link,
    Overlap,
    Side,
    Tables,
    UserChanges,
    UserData,
    Written,
)
from shortlist_engine.errors import InvalidInput, NotReady
from shortlist_engine.store import (
    deleting,
    entities,
    feed,
    ledger,
    lineage,
    schema,
    tombstones,
    transfer,
    user_changes,
    users,
)
from shortlist_engine.store.database import Database, batches
from shortlist_engine.store.entities import Rows
from shortlist_engine.store.group_commit import GroupCommit
from shortlist_engine.store.item_changes import ItemChanges
from shortlist_engine.store.kinds import known as known_kinds
from shortlist_engine.store.recording import Recorder
from shortlist_engine.store.slate_store import SlateStore
from shortlist_engine.store.sqlite import SqliteDatabase, disk_failures
from shortlist_engine.store.tombstones import Removals

if TYPE_CHECKING:
    import polars as pl

    from shortlist_engine.config import Config

FILE = "store.db"  # in the data directory
_LINKS_AT_ONCE = 100_000


def open_store(directory: Path, url: str | None = None, config: Config | None = None) -> Store:
    """The store in `directory`, or in the PostgreSQL database at `url`. It is created if absent."""
    if not url:
        return Store(SqliteDatabase(Path(directory, FILE)), Path(directory), config)
    try:
        from shortlist_engine.store.postgres import PostgresDatabase
    except ImportError as error:
        raise NotReady(
            "a store on PostgreSQL needs psycopg; install Shortlist with the extra `postgres`"
        ) from error
    return Store(PostgresDatabase(url), Path(directory), config)


class Store:
    """Safe to share between threads, and to open from many processes at once.

    Every write is all or nothing, is on disk when it returns, and raises the sequence number.
    """

    def __init__(self, database: Database, directory: Path, config: Config | None = None) -> None:
        schema.prepare(database)
        database.check_copy = lineage.check_copy
        self._database, self._directory, self._config = database, directory, config
        self._expired_before: float | None = None
        self.slates = SlateStore(database)
        self._recorder = Recorder(database)
        self._live_writes = GroupCommit(database, entities.write_together)
        self._user_changes = user_changes.UserChangeReader(database)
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

    def import_events(
        self, frames: pl.DataFrame | Iterable[pl.DataFrame], source: str = "", overlap: Overlap = "repeat"
    ) -> Written:
        """Store a file's events, of any number. A row with no id is known by its content and its occurrence.

        All frames are read before anything is written. `source` names the file in the list of imports.
        """
        import polars as pl

        from shortlist_engine.store import importing
        from shortlist_engine.store.spool import Spool

        with closing(Spool(self._directory if self._directory.is_dir() else None)) as spool:
            for frame in [frames] if isinstance(frames, pl.DataFrame) else frames:
                with disk_failures(self._directory):
                    spool.add(frame)
            with self._database.writing() as session:
                return importing.import_events(
                    session, spool, _storable(source), overlap, self._kept_from(), self._action_of
                )

    def standing_purchases(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Those of some order lines, with `Event`'s columns, that are stored and have not been taken back."""
        from shortlist_engine.store.duplicates import DuplicateFinder

        with self._database.reading() as session:
            return DuplicateFinder(session, "", "repeat", self._action_of).standing(lines)

    def imports(self) -> list[Import]:
        """The imports that stored events, oldest first."""
        with self._database.reading() as session:
            return ledger.imports(session)

    def watermark(self, source: str) -> str | None:
        """How far an incremental import has read."""
        with self._database.reading() as session:
            return ledger.watermark(session, _storable(source))

    def set_watermark(self, source: str, value: str) -> None:
        with self._database.writing() as session:
            ledger.set_watermark(session, _storable(source), value)

    def export_events(self) -> pl.DataFrame:
        """Every field of every event, in the order they arrived."""
        from shortlist_engine.store import frames

        with self._database.reading() as session:
            return frames.events(session)

    # Items, users and links

    def upsert(
        self,
        side: Side,
        rows: Rows,
        kinds: dict[str, Kind] | None = None,
        unavailable: Collection[str] | None = None,
    ) -> int:
        """Replace items or users, and return how many. An item stays hidden unless its row has `hidden`.

        `kinds` are used in place of inferred ones. A feed that tells the stock gives `unavailable`: those
        items are hidden, and its others come back if it was a feed that hid them.
        """
        with self._database.writing() as session:
            return len(entities.write(session, side, rows, kinds or {}, False, unavailable))

    def patch(
        self,
        side: Side,
        rows: Rows,
        kinds: dict[str, Kind] | None = None,
        unavailable: Collection[str] | None = None,
    ) -> int:
        """Like `upsert`, but keep the attributes not named, and remove those set to None.

        A deleted item stays deleted, and is not counted.
        """
        with self._database.writing() as session:
            return len(entities.write(session, side, rows, kinds or {}, True, unavailable))

    def write_live(self, side: Side, rows: list[tuple[str, Attributes]], patch: bool) -> None:
        """`patch` or `upsert`, for a server. Writes that wait together share one transaction."""
        self._live_writes.commit(entities.LiveWrite(side, rows, patch))

    def replace_catalogue(
        self,
        rows: Rows,
        kinds: dict[str, Kind] | None = None,
        patch: bool = False,
        force: bool = False,
        unavailable: Collection[str] | None = None,
    ) -> tuple[int, int]:
        """Write items and hide all others until they are listed again. Returns how many of each.

        A feed that looks cut short is refused, unless `force` is set.
        """
        with self._database.writing() as session:
            listed = entities.write(session, "item", rows, kinds or {}, patch, unavailable or ())
            return len(listed), entities.hide_others(session, listed, force)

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

    def undescribed(self, item_ids: Iterable[str]) -> set[str]:
        """Those of these items that only events have named."""
        sql = f"SELECT id FROM items WHERE id IN ?1 AND deleted = 0 AND listing = {entities.NAMED}"
        with self._database.reading() as session:
            return set(session.column(sql, list(item_ids)))

    def user_ids(self) -> list[str]:
        """Every user who has events, attributes or links, sorted."""
        with self._database.reading() as session:
            return users.ids(session)

    def kinds(self, side: Side) -> dict[str, Kind]:
        """The kinds of the attributes that some item, or some user, has."""
        with self._database.reading() as session:
            return known_kinds(session, side, unused=False)

    def add_links(self, side: Side, links: Iterable[Link]) -> int:
        """Add links or change their weights, and return how many."""
        with self._database.writing() as session:
            checked = map(_checked_links, batches(links, _LINKS_AT_ONCE))
            return sum(entities.add_links(session, side, some) for some in checked)

    def remove_links(self, side: Side, links: Iterable[Link]) -> int:
        """Remove links, whatever their weights, and return how many existed."""
        links = _checked_links(links)
        with self._database.writing() as session:
            return entities.remove_links(session, side, links)

    # Care of the data

    def user_data(self, user_id: str) -> UserData:
        validation.check_id("user", user_id)
        with self._database.reading() as session:
            return users.data(session, user_id)

    def delete_events(self, selection: EventSelection, dry_run: bool = False) -> int:
        """Delete chosen events, and return how many. An import can bring them back."""
        validation.check_selection(selection)
        return deleting.delete_events(self._database, selection, dry_run)

    def undo_import(self, import_id: int) -> int:
        """Delete what is left of the events that an import stored, and return how many."""
        return deleting.undo_import(self._database, import_id)

    def expire(self) -> int:
        """Delete the events that are older than the config keeps, and return how many.

        Only the first call of a day does any work.
        """
        before = self._kept_from()
        if before is None or before == self._expired_before:
            return 0
        with self.exclusive("expiry") as alone:
            expired = deleting.expire(self._database, before) if alone else 0
        self._expired_before = before
        if expired:
            self.scrub()
        return expired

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
        self.scrub()
        return erased

    def scrub(self) -> None:
        """Clear deleted events and erased users from the unused parts of the files, if that is due."""
        deleting.scrub(self._database)

    def removed(self, user_ids: Iterable[str], after: int) -> set[str]:
        """Those of these users who were forgotten, deleted or merged away after a sequence number."""
        with self._database.reading() as session:
            return {
                user for user, sequence in tombstones.resets(session, user_ids).items() if sequence > after
            }

    def removals_after(self, known: int | Removals) -> Removals:
        """Everyone who lost data after a sequence number, or an earlier answer brought up to date."""
        with self._database.reading() as session:
            return tombstones.extended(session, Removals(known) if isinstance(known, int) else known)

    def forgotten(self, user_ids: Iterable[str]) -> set[str]:
        """Those of these users who have a tombstone."""
        with self._database.reading() as session:
            return set(tombstones.find(session, user_ids))

    def last_erasure(self) -> int:
        """The sequence number of the newest erasure, or 0. An older snapshot may hold an erased user."""
        return self._database.query("SELECT erasure FROM state")[0][0]

    # Training and serving

    def read(self, until: int | None = None, sink: Callable[[pl.DataFrame], None] | None = None) -> Tables:
        """All that training needs, at one moment. Events written after `until` are left out.

        A `sink` gets the events in place of the result: in batches, in no set order, with their `sequence`.
        """
        from shortlist_engine.store import frames

        with self._database.reading() as session:
            return frames.tables(session, until, sink)

    def sample_events(self, limit: int, after: int = 0) -> pl.DataFrame:
        """The events written after `after`, as `read` gives them, or a sample of about `limit` of them."""
        from shortlist_engine.store import frames

        with self._database.reading() as session:
            return frames.sample(session, limit, after)

    def sequence(self) -> int:
        """The number of the newest write, or 0."""
        return self._database.query("SELECT sequence FROM state")[0][0]

    def fresh(self, user_id: str | None, since: int, checked: int | None = None) -> UserChanges:
        """What was written about a user after `since`, and a glimpse of the catalogue after `checked`."""
        return self._user_changes.read(user_id, since, checked)

    def events_after(self, after: int, limit: int) -> EventBatch:
        """About `limit` of the events written next. Following on from `.sequence` gives each once."""
        with self._database.reading() as session:
            return feed.events_after(session, after, limit)

    def latest_events(self, after: int, limit: int) -> EventBatch:
        """Of the events written after `after`, about the `limit` with the latest times, in bounded time.

        A time in the future counts as the moment that it was written. `.sequence` is the store's.
        """
        with self._database.reading() as session:
            return feed.latest_events(session, after, limit)

    def changed_users(self, user_ids: list[str], since: int) -> set[str]:
        """Those of many users for whom `fresh` has anything to tell."""
        with self._database.reading() as session:
            return user_changes.changed(session, user_ids, since)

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
        names = ("events", "users", "items", "links", "sequence")
        return dict(zip(names, self._database.query(f"SELECT {', '.join(names)} FROM state")[0], strict=True))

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

    def resume_after(self, sequence: int) -> None:
        """If the store is behind a write that a snapshot has seen, treat the loss as a restore."""
        if self.sequence() < sequence:
            with self._database.writing() as session:
                lineage.resume_after(session, sequence)

    def copy_to(self, other: Store) -> None:
        """Copy everything into an empty store, with the identity and sequence numbers that snapshots need."""
        transfer.copy(self._database, other._database)

    def exclusive(self, name: str) -> AbstractContextManager[bool]:
        """Try, without waiting, for a lock shared by all who use this store. Yields whether it is held."""
        return self._database.exclusive(name)

    def _kept_from(self) -> float | None:
        """The start of the oldest day, in UTC, whose events are kept."""
        days = self._config and self._config.storage.keep_days
        return float((time.time() // DAY - days) * DAY) if days else None

    def _action_of(self, type_name: str) -> Action:
        own = (self._config.events.weights, self._config.events.types) if self._config else ({}, {})
        return event_type(type_name, *own).action


def _storable(source: str) -> str:
    """A file's name need not be valid Unicode."""
    return source.encode(errors="backslashreplace").decode()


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
