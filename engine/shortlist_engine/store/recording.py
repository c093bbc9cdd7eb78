"""Live events: checked by the caller's thread, then committed together with those of other threads."""

import time
from collections.abc import Sequence

from shortlist_engine.data import validation
from shortlist_engine.data.records import Event, Written
from shortlist_engine.store import blocks, entities, tombstones
from shortlist_engine.store.database import Database, Row, Session
from shortlist_engine.store.group_commit import GroupCommit

# A live event dated longer than this before its user's erasure is old history sent again, not a late clock.
CLOCK_SKEW_SECONDS = 300
_USER, _ITEM, _TIME, _ID = map(Event._fields.index, ("user", "item", "time", "event_id"))


class Recorder:
    def __init__(self, database: Database) -> None:
        self._group = GroupCommit(database, _write)

    def record(self, events: Sequence[Event]) -> Written:
        if not events:
            return Written(0)
        columns = validation.event_columns(events)
        now = f"{time.time():.6f}"  # as text, so that it is formatted once
        columns["time"] = [now if given is None else given for given in columns["time"]]
        return self._group.commit(list(zip(*columns.values(), strict=True)))


def known_ids(session: Session, event_ids: list[str]) -> list[str]:
    return session.column("SELECT id FROM event_ids WHERE id IN ?1", event_ids) if event_ids else []


def _write(session: Session, batches: list[list[Row]]) -> list[Written]:
    everything = [row for batch in batches for row in batch]
    erased = tombstones.find(session, (row[_USER] for row in everything))
    resent = [row[_ID] for row in everything if row[_USER] in erased and row[_ID]] if erased else []
    erased_ids = tombstones.find(session, resent, "event") if resent else {}
    seen = set(known_ids(session, [row[_ID] for row in everything if row[_ID]]))

    new, new_ids, results = [], [], []
    for batch in batches:
        duplicates = forgotten = 0
        for row in batch:
            event_id, tombstone = row[_ID], erased.get(row[_USER])
            if tombstone and (event_id in erased_ids or _predates(row, tombstone)):
                forgotten += 1
            elif event_id in seen:
                duplicates += 1
            else:
                new.append(row)
                if event_id:
                    seen.add(event_id)
                    new_ids.append(event_id)
        results.append(Written(len(batch) - duplicates - forgotten, duplicates, forgotten))

    if new:
        first = blocks.append(session, new)
        session.insert("event_ids", zip(new_ids))
        entities.name_items(session, {row[_ITEM] for row in new}, first)
    return results


def _predates(row: Row, tombstone: tombstones.Tombstone) -> bool:
    return float(row[_TIME]) < tombstone.erased - CLOCK_SKEW_SECONDS
