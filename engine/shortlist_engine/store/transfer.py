"""Copying a store whole: to another database, to a backup file, and back from one."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from shortlist_engine.errors import InvalidInput, NotFound
from shortlist_engine.store import schema, slates, tombstones, users
from shortlist_engine.store.database import Database, Session
from shortlist_engine.store.sqlite import SqliteDatabase, disk_failures


def copy(source: Database, target: Database) -> None:
    with source.reading() as reader, target.writing() as writer:
        if writer.value("SELECT sequence FROM state"):
            raise InvalidInput("the store to copy into already holds data; give an empty one")
        _replace(reader, writer)


def backup(source: Database, path: Path) -> None:
    """Write a SQLite store at `path`, whichever database the source is. It appears whole or not at all."""
    if path.is_dir() or Path(f"{path}-wal").exists():
        raise InvalidInput(f"{path} is a folder or a store in use; give the name of a file for the backup")
    with disk_failures(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
            partial = Path(folder, path.name)
            with closing(SqliteDatabase(partial)) as target:
                schema.prepare(target)
                copy(source, target)
                target.seal()
            partial.replace(path)
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def restore(path: Path, target: Database, after: int) -> None:
    with _opened(path) as source, source.reading() as reader, target.writing() as writer:
        [(present, erasure, salts)] = writer.run("SELECT sequence, erasure, salts FROM state")
        # A tombstone that the backup holds too has done its work there, and the events beside it are new.
        names = (
            [*users.ids(reader), *users.ids_in_merges(reader), *slates.user_ids(reader)] if erasure else []
        )
        done = tombstones.find(reader, names)
        due = {
            name: tombstone.erased
            for name, tombstone in tombstones.find(writer, names).items()
            if name not in done or done[name].erased < tombstone.erased
        }
        kept = writer.run("SELECT * FROM tombstones")
        _replace(reader, writer)
        writer.insert("tombstones", kept, tombstones.KEEP_LATEST)

        [(restored, its_erasure, its_salts)] = writer.run("SELECT sequence, erasure, salts FROM state")
        sequence = max(present, restored, after) + 1
        all_salts = " ".join(sorted({*its_salts.split(), *(salts.split() if erasure else [])}))
        writer.run(
            "UPDATE state SET sequence = ?1, erasure = ?2, salts = ?3",
            sequence,
            max(erasure, its_erasure),
            all_salts,
        )
        writer.insert("restores", [(restored, sequence)])
        if max(present, after) > restored:  # servers may hold later versions of these rows
            writer.run("UPDATE items SET sequence = ?1", sequence)
            writer.run("UPDATE users SET sequence = ?1", sequence)
        for name, erased in due.items():
            users.forget(writer, name, erased)
    target.scrub()


def _replace(reader: Session, writer: Session) -> None:
    own_copy = writer.value("SELECT copy FROM state")
    for table in schema.TABLES:
        writer.run(f"DELETE FROM {table}")
        for rows in reader.stream(f"SELECT * FROM {table}"):
            writer.insert(table, rows)
    writer.run("UPDATE state SET copy = ?1", own_copy)


@contextmanager
def _opened(path: Path) -> Iterator[Database]:
    """A checked copy of a backup, migrated to today's schema. The file itself is only read."""
    if not path.is_file():
        raise NotFound(f"there is no backup file at {path}")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, "backup.db")
        try:
            with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as original:
                original.execute("SELECT version, identity FROM state")
                if original.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
                    raise sqlite3.DatabaseError("it is damaged")
                with disk_failures(scratch), closing(sqlite3.connect(scratch)) as duplicate:
                    original.backup(duplicate)
        except sqlite3.DatabaseError as error:
            raise InvalidInput(
                f"{path} is not a usable backup of a store ({error}); nothing was changed"
            ) from None
        with closing(SqliteDatabase(scratch)) as database:
            schema.prepare(database)
            yield database
