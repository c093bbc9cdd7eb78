"""Users as wholes: who they are, and the writes that move or remove all that is known of one."""

from shortlist_engine.data.records import Attributes, Event, Link, UserData, shown
from shortlist_engine.store import blocks, entities, kinds, lines, slates, tombstones
from shortlist_engine.store.database import Session


def ids(session: Session) -> list[str]:
    return session.column("""
        SELECT id FROM user_ids
        UNION SELECT source FROM links WHERE side = 'user' UNION SELECT target FROM links WHERE side = 'user'
        ORDER BY 1
    """)


def ids_in_merges(session: Session) -> list[str]:
    return session.column("SELECT owner FROM merges UNION SELECT guest FROM merges")


def guests(session: Session, user_id: str) -> list[str]:
    return session.column("SELECT guest FROM merges WHERE owner = ?1 ORDER BY guest", user_id)


def data(session: Session, user_id: str) -> UserData:
    own = blocks.of_user(session, user_id)
    kind_of, stored = kinds.known(session, "user"), entities.get(session, "user", [user_id]).get(user_id, {})
    links = "SELECT source, target, weight FROM links WHERE side = 'user' AND"
    return UserData(
        [lines.event(line) for line in lines.in_order(block.lines for block in own)],
        {name: shown(kind_of.get(name), value) for name, value in stored.items()},
        sorted(map(Link._make, session.run(f"{links} source = ?1 UNION {links} target = ?1", user_id))),
        guests(session, user_id),
        session.column("SELECT owner FROM merges WHERE guest = ?1 ORDER BY owner", user_id),
        bool(tombstones.find(session, [user_id])),
        **slates.of_user(session, user_id),
    )


def merge(session: Session, guest: str, user_id: str) -> int:
    """Give a guest's events, attributes and links to a user, whose own attributes and links prevail."""
    moved = blocks.move(session, guest, user_id)
    slates.move(session, guest, user_id)
    existed, attributes, links = _remove(session, guest)
    if not existed:
        return 0
    if attributes:
        own = entities.get(session, "user", [user_id]).get(user_id, {})
        entities.write(session, "user", [(user_id, attributes | own)], {})
    if links:
        ends = {guest: user_id}
        renamed = [Link(ends.get(s, s), ends.get(t, t), weight) for s, t, weight in links]
        apart = [link for link in renamed if link.source != link.target]
        entities.add_links(session, "user", apart + entities.take_links(session, user_id))
    names = {guest, *guests(session, guest)} - {user_id}
    session.insert("merges", [(user_id, name) for name in names], "ON CONFLICT DO NOTHING")
    return moved


def delete(session: Session, user_id: str) -> bool:
    _take_events(session, user_id)
    return _remove(session, user_id)[0]


def forget(session: Session, user_id: str, now: float) -> int:
    """Delete a user and the guests merged into them, and leave tombstones. Returns how many events went."""
    names = [user_id, *guests(session, user_id)]
    _unname_imports(session, user_id)
    events = [event for name in names for event in _take_events(session, name)]
    for name in names:
        _remove(session, name)
    session.run("DELETE FROM merges WHERE owner IN ?1", names)
    _forget_as_guest(session, user_id)
    tombstone = tombstones.Tombstone(session.advance(), now, max([now, *(e.time or 0.0 for e in events)]))
    tombstones.mark(session, names, "reset", tombstone.sequence)
    tombstones.add(session, names, "user", tombstone)
    tombstones.add(session, [event.event_id for event in events if event.event_id], "event", tombstone)
    session.run("UPDATE state SET erasure = sequence")
    return len(events)


def _unname_imports(session: Session, user_id: str) -> None:
    """A file of one person's events is often named after them."""
    sql = f"SELECT import_id, sum(size) {blocks.OF_USER} AND import_id > 0 GROUP BY import_id"
    for import_id, size in session.run(sql, user_id, 0):
        session.run("UPDATE imports SET source = '' WHERE id = ?1 AND stored = ?2", import_id, size)


def _forget_as_guest(session: Session, guest: str) -> None:
    """Take a guest's id off the events that have become someone else's."""
    for owner in session.column("DELETE FROM merges WHERE guest = ?1 RETURNING owner", guest):
        blocks.drop_guest(session, owner, guest)


def _take_events(session: Session, user_id: str) -> list[Event]:
    """Delete and return a user's events. Their ids may be used again."""
    own = blocks.of_user(session, user_id)
    blocks.delete(session, own)
    events = [lines.event(line) for line in lines.decode(block.lines for block in own)]
    session.count("events", -len(events))
    session.run("DELETE FROM event_ids WHERE id IN ?1", [e.event_id for e in events if e.event_id])
    return events


def _remove(session: Session, user_id: str) -> tuple[bool, Attributes, list[Link]]:
    """Delete a user whose events are gone. Returns whether they existed, their attributes and their links."""
    slates.erase(session, user_id)
    enrolled = session.column("DELETE FROM user_ids WHERE id = ?1 RETURNING id", user_id)
    session.count("users", -len(enrolled))
    attributes, links = entities.take_user(session, user_id), entities.take_links(session, user_id)
    if existed := bool(enrolled or links):
        tombstones.mark(session, [user_id], "reset", session.advance())
    return existed, attributes, links
