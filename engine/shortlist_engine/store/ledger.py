"""The list of imports, and how far each incremental one has read."""

import time

from shortlist_engine.data.records import Import
from shortlist_engine.store.database import Session


def next_id(session: Session) -> int:
    return session.value("SELECT coalesce(max(id), 0) + 1 FROM imports")


def add(
    session: Session, import_id: int, source: str, stored: int, duplicates: int, sequences: range
) -> None:
    row = (import_id, source, time.time(), stored, duplicates, 0, sequences[0], sequences[-1])
    session.insert("imports", [row])


def imports(session: Session) -> list[Import]:
    rows = session.run("SELECT id, source, time, stored, duplicates, undone FROM imports ORDER BY id")
    return [Import._make([*fields, bool(undone)]) for *fields, undone in rows]


def watermark(session: Session, source: str) -> str | None:
    return next(iter(session.column("SELECT value FROM watermarks WHERE source = ?1", source)), None)


def set_watermark(session: Session, source: str, value: str) -> None:
    session.insert(
        "watermarks", [(source, value)], "ON CONFLICT (source) DO UPDATE SET value = excluded.value"
    )
