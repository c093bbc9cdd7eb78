"""Users as wholes: who they are, and the writes that move or remove all that is known of one."""

import json
from typing import NamedTuple

from shortlist_engine.data.records import Event, Link
from shortlist_engine.store import blocks, entities, tombstones
from shortlist_engine.store.attributes import Attributes
from shortlist_engine.store.database import Session


class _Belongings(NamedTuple):
    events: list[Event]
    guests: list[str]  # for each event, the guest that it was first recorded for, or ""
    attributes: Attributes | None
    links: list[Link]

    def exist(self) -> bool:
        return bool(self.events or self.links) or self.attributes is not None


def ids(session: Session) -> list[str]:
    return session.column("""
        SELECT owner FROM blocks UNION SELECT id FROM users
        UNION SELECT source FROM links WHERE side = 'user' UNION SELECT target FROM links WHERE side = 'user'
        ORDER BY 1
    """)


def ids_in_merges(session: Session) -> list[str]:
    return session.column("SELECT owner FROM merges UNION SELECT guest FROM merges")


def merge(session: Session, guest: str, user: str) -> int:
    """Give a guest's events, attributes and links to a user, whose own attributes and links prevail."""
    taken = _take(session, guest)
    if not taken.exist():
        return 0
    if taken.events:
        pairs = zip(taken.events, taken.guests, strict=True)
        blocks.append(session, [(user, *event[1:], first or guest) for event, first in pairs])
    if taken.attributes:
        own = entities.get(session, "user", [user]).get(user, {})
        entities.upsert(session, "user", [user], [taken.attributes | own], {})
    if taken.links:
        ends = {guest: user}
        moved = [Link(ends.get(s, s), ends.get(t, t), weight) for s, t, weight in taken.links]
        apart = [link for link in moved if link.source != link.target]
        entities.add_links(session, "user", apart + entities.take_links(session, user))
    names = {guest, *_guests(session, guest)} - {user}
    session.insert("merges", [(user, name) for name in names], "ON CONFLICT DO NOTHING")
    return len(taken.events)


def delete(session: Session, user: str) -> bool:
    taken = _take(session, user)
    _release_ids(session, taken.events)
    return taken.exist()


def forget(session: Session, user: str, now: float) -> int:
    """Delete a user and the guests merged into them, and leave tombstones. Returns how many events went."""
    names = [user, *_guests(session, user)]
    events = [event for name in names for event in _take(session, name).events]
    session.run("DELETE FROM merges WHERE owner IN ?1", names)
    _forget_as_guest(session, user)
    tombstone = tombstones.Tombstone(session.advance(), now, max([now, *(e.time or 0.0 for e in events)]))
    tombstones.add(session, names, "user", tombstone)
    tombstones.add(session, _release_ids(session, events), "event", tombstone)
    session.run("UPDATE state SET erasure = sequence")
    return len(events)


def _forget_as_guest(session: Session, guest: str) -> None:
    """Take a guest's id off the events that have become someone else's."""
    for owner in session.column("DELETE FROM merges WHERE guest = ?1 RETURNING owner", guest):
        blocks.drop_guest(session, owner, guest)


def _guests(session: Session, user: str) -> list[str]:
    return session.column("SELECT guest FROM merges WHERE owner = ?1", user)


def _take(session: Session, user: str) -> _Belongings:
    lines = blocks.take(session, user)
    texts = session.column("DELETE FROM users WHERE id = ?1 RETURNING attributes", user)
    taken = _Belongings(
        [blocks.event(line) for line in lines],
        [line[-1] for line in lines],
        json.loads(texts[0]) if texts else None,
        entities.take_links(session, user),
    )
    if taken.exist():
        tombstones.mark(session, [user], "reset", session.advance())
    return taken


def _release_ids(session: Session, events: list[Event]) -> list[str]:
    event_ids = [event.event_id for event in events if event.event_id]
    session.run("DELETE FROM event_ids WHERE id IN ?1", event_ids)
    return event_ids
