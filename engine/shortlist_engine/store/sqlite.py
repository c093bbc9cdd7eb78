"""The store's database as one SQLite file."""

import errno
import fcntl
import re
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from shortlist_engine.errors import OutOfSpace, ShortlistError, Unavailable
from shortlist_engine.store import slack
from shortlist_engine.store.database import Database, Row, Session, bound

_ROWS_A_STATEMENT = 50
_ROWS_A_FETCH = 10_000
_BUSY_SECONDS = 60
_WRITER_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # on macOS a plain fsync stops at the drive's cache
    "secure_delete = ON",
    "cache_size = -32768",
    "wal_autocheckpoint = 4096",
    "journal_size_limit = 33554432",
)
_DIALECT = {
    "integer": "INTEGER NOT NULL",
    "real": "REAL NOT NULL",
    "text": "TEXT NOT NULL",
    "appended": "STRICT",
    "keyed": "STRICT, WITHOUT ROWID",
    "blocks_by_owner": "era, owner",
    "blocks_by_era": "eras CROSS JOIN blocks USING (era)",  # which probes that index once for each era
}


@lru_cache
def _translate(sql: str) -> str:
    return re.sub(r"IN (\?\d+)", r"IN (SELECT value FROM json_each(\1))", sql.format_map(_DIALECT))


class SqliteSession(Session):
    def __init__(self, path: Path) -> None:
        self.connection = sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        self.connection.execute("PRAGMA temp_store = MEMORY")  # users' data stays out of temporary files

    def _execute(self, sql: str, parameters: Row) -> sqlite3.Cursor:
        return self.connection.execute(_translate(sql), bound(parameters))

    def run(self, sql: str, *parameters: Any) -> list[Any]:
        return self._execute(sql, parameters).fetchall()

    def stream(self, sql: str, *parameters: Any) -> Iterator[list[Any]]:
        cursor = self._execute(sql, parameters)
        while rows := cursor.fetchmany(_ROWS_A_FETCH):
            yield rows

    def insert(self, table: str, rows: Iterable[Row], on_conflict: str = "") -> None:
        remaining = iter(rows)
        while chunk := list(islice(remaining, _ROWS_A_STATEMENT)):
            row = f"({','.join('?' * len(chunk[0]))})"
            # Two statements serve for every length, which keeps the statement cache small.
            if len(chunk) == _ROWS_A_STATEMENT:
                # OR FAIL spares a statement journal: the whole transaction is rolled back anyway.
                sql = f"INSERT OR FAIL INTO {table} VALUES {','.join([row] * len(chunk))} {on_conflict}"
                self.connection.execute(sql, list(chain.from_iterable(chunk)))
            else:
                self.connection.executemany(f"INSERT INTO {table} VALUES {row} {on_conflict}", chunk)

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = ?1", name))

    @contextmanager
    def transaction(self, begin: str) -> Iterator[Session]:
        self.connection.execute(begin)
        with self.connection:
            yield self


class SqliteDatabase(Database):
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._idle: list[SqliteSession] = []
        self._writer: SqliteSession | None = None
        self._turn = threading.Lock()
        with disk_failures(self._path):
            path.parent.mkdir(parents=True, exist_ok=True)

    def query(self, sql: str, *parameters: str | int) -> list[Any]:
        # On the path of every request, so spelt out without the context managers.
        try:
            session = self._reader()
            rows = session.run(sql, *parameters)
        except sqlite3.DatabaseError as error:
            raise _explain(self._path, error) from error
        self._idle.append(session)
        return rows

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with disk_failures(self._path):
            session = self._reader()
            with session.transaction("BEGIN"):
                yield session
            self._idle.append(session)

    @contextmanager
    def writing(self) -> Iterator[Session]:
        with self._sole_writer() as session, session.transaction("BEGIN IMMEDIATE"):
            yield session

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        with disk_failures(self._path):
            file = open(f"{self._path}-{quote(name, safe='')}.lock", "ab")  # noqa: SIM115
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = True
            except BlockingIOError:
                held = False
            yield held

    def scrub(self) -> None:
        try:
            self._scrub()
        except OutOfSpace as error:
            raise OutOfSpace(
                f"the rows are deleted, but clearing them from {self._path} needs room on its disk; "
                "free some space and try again"
            ) from error

    def _scrub(self) -> None:
        with self._sole_writer() as session:
            self._empty_log(session)
            command = [sys.executable, "-I", "-S", slack.__file__, str(self._path)]
            with session.transaction("BEGIN IMMEDIATE"):
                # Only a program that ignores our lock file can have written since the checkpoint.
                settled = Path(f"{self._path.resolve()}-wal").stat().st_size == 0
                zeroed = settled and subprocess.run(command, capture_output=True).returncode == 0
            session.run("PRAGMA shrink_memory")  # or cached pages would bring their slack back
            if not zeroed:
                session.run("VACUUM")  # as thorough, and far slower
                self._empty_log(session)

    def seal(self) -> None:
        """Fold the log into the file for good, so that the file alone is the store and opens read-only."""
        self.close()
        with self._sole_writer() as session:
            session.run("PRAGMA journal_mode = DELETE")

    def close(self) -> None:
        with self._turn:
            while self._idle:
                self._idle.pop().connection.close()
            if self._writer:
                self._writer.connection.close()
                self._writer = None

    def _empty_log(self, session: Session) -> None:
        if session.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise Unavailable(
                "the rows are deleted, but a long read keeps them in the store's log; try again"
            )

    def _reader(self) -> SqliteSession:
        try:
            return self._idle.pop()
        except IndexError:
            return SqliteSession(self._path)

    @contextmanager
    def _sole_writer(self) -> Iterator[SqliteSession]:
        # SQLite's own lock is polled with sleeps, and does not keep a checkpoint apart from a write.
        with disk_failures(self._path), self._turn, open(f"{self._path}.lock", "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if self._writer is None:
                session = SqliteSession(self._path)
                for setting in _WRITER_SETTINGS:
                    session.run(f"PRAGMA {setting}")
                self._writer = session
            yield self._writer


@contextmanager
def disk_failures(path: Path) -> Iterator[None]:
    """Raise the failures of work on a store's file as errors for users."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # a bug, not a fault of the disk
    except (sqlite3.DatabaseError, OSError) as error:
        raise _explain(path, error) from error


def _explain(path: Path, error: sqlite3.DatabaseError | OSError) -> ShortlistError:
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    else:
        full = getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
    if full:
        return OutOfSpace(f"the disk that holds {path} is full, so nothing was stored; free some space")
    return Unavailable(
        f"{path} cannot be used ({error}); check its disk and permissions, "
        "or if it is damaged, move it away and restore a backup"
    )
