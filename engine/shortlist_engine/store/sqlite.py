"""The store's database as one SQLite file."""

import errno
import fcntl
import os
import re
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from shortlist_engine.errors import NotReady, OutOfSpace, ShortlistError, Unavailable
from shortlist_engine.store import unused_space
from shortlist_engine.store.database import Cell, Database, Parameter, Row, Session, batches, bound, fetched

_ROWS_A_STATEMENT = 50
_OLDEST = (3, 37)  # for STRICT tables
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
    "blocks_by_owner": "segment, owner",
    "slates_by_owner": "period, owner",
    "blocks_by_time": "latest",  # the row's number is part of every index
    "blocks_by_segment": "segments CROSS JOIN blocks USING (segment)",  # one probe for each segment
}


@lru_cache
def _translate(sql: str) -> str:
    return re.sub(r"IN (\?\d+)", r"IN (SELECT value FROM json_each(\1))", sql.format_map(_DIALECT))


class SqliteSession(Session):
    def __init__(self, path: Path, inode: int) -> None:
        self.inode = inode
        self.connection = sqlite3.connect(
            f"{path.as_uri()}?mode=rw", _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        self.connection.execute("PRAGMA temp_store = MEMORY")  # users' data stays out of temporary files

    def _execute(self, sql: str, parameters: Row) -> sqlite3.Cursor:
        return self.connection.execute(_translate(sql), bound(parameters))

    def run(self, sql: str, *parameters: Parameter) -> list[Cell]:
        return self._execute(sql, parameters).fetchall()

    def stream(self, sql: str, *parameters: Parameter) -> Iterator[list[Cell]]:
        return fetched(self._execute(sql, parameters).fetchmany)

    def insert(self, table: str, rows: Iterable[Row], on_conflict: str = "") -> None:
        for chunk in batches(rows, _ROWS_A_STATEMENT):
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

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def transaction(self, begin: str) -> Iterator[Session]:
        self.connection.execute(begin)
        with self.connection:
            yield self


class SqliteDatabase(Database):
    """It follows the path and not the open file, which would go on taking writes after it was moved away."""

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise NotReady(
                f"this Python has SQLite {sqlite3.sqlite_version}, and the store needs 3.37 or later; "
                "use a Python that comes with its own, such as uv's or conda's, or a store on PostgreSQL"
            )
        self._path = path.absolute()
        self._idle: list[SqliteSession] = []
        self._writer: SqliteSession | None = None
        self._turn = threading.Lock()
        with disk_failures(self._path):
            self._log, self._log_index = (Path(f"{path.resolve()}-{end}") for end in ("wal", "shm"))
            self._create()
            self._inode = self._path.stat().st_ino
        self._log_inode: int | None = None

    def query(self, sql: str, *parameters: str | int) -> list[Cell]:
        # On the path of every request, so spelt out without the context managers.
        try:
            session = self._reader()
            rows = session.connection.execute(_translate(sql), parameters).fetchall()
        except (sqlite3.DatabaseError, OSError) as error:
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
        with self._sole_writer() as session:
            with session.transaction("BEGIN IMMEDIATE"):
                yield session
            if self._inode_now() != session.inode:
                raise Unavailable(f"{self._path} was replaced during the write; try again")

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        with disk_failures(self._path):
            file = _lock_file(f"{self._path}-{quote(name, safe='')}.lock")
        with file:
            yield _try_lock(file)

    def scrub(self) -> None:
        """It waits for older reads to end, and lets writers in while it waits and between its steps."""
        try:
            offset = 0
            while offset < self._path.stat().st_size:
                if not self._zero_unused_space(offset):
                    with self._sole_writer() as session:
                        session.run("VACUUM")  # as thorough, and far slower
                    with self._emptied_log():
                        return
                offset += unused_space.STEP
        except OutOfSpace as error:
            raise OutOfSpace(
                f"the rows are deleted, but clearing them from {self._path} needs room on its disk; "
                "free some space and try again"
            ) from error

    def seal(self) -> None:
        """Fold the log into the file for good, so that the file alone is the store and opens read-only."""
        self.close()
        with self._sole_writer() as session:
            session.run("PRAGMA journal_mode = DELETE")

    def close(self) -> None:
        with self._turn:
            self._close_sessions()

    def _create(self) -> None:
        """Only the owner may read the store. SQLite gives its other files the mode of this one."""
        if not self._path.exists():
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with _lock_file(f"{self._path}.lock") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                if not self._path.exists():
                    self._remove_log()  # of a store that was moved away without it
                    self._path.resolve().touch(0o600)
        elif self._path.stat().st_mode & 0o004:
            for path in (self._path, self._log, self._log_index):
                with suppress(OSError):  # absent, or another account's
                    path.chmod(0o600)

    def _zero_unused_space(self, offset: int) -> bool:
        command = [sys.executable, "-I", "-S", unused_space.__file__, str(self._path), str(offset)]
        with self._emptied_log() as session:
            with session.transaction("BEGIN IMMEDIATE"):
                # Only a program that ignores our lock file can have written since the checkpoint.
                settled = self._log.stat().st_size == 0
                zeroed = settled and subprocess.run(command, capture_output=True).returncode == 0
            session.run("PRAGMA shrink_memory")  # or cached pages would bring the old bytes back
        return zeroed

    @contextmanager
    def _emptied_log(self) -> Iterator[SqliteSession]:
        """The writer, at a moment when all of the log has gone into the file."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while time.monotonic() < deadline:
            with self._sole_writer() as session:
                session.run("PRAGMA busy_timeout = 20")  # enough for a request's read to end
                try:
                    busy = session.value("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    session.run(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
                if not busy:
                    yield session
                    return
            time.sleep(0.1)
        raise Unavailable("the rows are deleted, but a long read keeps them in the store's log; try again")

    def _reader(self) -> SqliteSession:
        self._follow_path()
        while True:
            try:
                session = self._idle.pop()
            except IndexError:
                return self._connect()
            if session.inode == self._inode:
                return session
            session.close()

    @contextmanager
    def _sole_writer(self) -> Iterator[SqliteSession]:
        # SQLite's own lock is polled with sleeps, and does not keep a checkpoint apart from a write.
        with disk_failures(self._path):
            self._follow_path()
            with self._turn, _lock_file(f"{self._path}.lock") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                self._writer = self._writer or self._connect(_WRITER_SETTINGS)
                yield self._writer

    def _connect(self, settings: Iterable[str] = ()) -> SqliteSession:
        session = SqliteSession(self._path, self._inode)
        for setting in (*settings, "schema_version"):  # that read opens the log
            session.run(f"PRAGMA {setting}")
        self._log_inode = _inode(self._log)
        return session

    def _inode_now(self) -> int:
        if (inode := _inode(self._path)) is None:
            raise Unavailable(f"{self._path} has been moved away; put it back, or restore a backup")
        return inode

    def _follow_path(self) -> None:
        if self._inode_now() == self._inode:
            return
        with self._turn, _lock_file(f"{self._path}.lock") as file:
            if (inode := self._inode_now()) == self._inode:
                return
            if not _try_lock(file):
                raise Unavailable(f"{self._path} is being replaced; try again")
            for old in [self._writer] if self._writer else self._idle[:1]:
                with suppress(sqlite3.Error):
                    old.run("PRAGMA wal_checkpoint(PASSIVE)")  # so that the old file keeps what it was given
            if self._log_inode and _inode(self._log) == self._log_inode:
                self._remove_log()  # or SQLite would apply it to the new file
            self._log_inode = None
            with closing(SqliteSession(self._path, inode)) as new, new.transaction("BEGIN IMMEDIATE"):
                if self.check_copy:
                    self.check_copy(new, f"inode {inode}", True)
            self._inode = inode
            self._close_sessions()

    def _remove_log(self) -> None:
        self._log.unlink(missing_ok=True)
        self._log_index.unlink(missing_ok=True)

    def _close_sessions(self) -> None:
        while self._idle:
            self._idle.pop().close()
        if self._writer:
            self._writer.close()
            self._writer = None


def _inode(path: Path) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None


def _lock_file(path: str) -> BinaryIO:
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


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
