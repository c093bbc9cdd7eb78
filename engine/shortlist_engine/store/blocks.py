"""How events are kept. A block is one row that holds a user's events from one write, as lines of CSV.

A line is the event's sequence number, its fields, and the guest that it was first recorded for, if any.
A block's own number is one of those that its write took, so it is after a snapshot if its events are.
"""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from shortlist_engine.data.records import Event
from shortlist_engine.store.database import Row, Session
from shortlist_engine.store.schema import ERA

FIELDS = ("sequence", *Event._fields, "guest")
ITEM = FIELDS.index("item")
LINE_END = "\r\n"

# The blocks of user ?1 after sequence number ?2. The `+ 0` keeps the planner on the index by owner.
OF_USER = f"""
    FROM {{blocks_by_era}} WHERE era >= CAST(?2 AS BIGINT) / {ERA} AND owner = ?1 AND sequence + 0 > ?2
"""


def append(session: Session, rows: Sequence[Row]) -> int:
    """Store events, each given as its fields and its guest, under new sequence numbers. Returns the first."""
    first = session.advance(len(rows))
    lines = _format((sequence, *row) for sequence, row in enumerate(rows, first))
    by_user = defaultdict(list)
    for row, line in zip(rows, lines, strict=True):
        by_user[row[0]].append(line)
    insert(session, first, [(user, len(own), "".join(own)) for user, own in by_user.items()])
    return first


def insert(session: Session, first: int, blocks: Sequence[tuple[str, int, str]]) -> None:
    """Store blocks of (owner, size, lines), numbered from `first`."""
    eras = range(first // ERA, (first + len(blocks) - 1) // ERA + 1)
    session.insert("eras", zip(eras), "ON CONFLICT DO NOTHING")
    session.insert("blocks", ((number, number // ERA, *block) for number, block in enumerate(blocks, first)))


def parse(blocks: Iterable[str]) -> list[list[str]]:
    """The lines of some blocks in the order they arrived, as text in the order of FIELDS."""
    return sorted(unsorted(blocks), key=lambda line: int(line[0]))


def unsorted(blocks: Iterable[str]) -> Iterable[list[str]]:
    return csv.reader(io.StringIO("".join(blocks), newline=""))


def event(line: Sequence[Any]) -> Event:
    _, user, item, type_, rating, value, time, group, event_id, recommendation_id, _ = line
    return Event(
        user,
        item,
        type_ or None,
        float(rating) if rating else None,
        float(value) if value else None,
        float(time) if time else None,
        group or None,
        event_id or None,
        recommendation_id or None,
    )


def take(session: Session, user: str) -> list[list[str]]:
    """Delete a user's blocks and return their lines."""
    sql = f"DELETE FROM blocks WHERE sequence IN (SELECT sequence {OF_USER}) RETURNING lines"
    return parse(session.column(sql, user, 0))


def drop_guest(session: Session, owner: str, guest: str) -> None:
    """Blank one guest's id in a user's lines."""
    for number, text in session.run(f"SELECT sequence, lines {OF_USER}", owner, 0):
        lines = _format([*line[:-1], "" if line[-1] == guest else line[-1]] for line in parse([text]))
        session.run("UPDATE blocks SET lines = ?1 WHERE sequence = ?2", "".join(lines), number)


def _format(rows: Iterable[Row]) -> list[str]:
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator=LINE_END).writerows(rows)
    return lines
