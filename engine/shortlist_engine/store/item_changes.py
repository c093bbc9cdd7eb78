"""What has become of the catalogue since a snapshot."""

import json
import math
import threading
from itertools import takewhile

from shortlist_engine.data.records import CatalogueChanges, Item, Kind
from shortlist_engine.store import entities, feed, kinds, lines, tombstones
from shortlist_engine.store.database import Cell, Database, Session

FIRST_USERS = 50

_POLL_ITEMS, _POLL_EVENTS = 100, 10_000
# Some of the items that changed after ?1, and the blocks after ?2 and up to ?3.
_POLL = f"""
    SELECT 'state', '', '', sequence, 0, 0, 0 FROM state
    UNION ALL SELECT 'kind', name, kind, 0, 0, 0, 0 FROM kinds WHERE side = 'item'
    UNION ALL SELECT 'events', lines, '', 0, 0, 0, 0 FROM blocks WHERE sequence > ?2 AND sequence <= ?3
    UNION ALL SELECT * FROM (
        SELECT 'item', id, attributes, sequence, created, deleted, listing
        FROM items WHERE sequence > ?1 ORDER BY sequence LIMIT {_POLL_ITEMS}
    ) AS few
"""
_ITEMS = "SELECT id, attributes, deleted, listing FROM items WHERE sequence > ?1"
_CATCH_UP_EVENTS = 100_000  # all are read if they are no more than this, and otherwise a quarter as many


class ItemChanges:
    """Answers `Store.catalogue_changes` for one snapshot.

    Events have no index by item, which would cost every write a page for each event. So the first users
    of new items are gathered here, by reading each later block once, and only while there are new items.
    After a flood of events, or long after training, only the latest of them are read.
    """

    def __init__(self, snapshot: int) -> None:
        self.snapshot = snapshot
        self._lock = threading.Lock()
        self._read = snapshot
        self._first: dict[str, dict[str, int]] = {}  # new item → user → their first event on it
        self._latest: dict[str, int] = {}  # new item → its latest event, kept in that order

    def after(self, database: Database, since: int) -> CatalogueChanges:
        with self._lock:
            if (polled := self._poll(database, since)) is None:
                with database.reading() as session:
                    polled = session.run(_ITEMS, since), kinds.known(session, "item")
                    self._catch_up(session)
            rows, known = polled
            items = [
                Item(id_, json.loads(text), bool(deleted), listing != entities.NAMED)
                for id_, text, deleted, listing in sorted(rows)
            ]
            touched = list(takewhile(lambda item: self._latest[item] > since, reversed(self._latest)))
            # An item that is written again is placed again, which takes its first users.
            touched += [id_ for id_, *_ in items if self._latest.get(id_, math.inf) <= since]
            if touched:
                with database.reading() as session:
                    self._drop_departed(session, touched)
            first_users = {item: list(_earliest(self._first[item])) for item in touched if self._first[item]}
            return CatalogueChanges(self._read, items, known, first_users)

    def _poll(self, database: Database, since: int) -> tuple[list[Cell], dict[str, Kind]] | None:
        """The items and the kinds, in one round trip; or None if some items are new, or the writes many."""
        reach = self._read + (_POLL_EVENTS if self._first else 0)
        rows = database.query(_POLL, min(since, self._read), self._read, reach)
        sequence, items = max(row[3] for row in rows), [row[1:] for row in rows if row[0] == "item"]
        new = any(created > self._read for _, _, _, created, _, _ in items)
        if new or len(items) == _POLL_ITEMS or (self._first and sequence > reach):
            return None
        if texts := [row[1] for row in rows if row[0] == "events"]:
            self._note(texts)
        self._read = sequence
        written = [(id_, text, *flags) for id_, text, number, _, *flags in items if number > since]
        return written, {row[1]: row[2] for row in rows if row[0] == "kind"}

    def _catch_up(self, session: Session) -> None:
        sequence = session.value("SELECT sequence FROM state")
        new = session.run("SELECT id, created FROM items WHERE sequence > ?1 AND created > ?1", self._read)
        start = self._read if self._first else min((created - 1 for _, created in new), default=sequence)
        self._first.update((item, {}) for item, _ in new)
        if sequence - start <= _CATCH_UP_EVENTS:
            self._note(session.column("SELECT lines FROM blocks WHERE sequence > ?1", start))
        else:
            self._note(feed.latest_blocks(session, start, _CATCH_UP_EVENTS // 4))
        self._read = sequence

    def _note(self, texts: list[str]) -> None:
        """Note the events on new items in some blocks. Those of an import are in no order of time."""
        latest: dict[str, int] = {}
        columns = lines.decode_columns(texts)
        for sequence, user, item in zip(columns["sequence"], columns["user"], columns["item"], strict=True):
            if (users := self._first.get(item)) is not None:
                number = int(sequence)
                latest[item] = max(number, latest.get(item, 0))
                users[user] = min(number, users.get(user, number))
                if len(users) > 2 * FIRST_USERS:
                    self._first[item] = _earliest(users)
        for item in sorted(latest, key=latest.__getitem__):
            self._latest.pop(item, None)
            self._latest[item] = latest[item]

    def _drop_departed(self, session: Session, items: list[str]) -> None:
        """Leave out the users who were forgotten, deleted or merged away after their event was read."""
        if not session.run("SELECT 1 FROM marks WHERE sequence > ?1 LIMIT 1", self.snapshot):
            return
        resets = tombstones.resets(session, {user for item in items for user in self._first[item]})
        for item in items if resets else []:
            self._first[item] = {u: n for u, n in self._first[item].items() if n > resets.get(u, 0)}


def _earliest(users: dict[str, int]) -> dict[str, int]:
    return dict(sorted(users.items(), key=lambda pair: pair[1])[:FIRST_USERS])
