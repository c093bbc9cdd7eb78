"""Links between users, or between items."""

from collections.abc import Iterator

import polars as pl

from shortlist_engine.data.records import Side
from shortlist_engine.files.backlog import Backlog
from shortlist_engine.files.headers import LINKS, spells
from shortlist_engine.files.numbers import read_amounts
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.sources import Source, read_blocks
from shortlist_engine.files.table import Table

_PAIR = ["source", "target"]


def gather_links(source: Source, options: ImportOptions, report: Report, backlog: Backlog) -> Side:
    """Read and check all links into `backlog`, and return what they join."""
    for links in read_blocks(source, LINKS, options, report, _links):
        backlog.add(links)
    if "source" not in report.choices:
        raise report.error("it holds no rows")
    return _side(options, report)


def link_blocks(backlog: Backlog) -> Iterator[pl.DataFrame]:
    """Source, target and weight. Reversed links go first, so that a given one keeps its weight."""
    for reversed_ in (True, False):
        yield from (links.filter(reversed=reversed_).drop("reversed") for links in backlog)


def _side(options: ImportOptions, report: Report) -> Side:
    of_items = any(spells(report.choices[end], "*({item}|sku|asin|isbn)*") for end in _PAIR)
    return options.between or ("item" if of_items else "user")


def _links(table: Table) -> pl.DataFrame:
    report, roles = table.report, LINKS.assign(table)
    ends = {end: table.used(roles[end], end, table.ids(roles[end])) for end in _PAIR}
    weights = pl.repeat(1.0, len(table.frame), eager=True)
    if column := roles.get("weight"):
        weights = table.used(column, "weight", read_amounts(table, column)).fill_null(1.0)
        table.reject(weights <= 0, "is not above 0", table.frame[column])
    rows = table.sound(pl.DataFrame({**ends, "weight": weights}).with_columns(reversed=False))

    side, links = _side(table.options, report), rows.filter(pl.col("source") != pl.col("target"))
    report.note(f"Dropped {{}} with the same {side} at both ends.", len(rows) - len(links), "links")
    if table.options.both_ways:
        links = pl.concat([links.with_columns(source="target", target="source", reversed=True), links])
    links = links.unique(_PAIR, keep="last", maintain_order=True)
    report.noun, report.read = f"{side} links", report.read - len(rows) + len(links)
    return links
