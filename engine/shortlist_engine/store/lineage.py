"""Keeps a sequence number from being used twice when the store is swapped for an older copy of itself.

Snapshots and workers know writes by their numbers, and would ignore new writes under old ones. So the
store skips far ahead, and records the gap as a restore does. Workers then start over, and a snapshot
from within the gap cannot serve.
"""

from shortlist_engine.errors import Unavailable
from shortlist_engine.store import schema
from shortlist_engine.store.database import Session

GAP = 1_000_000_000  # more writes than a copy is ever behind by


def check_copy(session: Session, copy: str, replaced: bool) -> None:
    """Skip ahead unless this is the copy that was last written to."""
    if replaced and not (schema.version(session) == schema.VERSION and _sequence(session)):
        raise Unavailable("the store was replaced by an empty or older one; restore a backup, or restart")
    if session.value("SELECT copy FROM state") != copy:
        session.run("UPDATE state SET copy = ?1", copy)
        if sequence := _sequence(session):
            skip_to(session, sequence + GAP)


def resume_after(session: Session, sequence: int) -> None:
    if _sequence(session) < sequence:
        skip_to(session, sequence + GAP)


def restart_workers(session: Session) -> None:
    """Have workers drop what they have followed of the store and read it again. Every snapshot stays good."""
    skip_to(session, _sequence(session) + 1)


def skip_to(session: Session, resumed: int) -> None:
    session.insert("restores", [(_sequence(session), resumed)])
    session.run("UPDATE state SET sequence = ?1", resumed)


def _sequence(session: Session) -> int:
    return session.value("SELECT sequence FROM state")
