"""What the store needs of a database. All logic is written once against these two classes.

Statements number their parameters as `?1`, `?2`, and `IN ?1` takes a list of strings.
Each database fills in blanks such as `{text}` in its own dialect.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, Literal, TypeVar

Cell = Any  # the statement decides its type
Row = Sequence[Cell]
Parameter = str | float | Sequence[object]
Counted = Literal["events", "users", "items", "links"]
_T = TypeVar("_T")

BATCH_ROWS = 10_000
BATCH_CHARACTERS = 16_000_000


def bound(parameters: Sequence[Parameter]) -> list[Parameter]:
    """The parameters with lists as JSON, which both databases unpack far faster than Python binds values."""
    return [json.dumps(p, ensure_ascii=False) if type(p) is list else p for p in parameters]


def batches(values: Iterable[_T], size: int = BATCH_ROWS) -> Iterator[list[_T]]:
    remaining = iter(values)
    while batch := list(islice(remaining, size)):
        yield batch


def characters(row: Row) -> int:
    return sum(len(cell) for cell in row if type(cell) is str)


def fetched(fetch: Callable[[int], list[Cell]]) -> Iterator[list[Cell]]:
    """A cursor's rows in batches that start small, and grow until they are many or large."""
    count = 16
    while rows := fetch(count):
        yield rows
        sample = rows[:: len(rows) // 16 + 1]
        fitting = BATCH_CHARACTERS * len(sample) // (1 + sum(map(characters, sample)))
        count = max(1, min(4 * count, BATCH_ROWS, fitting))


class Session(ABC):
    """One connection, used by one thread at a time."""

    @abstractmethod
    def run(self, sql: str, *parameters: Parameter) -> list[Cell]:
        """Run a statement and return its rows."""

    @abstractmethod
    def stream(self, sql: str, *parameters: Parameter) -> Iterator[list[Cell]]:
        """The rows of a large query, some at a time."""

    @abstractmethod
    def insert(self, table: str, rows: Iterable[Row], on_conflict: str = "") -> None:
        """Insert whole rows in bulk. No two may share a key."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    def column(self, sql: str, *parameters: Parameter) -> list[Cell]:
        return [row[0] for row in self.run(sql, *parameters)]

    def value(self, sql: str, *parameters: Parameter) -> Cell:
        return self.run(sql, *parameters)[0][0]

    def advance(self, count: int = 1, events: int = 0) -> int:
        """Take the next `count` sequence numbers, for so many new events, and return the first."""
        sql = "UPDATE state SET sequence = sequence + ?1, events = events + ?2 RETURNING sequence"
        return self.value(sql, count, events) - count + 1

    def count(self, what: Counted, change: int) -> None:
        """Keep one of the store's totals up to date."""
        if change:
            self.run(f"UPDATE state SET {what} = {what} + ?1", change)


class Database(ABC):
    """A pool of sessions. Its failures are raised as `Unavailable` or `OutOfSpace`."""

    # Called in a write transaction whenever the data may have been swapped for another copy, with a name
    # for the copy that is there now, and whether a swap is certain.
    check_copy: Callable[[Session, str, bool], None] | None = None

    @abstractmethod
    def query(self, sql: str, *parameters: str | int) -> list[Cell]:
        """One read outside a transaction, in one round trip."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[Session]:
        """A transaction that sees one moment and blocks no writer."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Session]:
        """A durable transaction. They run one at a time, so sequence numbers become visible in order."""

    @abstractmethod
    def exclusive(self, name: str) -> AbstractContextManager[bool]:
        """Try for a lock that is shared by all processes and ends with its holder."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove deleted rows from the database's files, as far as a client can."""

    @abstractmethod
    def close(self) -> None: ...
