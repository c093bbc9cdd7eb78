"""Files with a list of ids on each line: baskets, or a user followed by their items."""

import re
from collections.abc import Iterable, Iterator

from shortlist_engine.files import records
from shortlist_engine.files.delimited import (
    SAMPLE_CHARACTERS,
    SEPARATORS,
    delimited_tables,
    rows_below,
    top_rows,
)
from shortlist_engine.files.headers import Layout, squeezed
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.table import Table

_HEADING = re.compile(r"(user|item|product|basket|transaction)(id)?s?\d*")
# A basket may well hold a `book` and a `cart`, so a header has to be plainer than that.
_ITEM_COLUMN = re.compile(r"item|product|sku|.+(id|code)")


def list_tables(
    top: str, blocks: Iterable[tuple[int, str]], layout: Layout, options: ImportOptions, report: Report
) -> Iterator[Table]:
    """The one column `items`. Or a table of baskets with a row for each item, if the header says so."""
    top = top[:SAMPLE_CHARACTERS]
    separator = options.separator or _separator(top, options, report)
    first_line, names = next(iter(top_rows(top, separator, options).items()), (0, []))
    items = layout.matches("item", names, options.map)
    tabular = layout.named(names, options.map) > 1 and _ITEM_COLUMN.fullmatch(squeezed(items[0]))
    if options.columns or options.map or (tabular and options.lines == "baskets"):
        yield from delimited_tables(top, blocks, layout, options, report)
        return

    header_line = options.header_line or 0
    # Items that are simply called item1 and item2 turn up again below.
    headings = [_HEADING.fullmatch(squeezed(name)) and top.count(name) == 1 for name in names if name]
    if options.header_line is None and headings and all(headings):
        header_line = first_line
        report.note(f"Took line {header_line} as a header. If it is data, pass --header-line 0.")
    report.separator = separator
    for before, text in blocks:
        rows = records.cleaned_lists(records.split(text, separator, before)).collect(engine="streaming")
        rows = rows_below(rows, header_line, report)
        yield Table(rows.select(items="cells"), options, report, rows["line"])


def _separator(top: str, options: ImportOptions, report: Report) -> str:
    """The one that most lines hold. Names hold spaces too, so a space separates only as a last resort."""
    lines = [line.strip(" ") for line in top.splitlines()]
    best = max(
        (mark for mark in SEPARATORS if mark != " "), key=lambda mark: sum(mark in line for line in lines)
    )
    rests = "\n".join(line.partition(best)[2].strip() for line in lines)
    if options.lines == "sequences" and best not in rests:
        for inner in (mark for mark in SEPARATORS if mark in rests):
            raise report.error(f"both {best!r} and {inner!r} could separate the items; pass --separator")
    if best in top:
        return best
    named_csv = re.search(r"(?i)\.[ct]sv(\.\w+)?$", report.part or report.source)
    one_name_a_line = named_csv and re.search(r"[^\d\s]", top)
    return "," if options.lines == "baskets" and one_name_a_line else " "
