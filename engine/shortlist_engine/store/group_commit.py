"""Live writes that wait together share one transaction, and so one sync of the disk."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from shortlist_engine.errors import InvalidInput
from shortlist_engine.store.database import Database, Session

_Write = TypeVar("_Write")
_Result = TypeVar("_Result")


class GroupCommit(Generic[_Write, _Result]):
    def __init__(self, database: Database, write: Callable[[Session, list[_Write]], list[_Result]]) -> None:
        """`write` takes a group in the order of its arrival, and gives a result for each."""
        self._database, self._write = database, write
        self._waiting: deque[tuple[_Write, Future[_Result]]] = deque()
        self._leading = threading.Lock()

    def commit(self, write: _Write) -> _Result:
        """Whoever comes first commits for all who queued during the last transaction."""
        outcome: Future[_Result] = Future()
        self._waiting.append((write, outcome))
        with self._leading:
            if not outcome.done():
                self._commit([self._waiting.popleft() for _ in range(len(self._waiting))])
        return outcome.result()

    def _commit(self, group: list[tuple[_Write, Future[_Result]]]) -> None:
        try:
            with self._database.writing() as session:
                results = self._write(session, [write for write, _ in group])
        except BaseException as error:
            for each in group:
                if isinstance(error, InvalidInput) and len(group) > 1:  # so that only the bad one fails
                    self._commit([each])
                else:
                    each[1].set_exception(error)
        else:
            for (_, outcome), result in zip(group, results, strict=True):
                outcome.set_result(result)
