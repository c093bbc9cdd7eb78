"""Deletes some of the events: chosen ones, those of an import, or those that are too old to keep."""

from collections.abc import Callable, Iterable
from itertools import chain

from shortlist_engine.data.records import EventSelection
from shortlist_engine.errors import NotFound
from shortlist_engine.store import blocks, entities, lineage, lines, tombstones
from shortlist_engine.store.blocks import NO_TIME, Block
from shortlist_engine.store.database import Database, Session, batches
from shortlist_engine.store.lines import Line

_EXPIRED_BLOCKS = 2_000  # in one transaction, so that other writes get their turn


class _Deletion:
    """What one transaction has deleted, and the bookkeeping that follows from it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.events = 0
        self.user_ids: set[str] = set()
        self.item_ids: set[str] = set()

    def trim(self, found: Iterable[Block], chosen: Callable[[Line], bool]) -> None:
        for block in found:
            own = list(lines.decode([block.lines]))
            if gone := list(filter(chosen, own)):
                blocks.rewrite(self._session, block, [line for line in own if not chosen(line)])
                self.note(lines.encode(gone))

    def note(self, texts: Iterable[str]) -> None:
        columns = lines.decode_columns(texts)
        self.events += len(columns["user"])
        self.user_ids.update(columns["user"])
        self.item_ids.update(columns["item"])
        if event_ids := list(filter(None, columns["event_id"])):
            self._session.run("DELETE FROM event_ids WHERE id IN ?1", event_ids)

    def finish(self, tell_servers: bool = True) -> None:
        if not self.events:
            return
        sequence = self._session.advance(events=-self.events)
        self._session.run("UPDATE state SET scrubbed = -1")
        for user_ids in batches(self.user_ids):
            blocks.disenrol(self._session, user_ids)
            if tell_servers:
                tombstones.mark(self._session, user_ids, "trimmed", sequence)


def delete_events(database: Database, selection: EventSelection, dry_run: bool) -> int:
    chosen = _test(selection)

    def candidates(session: Session, after: int) -> Iterable[Block]:
        if selection.user is not None:
            return blocks.of_user(session, selection.user)
        until = NO_TIME if selection.until is None else selection.until
        rows = session.stream("SELECT * FROM blocks WHERE sequence > ?1 AND earliest <= ?2", after, until)
        return map(Block._make, chain.from_iterable(rows))

    # The search may read every block, so it holds up no write.
    with database.reading() as session:
        searched = session.value("SELECT sequence FROM state")
        counts = {
            block.sequence: count
            for block in candidates(session, 0)
            if (count := sum(map(chosen, lines.decode([block.lines]))))
        }
    if dry_run or not counts:
        return sum(counts.values())
    with database.writing() as session:
        deletion = _Deletion(session)
        deletion.trim(blocks.numbered(session, counts), chosen)
        deletion.trim(list(candidates(session, searched)), chosen)
        deletion.finish()
        if selection.user is None:
            lineage.restart_workers(session)
    if selection.user is None:
        _withdraw_unnamed(database, deletion.item_ids)
    return deletion.events


def undo_import(database: Database, import_id: int) -> int:
    with database.writing() as session:
        found = session.run("SELECT source, first, undone FROM imports WHERE id = ?1", import_id)
        if not found:
            raise NotFound(f"there is no import {import_id}; `shortlist imports` lists them")
        [(source, first, undone)] = found
        if undone:
            return 0
        deletion, own = _Deletion(session), "FROM blocks WHERE sequence >= ?1 AND import_id = ?2"
        for rows in session.stream(f"SELECT lines {own}", first, import_id):
            deletion.note(text for (text,) in rows)
        session.run(f"DELETE {own}", first, import_id)
        deletion.finish()
        session.run("UPDATE imports SET undone = 1 WHERE id = ?1", import_id)
        session.run("DELETE FROM watermarks WHERE source = ?1", source)
        lineage.restart_workers(session)
        introduced = session.column("SELECT id FROM items WHERE sequence >= ?1 AND created >= ?1", first)
    _withdraw_unnamed(database, deletion.item_ids.intersection(introduced))
    return deletion.events


def expire(database: Database, before: float) -> int:
    with database.reading() as session:
        due = session.column("SELECT sequence FROM blocks WHERE earliest < ?1", before)
    chosen, events, item_ids = _test(EventSelection(until=before)), 0, set[str]()
    for numbers in batches(due, _EXPIRED_BLOCKS):
        with database.writing() as session:
            deletion = _Deletion(session)
            deletion.trim(blocks.numbered(session, numbers), chosen)
            # Servers would drop what the snapshot knows of a large share of their users every day.
            deletion.finish(tell_servers=False)
        events += deletion.events
        item_ids |= deletion.item_ids
    _withdraw_unnamed(database, item_ids)
    return events


def scrub(database: Database) -> None:
    [(erasure, scrubbed)] = database.query("SELECT erasure, scrubbed FROM state")
    if scrubbed < erasure:
        database.scrub()
        with database.writing() as session:
            session.run("UPDATE state SET scrubbed = ?1 WHERE scrubbed < ?1", erasure)


def _test(selection: EventSelection) -> Callable[[Line], bool]:
    exact = {"item": selection.item, "group": selection.group, "event_id": selection.event_id}
    wanted = [(lines.FIELDS.index(name), value) for name, value in exact.items() if value is not None]
    type_at, type_ = lines.FIELDS.index("type"), selection.type and selection.type.lower()
    since = -NO_TIME if selection.since is None else selection.since
    until = NO_TIME if selection.until is None else selection.until
    any_time = selection.since is None and selection.until is None

    def chosen(line: Line) -> bool:
        for index, value in wanted:
            if line[index] != value:
                return False
        if type_ and line[type_at].lower() != type_:
            return False
        return any_time or (line[lines.TIME] != "" and since <= float(line[lines.TIME]) < until)

    return chosen


def _withdraw_unnamed(database: Database, item_ids: set[str]) -> None:
    """Take out of the catalogue those of these items that were never described and have no event left."""

    def spare_those_named(session: Session, after: int) -> None:
        for rows in session.stream("SELECT lines FROM blocks WHERE sequence > ?1", after):
            unnamed.difference_update(lines.decode_columns(text for (text,) in rows)["item"])
            if not unnamed:
                return

    sql = f"SELECT id, created FROM items WHERE id IN ?1 AND deleted = 0 AND listing = {entities.NAMED}"
    with database.reading() as session:
        searched = session.value("SELECT sequence FROM state")
        created = dict(row for some in batches(item_ids) for row in session.run(sql, some))
        if unnamed := set(created):
            spare_those_named(session, min(created.values()) - 1)
    if unnamed:
        with database.writing() as session:
            spare_those_named(session, searched)
            entities.withdraw_items(session, list(unnamed))
