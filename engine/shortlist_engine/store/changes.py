"""What has changed since a snapshot: the reads that keep answers live between trainings."""

import json
import threading

from shortlist_engine.store import attributes, blocks, tombstones
from shortlist_engine.store.database import Database, Session
from shortlist_engine.store.records import CatalogueChanges, Fresh, Item, Link

FIRST_USERS = 50

# One statement, so one round trip and one consistent view. ?1 is the user, ?2 `since`, ?3 the user's digest.
_FRESH = f"""
    SELECT 'state', identity, sequence, CAST(0 AS DOUBLE PRECISION) FROM state
    UNION ALL SELECT 'events', lines, 0, 0 {blocks.OF_USER}
    UNION ALL SELECT 'attributes', attributes, 0, 0 FROM users WHERE id = ?1 AND sequence > ?2
    UNION ALL SELECT 'reset', '', 0, 0 FROM tombstones WHERE digest = ?3 AND sequence > ?2
    UNION ALL SELECT change, '', 0, 0 FROM marks WHERE digest = ?3 AND sequence > ?2
    UNION ALL SELECT 'link', target, 0, weight FROM marks CROSS JOIN links
        WHERE digest = ?3 AND change = 'links' AND sequence > ?2 AND side = 'user' AND source = ?1
"""


class UserChanges:
    """Answers `Store.fresh`. What it remembers only picks the cheaper query, and is never the answer."""

    def __init__(self, database: Database) -> None:
        self._query = database.query
        [(self._identity, self._newest)] = self._query("SELECT identity, sequence FROM state")

    def after(self, user: str | None, since: int) -> Fresh:
        if not user or "\0" in user or self._newest <= since:
            self._newest = sequence = self._query("SELECT sequence FROM state")[0][0]
            if not user or "\0" in user or sequence <= since:
                return Fresh(sequence, [], False, None, None)
        salt = self._identity
        texts, values, links, changes = [], None, [], set()
        for what, text, number, weight in self._query(_FRESH, user, since, tombstones.digest(salt, user)):
            if what == "state":
                identity, sequence = text, number
            elif what == "events":
                texts.append(text)
            elif what == "attributes":
                values = json.loads(text)
            elif what == "link":
                links.append(Link(user, text, weight))
            else:
                changes.add(what)
        if identity != salt:  # the backup of another store was restored
            self._identity = identity
            return self.after(user, since)
        reset = "reset" in changes
        return Fresh(
            sequence,
            [blocks.event(line) for line in blocks.parse(texts)] if texts else [],
            reset,
            {} if reset and values is None else values,
            sorted(links) if changes else None,
        )


class ItemChanges:
    """Answers `Store.catalogue_changes` for one snapshot.

    Events have no index by item, which would cost every write a page for each event. So the first users
    of new items are gathered here, by reading each later block once, and only while there are new items.
    """

    def __init__(self, snapshot: int) -> None:
        self.snapshot = snapshot
        self._lock = threading.Lock()
        self._read = snapshot
        self._first: dict[str, dict[str, int]] = {}  # new item → user → their first event on it
        self._latest: dict[str, int] = {}  # new item → its latest event

    def after(self, database: Database, since: int) -> CatalogueChanges:
        with self._lock, database.reading() as session:
            sequence = session.value("SELECT sequence FROM state")
            rows = session.run("SELECT id, attributes, deleted FROM items WHERE sequence > ?1", since)
            self._catch_up(session, sequence)
            touched = [item for item, latest in self._latest.items() if latest > since]
            if touched:
                self._drop_departed(session, touched)
            return CatalogueChanges(
                sequence,
                [Item(id_, json.loads(text), bool(deleted)) for id_, text, deleted in sorted(rows)],
                attributes.kinds(session, "item"),
                {item: list(_earliest(self._first[item])) for item in touched if self._first[item]},
            )

    def _catch_up(self, session: Session, sequence: int) -> None:
        new = session.run("SELECT id, created FROM items WHERE sequence > ?1 AND created > ?1", self._read)
        if not self._first:
            self._read = min((created - 1 for _, created in new), default=sequence)
        self._first.update((item, {}) for item, _ in new)
        if self._read < sequence:
            for rows in session.stream("SELECT lines FROM blocks WHERE sequence > ?1", self._read):
                for line in blocks.parse(row[0] for row in rows):
                    if line[2] in self._first:
                        self._meet(int(line[0]), line[1], line[2])
        self._read = sequence

    def _meet(self, number: int, user: str, item: str) -> None:
        self._latest[item] = max(number, self._latest.get(item, 0))
        users = self._first[item]
        users[user] = min(number, users.get(user, number))
        if len(users) > 2 * FIRST_USERS:  # an import's blocks are in no order of time
            self._first[item] = _earliest(users)

    def _drop_departed(self, session: Session, items: list[str]) -> None:
        """Leave out the users who were forgotten, deleted or merged away after their event was read."""
        resets = tombstones.resets(session, {user for item in items for user in self._first[item]})
        for item in items if resets else []:
            self._first[item] = {u: n for u, n in self._first[item].items() if n > resets.get(u, 0)}


def _earliest(users: dict[str, int]) -> dict[str, int]:
    return dict(sorted(users.items(), key=lambda pair: pair[1])[:FIRST_USERS])
