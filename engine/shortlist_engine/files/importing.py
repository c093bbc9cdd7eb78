"""Stores what a source holds: all of it or nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import TYPE_CHECKING

import polars as pl

from shortlist_engine.data.records import Attributes, Link, Side
from shortlist_engine.files.attributes import ID, AttributeReader
from shortlist_engine.files.backlog import Backlog
from shortlist_engine.files.events import EXPORT, event_blocks
from shortlist_engine.files.links import gather_links, link_blocks
from shortlist_engine.files.options import DEFAULTS, ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.sources import Source, new_report

if TYPE_CHECKING:
    from shortlist_engine.store import Store

_BLOCKS_AT_ONCE = 8  # some hundred thousand events


def import_events(
    store: Store,
    source: Source,
    options: ImportOptions = DEFAULTS,
    watch: Callable[[pl.DataFrame], None] = lambda _: None,
) -> Report:
    """`watch` is called with the events as they are read, some at a time."""
    report = _resumed(store, source, options)

    def watched(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        while some := list(islice(blocks, _BLOCKS_AT_ONCE)):
            events = pl.concat(some)
            if options.since and len(events) and not events["time"].count() + events["event_id"].count():
                raise report.error("--since needs a time or an event_id, to tell new rows from old ones")
            watch(events)
            yield events

    salt = f"{store.sequence()}\0" if options.overlap == "new" else ""
    blocks = watched(event_blocks(source, options, report, salt, store.standing_purchases))
    if options.dry_run:
        sum(map(len, blocks))
        return report
    blocks = _begun(blocks)
    overlap = "repeat" if options.overlap == "ask" and report.format == EXPORT else options.overlap
    written = store.import_events(blocks, _name(report, options), overlap)
    report.stored, report.duplicates, report.forgotten = written.stored, written.duplicates, written.forgotten
    report.expired, report.import_id = written.expired, written.import_id
    return _marked(store, report)


def import_attributes(store: Store, side: Side, source: Source, options: ImportOptions = DEFAULTS) -> Report:
    """Import items or users."""
    report = _resumed(store, source, options)
    report.noun = f"{side}s"
    if options.complete and (side == "user" or options.since or options.skip_bad_rows):
        raise report.error("--complete is for a whole catalogue of items, with no --since or --skip-bad-rows")
    with closing(Backlog()) as backlog:
        reader = AttributeReader(side, source, options, store.kinds(side), report, backlog)
        if options.dry_run:
            sum(map(len, reader.rows()))
            return report

        def kept(frame: pl.DataFrame) -> Iterator[tuple[str, Attributes]]:
            gone = store.forgotten(frame[ID]) if side == "user" else set()
            report.forgotten += len(gone)
            for row in frame.iter_rows(named=True):
                if (id_ := row.pop(ID)) not in gone:
                    # The store leaves `hidden` as it is unless a row has that key.
                    yield (
                        id_,
                        {name: cell for name, cell in row.items() if cell is not None or name == "hidden"},
                    )

        rows, kinds = chain.from_iterable(map(kept, _begun(reader.rows()))), reader.kinds
        patch = options.patch or reader.from_orders
        if options.complete:
            report.stored, hidden = store.replace_catalogue(
                rows, kinds, patch, options.force, reader.unavailable
            )
            report.note("Hid {} that the feed lacks.", hidden, "items")
        else:
            report.stored = (store.patch if patch else store.upsert)(side, rows, kinds, reader.unavailable)
    return _marked(store, report)


def import_links(store: Store, source: Source, options: ImportOptions = DEFAULTS) -> Report:
    report = new_report(source, options)

    def kept(links: pl.DataFrame) -> Iterator[Link]:
        gone = store.forgotten(pl.concat([links["source"], links["target"]])) if side == "user" else set()
        erased = links["source"].is_in(gone) | links["target"].is_in(gone)
        report.forgotten += int(erased.sum())
        return map(Link._make, links.filter(~erased).iter_rows())

    with closing(Backlog()) as backlog:
        side = gather_links(source, options, report, backlog)
        if not options.dry_run:
            report.stored = store.add_links(side, chain.from_iterable(map(kept, link_blocks(backlog))))
    return report


def _begun(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """With the first one read already, so that most bad sources are refused before the store is locked."""
    return chain(list(islice(frames, 1)), frames)


def _name(report: Report, options: ImportOptions) -> str:
    return report.source if options.query else report.source.rstrip("/").rpartition("/")[2]


def _resumed(store: Store, source: Source, options: ImportOptions) -> Report:
    report = new_report(source, options)
    if options.since and not options.query:
        raise report.error("--since goes with --query")
    if options.since and (watermark := store.watermark(report.source)):
        report.choices["watermark"] = watermark
        report.note(f"Went on from where {options.since} was {watermark}.")
    return report


def _marked(store: Store, report: Report) -> Report:
    if watermark := report.choices.get("new watermark"):
        store.set_watermark(report.source, watermark)
    return report
