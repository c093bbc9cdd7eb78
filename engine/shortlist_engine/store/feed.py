"""Everyone's events after a sequence number, for those who follow the store."""

from __future__ import annotations

import time
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import chain
from typing import TYPE_CHECKING

from shortlist_engine.data.records import EventBatch
from shortlist_engine.store import lines
from shortlist_engine.store.blocks import NO_TIME
from shortlist_engine.store.database import Session

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_EFFORT = 4  # events or blocks that `latest_events` may look at for each event that it gives
_FEW_BLOCKS = 1_000  # so few are simply sorted


def events_after(session: Session, after: int, limit: int, until: int | None = None) -> EventBatch:
    """A block counts under its first number, so a merge makes it neither come twice nor go missing."""
    end, texts, size = session.value("SELECT sequence FROM state"), [], 0
    end = end if until is None else min(end, until)
    sql = "SELECT sequence, size, origin, lines FROM blocks WHERE sequence > ?1 AND sequence <= ?2 ORDER BY 1"
    for number, count, origin, text in chain.from_iterable(session.stream(sql, after, end)):
        if size >= limit:
            end = number - 1
            break
        size += count
        if not origin:
            texts.append(text)
    moved = "SELECT lines FROM blocks WHERE origin > 0 AND origin > ?1 AND origin <= ?2"
    return _batch(end, [*texts, *session.column(moved, after, end)])


def latest_events(session: Session, after: int, limit: int) -> EventBatch:
    return _batch(session.value("SELECT sequence FROM state"), latest_blocks(session, after, limit), limit)


def latest_blocks(session: Session, after: int, limit: int) -> list[str]:
    """The text of the blocks that hold the `limit` latest events written after `after`."""
    texts, size = [], 0
    straddling: list[
        tuple[float, int]
    ] = []  # a heap of the blocks that may hold earlier events than the next
    doubtful = 0
    for count, earliest, latest, text in _by_time(session, after, _EFFORT * limit):
        while straddling and -straddling[0][0] >= latest:
            doubtful -= heappop(straddling)[1]
        if size - doubtful >= limit or size >= _EFFORT * limit:
            break
        texts.append(text)
        size += count
        if earliest < latest:
            heappush(straddling, (-earliest, count))
            doubtful += count
    return texts


def _by_time(session: Session, after: int, most: int) -> Iterator[tuple[int, float, float, str]]:
    """The blocks first written after `after`, from the one with the latest event backwards.

    If they are many, it gives only those among the store's `most` latest. Each `+ 0` keeps the planner
    off an index.
    """
    select = "SELECT size, earliest, latest, lines FROM blocks WHERE (origin = 0 OR origin > ?1)"
    if not session.run("SELECT 1 FROM blocks WHERE sequence > ?1 LIMIT 1 OFFSET ?2", after, _FEW_BLOCKS):
        sql = f"{select} AND sequence > ?1 ORDER BY latest + 0 DESC, sequence DESC"
        return chain.from_iterable(session.stream(sql, after))
    order = "ORDER BY latest DESC, sequence DESC"
    last = session.run(f"SELECT latest, sequence FROM blocks {order} LIMIT 1 OFFSET ?1", most)
    sql = f"{select} AND sequence + 0 > ?1 AND (latest, sequence) >= (?2, ?3) {order}"
    return chain.from_iterable(session.stream(sql, after, *(last[0] if last else (-NO_TIME, 0))))


def _batch(end: int, texts: list[str], limit: int | None = None) -> EventBatch:
    """The events of some blocks, or the `limit` latest of them."""
    import numpy as np

    columns = lines.decode_columns(texts)
    sequences, times = np.array(columns["sequence"], np.int64), _numbers(columns["time"])
    rows = np.argsort(sequences, kind="stable")
    if limit is not None and len(rows) > limit:
        moments = np.minimum(np.nan_to_num(times[rows], nan=-NO_TIME), time.time())
        rows = rows[np.sort(np.argsort(moments, kind="stable")[len(rows) - limit :])]
    order = rows.tolist()

    def text(name: str) -> list[str]:
        column = columns[name]
        return list(map(column.__getitem__, order)) if any(column) else [""] * len(order)

    return EventBatch(
        end,
        sequences[rows],
        users=text("user"),
        items=text("item"),
        types=text("type"),
        groups=text("group"),
        recommendation_ids=text("recommendation_id"),
        ratings=_numbers(columns["rating"])[rows],
        values=_numbers(columns["value"])[rows],
        times=times[rows],
        prices=_numbers(columns["price"])[rows],
    )


def _numbers(column: list[str]) -> NDArray[np.float64]:
    import numpy as np

    if not any(column):
        return np.full(len(column), np.nan)
    return np.array([float(cell or "nan") for cell in column])
