"""What the store remembers of users without naming them: erasures, and changes that leave no row."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal, NamedTuple

from shortlist_engine.store.database import Session

Subject = Literal["user", "event"]
# All of a user was taken away, some of their events were, or their links changed.
Change = Literal["reset", "trimmed", "links"]

KEEP_LATEST = "ON CONFLICT (digest) DO UPDATE SET " + ", ".join(
    f"{name} = CASE WHEN excluded.{name} > tombstones.{name} THEN excluded.{name} ELSE tombstones.{name} END"
    for name in ("sequence", "erased", "cutoff")
)


class Tombstone(NamedTuple):
    sequence: int
    erased: float  # when
    cutoff: float  # that time, or the time of the newest erased event if it lies in the future


@dataclass(frozen=True)
class Removals:
    """The users who lost events or all their data after some write, as hashes. Test an id with `in`."""

    sequence: int  # complete up to this write
    salt: str = ""
    digests: frozenset[str] = frozenset()

    def __contains__(self, user_id: str) -> bool:
        return bool(self.digests) and digest(self.salt, user_id) in self.digests


def digest(salt: str, name: str, subject: Subject = "user") -> str:
    return blake2b(f"{salt} {subject} {name}".encode(errors="surrogatepass"), digest_size=16).hexdigest()


def find(session: Session, names: Iterable[str], subject: Subject = "user") -> dict[str, Tombstone]:
    """The newest tombstone of each of these users or event ids that has one."""
    [(erasure, salts)] = session.run("SELECT erasure, salts FROM state")
    if not erasure:
        return {}
    # A store has one salt, its identity, until it takes in the backup of another store.
    salts = salts.split()
    named = {digest(salt, name, subject): name for name in set(names) for salt in salts}
    rows = session.run("SELECT * FROM tombstones WHERE digest IN ?1 ORDER BY erased", list(named))
    return {named[key]: Tombstone(*rest) for key, *rest in rows}


def add(session: Session, names: Iterable[str], subject: Subject, tombstone: Tombstone) -> None:
    salt = session.value("SELECT identity FROM state")
    session.insert(
        "tombstones", [(digest(salt, name, subject), *tombstone) for name in set(names)], KEEP_LATEST
    )


def mark(session: Session, users: Iterable[str], change: Change, sequence: int) -> None:
    """Note a change that leaves no row of its own to find, such as a deletion."""
    salt = session.value("SELECT identity FROM state")
    session.insert(
        "marks",
        sorted((digest(salt, user), change, sequence) for user in set(users)),
        "ON CONFLICT (digest, change) DO UPDATE SET sequence = excluded.sequence",
    )


def resets(session: Session, users: Iterable[str]) -> dict[str, int]:
    """When each of these users last had their data taken away, for those who have."""
    salt = session.value("SELECT identity FROM state")
    named = {digest(salt, user): user for user in users}
    rows = session.run(
        "SELECT digest, sequence FROM marks WHERE change = 'reset' AND digest IN ?1", list(named)
    )
    return {named[key]: sequence for key, sequence in rows}


def extended(session: Session, known: Removals) -> Removals:
    [(sequence, salt)] = session.run("SELECT sequence, identity FROM state")
    sql = "SELECT digest FROM marks WHERE sequence > ?1 AND change <> 'links'"
    new = session.column(sql, known.sequence)
    return Removals(sequence, salt, known.digests.union(new) if new else known.digests)
