"""What a request must know of the writes since its snapshot, in one round trip."""

import json
from collections import defaultdict

from shortlist_engine.data import validation
from shortlist_engine.data.records import Link, UserChanges
from shortlist_engine.store import blocks, lines, tombstones
from shortlist_engine.store.database import Database, Session

_RECENT = 100  # everyone's events come along with an answer if they span no more sequence numbers
_NEVER = 2**62  # a sequence number that nothing comes after

# One statement, so one consistent view. ?1 is the user, ?2 `since`, ?3 the user's digest, ?4 `checked`, and
# ?5 the end of the recent events. Every part gives a double, or PostgreSQL would add a step to convert it.
_ZERO = "CAST(0 AS DOUBLE PRECISION)"
_FRESH = f"""
    SELECT 'state', identity, CAST(sequence AS DOUBLE PRECISION) FROM state
    UNION ALL SELECT 'events', lines, {_ZERO} {blocks.OF_USER}
    UNION ALL SELECT 'attributes', attributes, {_ZERO} FROM users WHERE id = ?1 AND sequence > ?2
    UNION ALL SELECT 'reset', digest, {_ZERO} FROM tombstones WHERE digest = ?3 AND sequence > ?2
    UNION ALL SELECT change, target, weight
        FROM marks LEFT JOIN links ON change = 'links' AND side = 'user' AND source = ?1
        WHERE digest = ?3 AND sequence > ?2
    UNION ALL SELECT 'items', '', {_ZERO} WHERE EXISTS (SELECT 1 FROM items WHERE sequence > ?4)
    UNION ALL SELECT 'recent', lines, {_ZERO} FROM blocks
        WHERE sequence > ?4 AND sequence <= ?5 AND size <= {_RECENT}
"""


class UserChangeReader:
    """Answers `Store.fresh`."""

    def __init__(self, database: Database) -> None:
        self._query = database.query
        self._salt = database.query("SELECT identity FROM state")[0][0]

    def read(self, user: str | None, since: int, checked: int | None) -> UserChanges:
        try:
            user = validation.identifier(user)
        except ValueError:  # no write can have named this user
            user = ""
        salt, start = self._salt, _NEVER if checked is None else checked
        digest = tombstones.digest(salt, user)
        rows = self._query(_FRESH, user, since, digest, start, start + _RECENT)
        if len(rows) == 1 and rows[0][1] == salt:  # the usual answer: only the state
            sequence = int(rows[0][2])
            told = checked is not None and sequence <= checked + _RECENT
            return UserChanges(sequence, [], False, None, None, [] if told else None)
        texts: defaultdict[str, list[str]] = defaultdict(list)
        links = []
        for what, text, number in rows:
            texts[what].append(text)
            if what == "state":
                sequence = int(number)
            elif what == "links" and text:
                links.append(Link(user, text, number))
        if texts["state"] != [salt]:  # the backup of another store was restored
            [self._salt] = texts["state"]
            return self.read(user, since, checked)
        if "trimmed" in texts and since:
            return self.read(user, 0, checked)
        reset = "reset" in texts or "trimmed" in texts
        told = checked is not None and sequence <= checked + _RECENT
        named = [line[lines.ITEM] for line in lines.decode(texts["recent"])] if "recent" in texts else []
        return UserChanges(
            sequence,
            [lines.event(line) for line in lines.in_order(texts["events"])] if "events" in texts else [],
            reset,
            json.loads(texts["attributes"][0]) if "attributes" in texts else {} if reset else None,
            sorted(links) if reset or "links" in texts else None,
            named if told else None,
            "items" in texts,
        )


def changed(session: Session, users: list[str], since: int) -> set[str]:
    """Those of many users for whom `_FRESH` would find anything."""

    def after(first: str, second: str) -> set[str]:
        return set(session.column(f"{first} WHERE sequence > ?1 UNION {second} WHERE sequence > ?1", since))

    named = after("SELECT owner FROM blocks", "SELECT id FROM users").intersection(users)
    if digests := after("SELECT digest FROM marks", "SELECT digest FROM tombstones"):
        salt = session.value("SELECT identity FROM state")
        named.update(user for user in users if tombstones.digest(salt, user) in digests)
    return named
