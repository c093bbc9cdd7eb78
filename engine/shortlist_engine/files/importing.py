"""Stores what a source holds: all of it or nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat
from typing import TYPE_CHECKING

import polars as pl

from shortlist_engine.data.records import Link, Side
from shortlist_engine.files.attributes import describe
from shortlist_engine.files.events import EXPORT, event_blocks
from shortlist_engine.files.links import read_links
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
    blocks = watched(event_blocks(source, options, report, salt))
    if options.dry_run:
        sum(map(len, blocks))
        return report
    first = list(islice(blocks, 1))
    overlap = "repeat" if options.overlap == "ask" and report.format == EXPORT else options.overlap
    written = store.import_events(chain(first, blocks), _name(report, options), overlap)
    report.stored, report.duplicates, report.forgotten = written.stored, written.duplicates, written.forgotten
    report.expired, report.import_id = written.expired, written.import_id
    return _marked(store, report)


def import_attributes(store: Store, side: Side, source: Source, options: ImportOptions = DEFAULTS) -> Report:
    """Import items or users."""
    report = _resumed(store, source, options)
    report.noun = f"{side}s"
    if options.complete and (side == "user" or options.since or options.skip_bad_rows):
        raise report.error("--complete is for a whole catalogue of items, with no --since or --skip-bad-rows")
    ids, attributes, kinds = describe(side, source, options, store.kinds(side), report)
    if options.dry_run:
        return report
    gone = store.forgotten(ids) if side == "user" else set()
    cells = attributes.iter_rows(named=True) if kinds else repeat({}, len(ids))
    # The store leaves `hidden` as it is unless a row has that key.
    filled = ({k: v for k, v in row.items() if v is not None or k == "hidden"} for row in cells)
    rows = (row for row in zip(ids, filled, strict=True) if row[0] not in gone)
    patch = options.patch or "order lines" in report.choices
    if options.complete:
        report.stored, hidden = store.replace_catalogue(rows, kinds, patch, options.force, report.unavailable)
        report.note("Hid {} that the feed lacks.", hidden, "items")
    else:
        report.stored = (store.patch if patch else store.upsert)(side, rows, kinds, report.unavailable)
    report.forgotten = len(gone)
    return _marked(store, report)


def import_links(store: Store, source: Source, options: ImportOptions = DEFAULTS) -> Report:
    side, links, report = read_links(source, options)
    if not options.dry_run:
        gone = store.forgotten({*links["source"], *links["target"]}) if side == "user" else set()
        kept = [Link(*row) for row in links.iter_rows() if gone.isdisjoint(row[:2])]
        report.stored, report.forgotten = store.add_links(side, kept), len(links) - len(kept)
    return report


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
