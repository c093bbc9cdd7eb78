"""The store's database on PostgreSQL, in a schema of its own."""

import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from itertools import count

import psycopg
from psycopg import errors, generators
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from shortlist_engine.errors import InvalidInput, OutOfSpace, Unavailable
from shortlist_engine.store.database import (
    BATCH_CHARACTERS,
    BATCH_ROWS,
    Cell,
    Database,
    Parameter,
    Row,
    Session,
    bound,
    characters,
    fetched,
)

ANSWER_SECONDS = 2  # for a connection, a request's query, or the start of a transaction
RETRY_SECONDS = 0.5  # after a failure to connect, calls fail at once for this long

_DEFAULTS = {  # the URL may override these
    "application_name": "shortlist",
    "connect_timeout": ANSWER_SECONDS,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}
# Plans are made once and must stay good while tables grow from nothing, hence no sequential scans by choice.
# Bitmaps and memos take longer to set up than a request's few rows take to read.
# The keepalives free the write lock when its holder's machine dies. Idle timeouts would end a lock's
# session while its holder works.
_SETTINGS = """
    SET search_path = shortlist; SET client_encoding = 'UTF8'; SET extra_float_digits = 3;
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off;
    SET enable_bitmapscan = off; SET enable_memoize = off; SET cursor_tuple_fraction = 1;
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name LIKE 'idle%session_timeout';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_DIALECT = {
    "integer": "BIGINT NOT NULL",
    "real": "DOUBLE PRECISION NOT NULL",
    "text": 'TEXT COLLATE "C" NOT NULL',
    "appended": "",
    "keyed": "",
    "blocks_by_owner": "owner, segment",
    "slates_by_owner": "owner, period",
    "blocks_by_time": "latest, sequence",
    "blocks_by_segment": "blocks",
}
# Takes the write lock, and names the copy of the data. A fail-over, a recovery or a loaded dump changes it.
_LOCK = """
    SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), oid, to_regclass('state')::oid),
        pg_advisory_xact_lock(hashtextextended('shortlist', 0))
    FROM pg_database WHERE datname = current_database()
"""


@lru_cache
def _translate(sql: str) -> str:
    sql = re.sub(
        r"IN (\?\d+)", r"= ANY(ARRAY(SELECT json_array_elements_text(\1::json)))", sql.format_map(_DIALECT)
    )
    return sql.replace("?", "$")


class PostgresSession(Session):
    def __init__(self, settings: dict[str, Cell]) -> None:
        self.connection = psycopg.connect(autocommit=True, prepare_threshold=1, **settings)
        self._cursor = psycopg.RawCursor(self.connection)
        self._loader = Transformer(self.connection)
        self._prepared: dict[str, bytes] = {}
        self._streams = count()
        try:
            self.connection.pgconn.send_query(_SETTINGS.encode())
            self._prompt_result()
        except BaseException:
            self.connection.close()
            raise

    def run(self, sql: str, *parameters: Parameter) -> list[Cell]:
        cursor = self._cursor.execute(_translate(sql), bound(parameters) or None)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def run_promptly(self, sql: str, *parameters: str | int) -> list[Cell]:
        """Like `run`, but give up on a server that is reachable and does not answer.

        It is on the path of every request, where a cursor would cost as much as the round trip.
        """
        libpq = self.connection.pgconn
        if sql not in self._prepared:
            name = b"prompt_%d" % len(self._prepared)
            libpq.send_prepare(name, _translate(sql).encode())
            self._prompt_result()
            self._prepared[sql] = name
        libpq.send_query_prepared(self._prepared[sql], [str(value).encode() for value in parameters])
        result = self._prompt_result()
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, tuple)

    def stream(self, sql: str, *parameters: Parameter) -> Iterator[list[Cell]]:
        # A cursor that is not read to its end goes with the transaction.
        name = f"stream_{next(self._streams)}"
        declare = f"DECLARE {name} NO SCROLL CURSOR FOR {_translate(sql)}"
        self._cursor.execute(declare, bound(parameters), prepare=False)
        yield from fetched(lambda n: self._cursor.execute(f"FETCH {n} FROM {name}", prepare=False).fetchall())
        self._cursor.execute(f"CLOSE {name}", prepare=False)

    def insert(self, table: str, rows: Iterable[Row], on_conflict: str = "") -> None:
        if on_conflict:
            for chunk in _chunks(rows):
                cells = ", ".join(f"(cells ->> {n})::{_type(value)}" for n, value in enumerate(chunk[0]))
                source = f"SELECT {cells} FROM jsonb_array_elements(?1::jsonb) AS cells"
                self.run(f"INSERT INTO {table} {source} {on_conflict}", chunk)
        elif rows := list(rows):
            with self._cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)

    def has_table(self, name: str) -> bool:
        return bool(
            self.run("SELECT 1 FROM pg_tables WHERE schemaname = 'shortlist' AND tablename = ?1", name)
        )

    def _prompt_result(self) -> PGresult:
        results = self.connection.wait(generators.execute(self.connection.pgconn), timeout=ANSWER_SECONDS)
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise errors.error_from_result(result)
        return results[-1]


class PostgresDatabase(Database):
    """The pool is a stack of idle sessions, as many as there have been threads at once.

    psycopg_pool would make each call wait out its timeout while the server is down, and then back off for
    minutes. Here calls fail at once, and one of them tries to connect every RETRY_SECONDS.
    """

    def __init__(self, url: str) -> None:
        self._settings = _DEFAULTS | _parse(url)
        self._idle: list[PostgresSession] = []
        self._turn = threading.Lock()
        self._retry_at = 0.0
        self._outage = ""
        if not self.query("SELECT 1 FROM pg_namespace WHERE nspname = 'shortlist'"):
            with self.writing() as session:
                session.run("CREATE SCHEMA IF NOT EXISTS shortlist")

    def query(self, sql: str, *parameters: str | int) -> list[Cell]:
        with self._failures():
            session, rows = self._start(sql, *parameters)
        self._idle.append(session)
        return rows

    def reading(self) -> AbstractContextManager[Session]:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    @contextmanager
    def writing(self) -> Iterator[Session]:
        # Threads queue here, so that a process spends one connection on waiting for the lock.
        with self._turn, self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED") as session:
            copy = session.value(_LOCK)
            if self.check_copy:
                self.check_copy(session, copy, False)
            yield session

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        key = "hashtextextended('shortlist ' || ?1, 0)"
        with self._failures():
            session, [(held,)] = self._start(f"SELECT pg_try_advisory_lock({key})", name)
        try:
            yield held
        finally:
            try:
                if held:  # closing would free it too, but only some time after this returns
                    session.run_promptly(f"SELECT pg_advisory_unlock({key})", name)
            except psycopg.Error:
                pass  # the lock went with the connection
            session.connection.close()

    def scrub(self) -> None:
        """The server's files are its own: deleted rows leave them with its vacuuming and log recycling."""

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for session in idle:
            session.connection.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Session]:
        with self._failures():
            session, _ = self._start(begin)
            try:
                yield session
                session.run("COMMIT")
            except BaseException:
                session.connection.close()  # which rolls back
                raise
        self._idle.append(session)

    def _start(self, sql: str, *parameters: str | int) -> tuple[PostgresSession, list[Cell]]:
        """A session that has run its first statement, and that statement's rows."""
        while True:
            try:
                session, pooled = self._idle.pop(), True
            except IndexError:
                session, pooled = self._connect(), False
            try:
                return session, session.run_promptly(sql, *parameters)
            except BaseException as error:
                broken = session.connection.broken
                unanswered = isinstance(error, psycopg.OperationalError) and not (broken or error.sqlstate)
                session.connection.close()
                if unanswered:
                    self.close()
                    raise self._down("it did not answer in time") from None
                # While a session lay idle, the server may have restarted. After a change of the schema,
                # psycopg drops all prepared statements.
                if not (pooled and (broken or isinstance(error, errors.InvalidSqlStatementName))):
                    raise

    def _connect(self) -> PostgresSession:
        if self._outage:
            if time.monotonic() < self._retry_at:
                raise Unavailable(self._outage)
            self._retry_at = time.monotonic() + ANSWER_SECONDS + RETRY_SECONDS  # one caller waits, not all
        try:
            session = PostgresSession(self._settings)
        except psycopg.OperationalError as error:
            raise self._down(str(error).partition("\n")[0] or "it did not answer in time") from None
        self._outage = ""
        return session

    def _down(self, cause: str) -> Unavailable:
        self._retry_at = time.monotonic() + RETRY_SECONDS
        self._outage = f"PostgreSQL cannot be reached ({cause}); check the server and the store's URL"
        return Unavailable(self._outage)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except errors.DiskFull as error:
            raise OutOfSpace("PostgreSQL's disk is full, so nothing was stored; free some space") from error
        except errors.ProgramLimitExceeded as error:
            raise InvalidInput("the ids are too long for PostgreSQL's indexes; nothing was stored") from error
        except (
            psycopg.OperationalError,
            errors.ReadOnlySqlTransaction,
            errors.InsufficientPrivilege,
        ) as error:
            cause = str(error).partition("\n")[0]
            raise Unavailable(f"PostgreSQL failed ({cause}); check the server and try again") from error


def _parse(url: str) -> dict[str, Cell]:
    """The URL's settings. libpq's errors would quote it, or the part that a password has spilt into."""
    with suppress(psycopg.ProgrammingError, UnicodeError):
        settings = conninfo_to_dict(url)
        host, port, name = (str(settings.get(part, "")) for part in ("host", "port", "dbname"))
        if "@" not in host + name and re.fullmatch(r"[\d,]*", port):
            return settings
    raise InvalidInput(
        "the store's URL is not of the form postgresql://user:password@host:port/database; "
        "in a password, write @ as %40, / as %2F and % as %25"
    )


def _chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """The rows in runs that are well within the 256 MB that one jsonb value holds."""
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += characters(row)
        if len(chunk) == BATCH_ROWS or size > BATCH_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _type(value: str | int | float) -> str:
    return "text" if isinstance(value, str) else "bigint" if isinstance(value, int) else "float8"
