"""The table of events. A block is one row that holds a user's events from one write, as lines of text.

A block's own number is one of those that its write took, so it is after a snapshot if its events are.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from shortlist_engine.store import lines
from shortlist_engine.store.database import Row, Session

# Sequence numbers to a segment. SQLite indexes blocks by segment and then by user, so that a batch of
# events by many users rewrites the few pages of the newest segment, and not a page for each event.
SEGMENT = 65_536
# Beyond every valid time. A block with no times has it as `earliest`, and its negative as `latest`.
NO_TIME = 1e12

# The blocks of user ?1 after sequence number ?2. The `+ 0` keeps the planner on the index by owner.
OF_USER = f"""
    FROM {{blocks_by_segment}}
    WHERE segment >= CAST(?2 AS BIGINT) / {SEGMENT} AND owner = ?1 AND sequence + 0 > ?2
"""


class Block(NamedTuple):
    sequence: int
    segment: int
    owner: str
    size: int
    origin: int  # the number that it had before a merge moved it, or 0
    import_id: int  # 0 for live events, and -1 for an import from before imports had ids
    earliest: float
    latest: float  # no later than when it was written, so that a stray date does not stay the latest
    lines: str


def make(number: int, rows: Sequence[Row], origin: int = 0, import_id: int = 0) -> Block:
    """The block of one user's rows, which are in the order of `lines.FIELDS`."""
    times = [float(row[lines.TIME]) for row in rows if row[lines.TIME] != ""]
    earliest, latest = min(times, default=NO_TIME), min(max(times, default=-NO_TIME), time.time())
    owner, text = rows[0][lines.USER], "".join(lines.encode(rows))
    return Block(number, number // SEGMENT, owner, len(rows), origin, import_id, earliest, latest, text)


def append(session: Session, events: Sequence[Row]) -> int:
    """Store new events, which all have times, under new sequence numbers. Returns the first."""
    first, now = session.advance(len(events), events=len(events)), time.time()
    rows: list[Row] = [(sequence, *event, None) for sequence, event in enumerate(events, first)]
    texts, times = defaultdict(list), defaultdict(list)
    for row, text in zip(rows, lines.encode(rows), strict=True):
        texts[row[lines.USER]].append(text)
        times[row[lines.USER]].append(float(row[lines.TIME]))
    made = [
        (n, n // SEGMENT, user, len(own), 0, 0, min(own), min(max(own), now), "".join(texts[user]))
        for n, (user, own) in enumerate(times.items(), first)
    ]
    insert(session, made)
    enrol(session, times)
    return first


def insert(session: Session, blocks: Sequence[Row]) -> None:
    """Store blocks, given in the order of their numbers."""
    session.insert("segments", zip({block[1] for block in blocks}), "ON CONFLICT DO NOTHING")
    session.insert("blocks", blocks)


def enrol(session: Session, user_ids: Collection[str]) -> None:
    """Note that these users have events or attributes."""
    known = session.column("SELECT id FROM user_ids WHERE id IN ?1", list(user_ids))
    if len(known) < len(user_ids):
        session.insert("user_ids", zip(sorted(set(user_ids).difference(known))))
        session.count("users", len(user_ids) - len(known))


def disenrol(session: Session, user_ids: list[str]) -> None:
    """Note which of these users have neither events nor attributes left."""
    sql = """
        DELETE FROM user_ids WHERE id IN ?1
        AND NOT EXISTS (SELECT 1 FROM users WHERE users.id = user_ids.id)
        AND NOT EXISTS (SELECT 1 FROM {blocks_by_segment} WHERE owner = user_ids.id)
        RETURNING id
    """
    session.count("users", -len(session.run(sql, user_ids)))


def numbered(session: Session, numbers: Iterable[int]) -> Iterator[Block]:
    """Those of these blocks that still exist."""
    for number in numbers:
        yield from map(Block._make, session.run("SELECT * FROM blocks WHERE sequence = ?1", number))


def of_user(session: Session, user_id: str) -> list[Block]:
    rows = session.run(f"SELECT blocks.* {OF_USER}", user_id, 0)
    return sorted(map(Block._make, rows))


def delete(session: Session, blocks: Iterable[Block]) -> None:
    for block in blocks:
        session.run("DELETE FROM blocks WHERE sequence = ?1", block.sequence)


def rewrite(session: Session, block: Block, kept: Sequence[Row]) -> None:
    """Give a block other lines under the same number, or delete it if there are none."""
    delete(session, [block])
    if kept:
        new = make(block.sequence, kept, block.origin, block.import_id)
        session.insert("blocks", [new._replace(latest=min(new.latest, block.latest))])


def move(session: Session, guest: str, user_id: str) -> int:
    """Give a guest's blocks to a user under new numbers, and return how many events they hold."""
    old = of_user(session, guest)
    size = sum(block.size for block in old)
    if not size:
        return 0
    delete(session, old)
    first = session.advance(size)
    arrived = lines.in_order(block.lines for block in old)
    renumbered = {line[lines.SEQUENCE]: number for number, line in enumerate(arrived, first)}
    moved = []
    for number, block in enumerate(old, first):
        rows = [
            (renumbered[sequence], user_id, *fields, first_guest or guest)
            for sequence, _, *fields, first_guest in lines.decode([block.lines])
        ]
        moved.append(make(number, rows, block.origin or block.sequence, block.import_id))
    insert(session, moved)
    enrol(session, [user_id])
    return size


def drop_guest(session: Session, owner: str, guest: str) -> None:
    """Blank one guest's id in a user's lines."""
    for block in of_user(session, owner):
        if block.origin:
            own = lines.decode([block.lines])
            rewrite(session, block, [[*line[:-1], ""] if line[-1] == guest else line for line in own])
