"""A source is read and checked whole, and then stored in one write: all of it or nothing."""

from __future__ import annotations

from itertools import repeat
from typing import TYPE_CHECKING

from shortlist_engine.data.records import Link, Side
from shortlist_engine.files.attributes import read_attributes
from shortlist_engine.files.events import read_events
from shortlist_engine.files.links import read_links
from shortlist_engine.files.options import DEFAULTS, ImportOptions
from shortlist_engine.files.report import Report

if TYPE_CHECKING:
    from shortlist_engine.files.sources import Source
    from shortlist_engine.store import Store


def import_events(store: Store, source: Source, options: ImportOptions = DEFAULTS) -> Report:
    events, report = read_events(source, options)
    if not options.dry_run:
        written = store.import_events(events)
        report.stored, report.duplicates = written.stored, written.duplicates
        report.forgotten = written.forgotten
    return report


def import_attributes(store: Store, side: Side, source: Source, options: ImportOptions = DEFAULTS) -> Report:
    """Import items or users."""
    (ids, attributes, kinds), report = read_attributes(side, source, options, store.kinds(side))
    if not options.dry_run:
        cells = attributes.iter_rows(named=True) if kinds else repeat({}, len(ids))
        filled = ({name: value for name, value in row.items() if value is not None} for row in cells)
        write = store.patch if options.patch else store.upsert
        gone = store.forgotten(ids) if side == "user" else set()
        rows = (row for row in zip(ids, filled, strict=True) if row[0] not in gone)
        report.stored, report.forgotten = write(side, rows, kinds), len(gone)
    return report


def import_links(store: Store, source: Source, options: ImportOptions = DEFAULTS) -> Report:
    side, links, report = read_links(source, options)
    if not options.dry_run:
        gone = store.forgotten({*links["source"], *links["target"]}) if side == "user" else set()
        kept = [Link(*row) for row in links.iter_rows() if gone.isdisjoint(row[:2])]
        report.stored, report.forgotten = store.add_links(side, kept), len(links) - len(kept)
    return report
