"""Links between users, or between items."""

import polars as pl

from shortlist_engine.data.records import Side
from shortlist_engine.files.headers import LINKS, spells
from shortlist_engine.files.numbers import read_amounts
from shortlist_engine.files.options import DEFAULTS, ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.sources import Source, new_report, open_tables
from shortlist_engine.files.table import Table


def read_links(source: Source, options: ImportOptions = DEFAULTS) -> tuple[Side, pl.DataFrame, Report]:
    """What the links join, and a frame of distinct pairs: source, target, weight."""
    report = new_report(source, options)
    if not (tables := list(open_tables(source, LINKS, options, report))):
        raise report.error("it holds no rows")
    table = Table.joined(tables)
    roles = LINKS.assign(table)
    ends = {end: table.used(roles[end], end, table.ids(roles[end])) for end in ("source", "target")}
    of_items = any(spells(roles[end], "*({item}|sku|asin|isbn)*") for end in ends)
    side: Side = options.between or ("item" if of_items else "user")
    report.noun = f"{side} links"

    weights = pl.repeat(1.0, len(table.frame), eager=True)
    if column := roles.get("weight"):
        weights = table.used(column, "weight", read_amounts(table, column)).fill_null(1.0)
        table.reject(weights <= 0, "is not above 0", table.frame[column])
    links = table.sound(pl.DataFrame({**ends, "weight": weights}))
    loops = links["source"] == links["target"]
    report.note(f"Dropped {{}} with the same {side} at both ends.", loops.sum(), "links")
    links = links.filter(~loops)
    if options.both_ways:
        # The reversed ones go first, so that a link that the file gives keeps its own weight.
        links = pl.concat([links.select(source="target", target="source", weight="weight"), links])
    links = links.unique(["source", "target"], keep="last", maintain_order=True)
    report.read = len(links)
    return side, links, report
