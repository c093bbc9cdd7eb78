"""What the store needs of a database. All logic is written once against these two classes.

Statements number their parameters as `?1`, `?2`, and `IN ?1` takes a list of strings.
Each database fills in blanks such as `{text}` in its own dialect.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

Row = Sequence[Any]


def bound(parameters: Row) -> list[Any]:
    """The parameters with lists as JSON, which both databases unpack far faster than Python binds values."""
    return [json.dumps(p, ensure_ascii=False) if type(p) is list else p for p in parameters]


class Session(ABC):
    """One connection, used by one thread at a time."""

    @abstractmethod
    def run(self, sql: str, *parameters: Any) -> list[Any]:
        """Run a statement and return its rows."""

    @abstractmethod
    def stream(self, sql: str, *parameters: Any) -> Iterator[list[Any]]:
        """The rows of a large query, some at a time."""

    @abstractmethod
    def insert(self, table: str, rows: Iterable[Row], on_conflict: str = "") -> None:
        """Insert whole rows in bulk. No two may share a key."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.run(sql, *parameters)]

    def value(self, sql: str, *parameters: Any) -> Any:
        return self.run(sql, *parameters)[0][0]

    def advance(self, count: int = 1) -> int:
        """Take the next `count` sequence numbers and return the first."""
        return self.value("UPDATE state SET sequence = sequence + ?1 RETURNING sequence", count) - count + 1


class Database(ABC):
    """A pool of sessions. Its failures are raised as `Unavailable` or `OutOfSpace`."""

    @abstractmethod
    def query(self, sql: str, *parameters: str | int) -> list[Any]:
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
