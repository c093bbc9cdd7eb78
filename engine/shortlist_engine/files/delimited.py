"""CSV and its kin: finds the separator and the header, and lays the cells out as columns of text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from shortlist_engine import limits
from shortlist_engine.errors import counted
from shortlist_engine.files import records
from shortlist_engine.files.headers import UNUSED, Layout, is_unnamed, squeezed, unnamed
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.table import Table

# Of two that fit equally well the first wins, since cells may hold decimal commas, lists and spaces.
SEPARATORS = ("\t", "::", ";", ",", "|", " ")
SAMPLE_CHARACTERS = 1 << 18
_SAMPLE_ROWS = 200
_TITLE_ROWS = 30


class _Shape(NamedTuple):
    """The top of a file, as one separator cuts it."""

    separator: str
    header_line: int  # or 0
    header: list[str]
    width: int
    merit: tuple[float, ...]


def delimited_tables(
    top: str, blocks: Iterable[tuple[int, str]], layout: Layout, options: ImportOptions, report: Report
) -> Iterator[Table]:
    shape = _best_shape(top[:SAMPLE_CHARACTERS], layout, options)
    names, report.separator = _names(shape, options, report), shape.separator
    for before, text in blocks:
        if (rows := records.well_formed(text, shape.separator, len(names), before)) is not None:
            rows = rows.with_columns(width=len(names), overflows=False, unclosed=False)
        else:
            rows = records.split(text, shape.separator, before).collect(engine="streaming")
            if len(rows) * len(names) > 2 * len(text) + 1e6:  # before they are padded to that width
                raise report.error(f"most rows have fewer than {len(names)} cells")
            rows = _laid_out(rows.lazy(), len(names)).collect(engine="streaming")
        table = _table(rows_below(rows, shape.header_line, report), names, shape, options, report)
        if records.may_be_escaped(text) and not table.exported:
            table.frame = pl.DataFrame([records.unescaped(cells) for cells in table.frame])
        yield table


def _table(
    rows: pl.DataFrame, names: list[str], shape: _Shape, options: ImportOptions, report: Report
) -> Table:
    frame = pl.DataFrame({name: rows[str(i)] for i, name in enumerate(names)})
    # Exports that were joined end to end repeat their header.
    again = [pl.col(name).eq_missing(cell or None) for name, cell in zip(names, shape.header, strict=False)]
    if again and (repeats := frame.select(pl.all_horizontal(again)).to_series()).any() and len(again) > 1:
        report.note("Passed over {} of the header.", repeats.sum(), "repeats")
        frame, rows = frame.filter(~repeats), rows.filter(~repeats)

    # A spreadsheet pads its export with columns that hold nothing.
    padding = [name for name in names if is_unnamed(name) and frame[name].is_null().all()]
    table = Table(frame.drop(padding), options, report, rows["line"])
    needed = max((i + 1 for i, name in enumerate(names) if name not in padding), default=0)
    # A missing or extra cell shifts the ones after it into the wrong columns.
    mend = "give every column one, even if empty"
    table.reject(rows["width"] < needed, f"the row has fewer than {needed} cells; {mend}")
    mend = "put quotes around a cell that holds the separator"
    table.reject(rows["overflows"], f"the row has more than {counted(len(names), 'cells')}; {mend}")
    return table


def _laid_out(rows: pl.LazyFrame, width: int) -> pl.LazyFrame:
    """The cells as the columns `0`, `1`..., with each row's `width` and whether it `overflows` them."""
    cells = pl.col("cells").list
    columns = {str(i): cells.get(i, null_on_oob=True) for i in range(width)}
    beyond = pl.when(cells.len() > width).then(cells.slice(width).list.join(""))
    rows = rows.with_columns(**columns, width=cells.len(), overflows=beyond.str.contains(r'[^\s"]'))
    return records.cleaned(rows.drop("cells"), *columns)


def rows_below(rows: pl.DataFrame, header_line: int, report: Report) -> pl.DataFrame:
    if rows["unclosed"].any():  # that hides where the row ends, so it cannot even be skipped
        line = rows.filter("unclosed")["line"][0]
        raise report.error(f"line {line}: a quote opens a cell and is not closed; close it, or remove it")
    above = (rows["line"] < header_line).sum()
    report.note(f"Passed over {{}} above the header on line {header_line}.", above, "lines")
    return rows.slice(int((rows["line"] <= header_line).sum()))


def top_rows(top: str, separator: str, options: ImportOptions) -> dict[int, list[str]]:
    """The cells of the first rows, by line."""
    sample = records.split(top, separator).filter(pl.col("line") >= (options.header_line or 0))
    rows = records.cleaned_lists(sample.head(_SAMPLE_ROWS)).select("line", "cells").collect()
    return {line: [cell or "" for cell in cells] for line, cells in rows.iter_rows()}


def _best_shape(top: str, layout: Layout, options: ImportOptions) -> _Shape:
    separators = [options.separator] if options.separator else SEPARATORS
    shapes = [_shape(top, mark, layout, options) for mark in separators if mark in top or mark == ","]
    return max(shapes or [_shape(top, separators[0], layout, options)], key=lambda shape: shape.merit)


def _shape(top: str, separator: str, layout: Layout, options: ImportOptions) -> _Shape:
    rows = top_rows(top, separator, options)
    if not rows:
        return _Shape(separator, 0, [], 0, ())
    widths = Counter(map(len, rows.values()))
    width = max(widths, key=lambda width: (widths[width], width))
    line = _header_line(rows, width, layout, options) if options.header_line is None else options.header_line
    header = rows.get(line, [])
    wanted = len(options.columns or ())
    if header:
        width = len(header)
    elif width < wanted and widths[wanted]:
        width = wanted
    body = [row for at, row in rows.items() if at >= line]
    even = sum(len(row) == width for row in body) / len(body)
    # A title such as `Item list` names a role when cut at spaces, so there the rows must bear it out.
    named = layout.named(header, options.map) if separator != " " or even == 1 else 0
    merit = (named, width >= wanted, width > 1 and (separator != " " or not named), round(even, 1))
    return _Shape(separator, line, header, width, (*merit, width == wanted))


def _header_line(rows: dict[int, list[str]], width: int, layout: Layout, options: ImportOptions) -> int:
    """The header is the first row that fills its columns, unless another names the roles better."""
    top = dict(list(rows.items())[:_TITLE_ROWS])
    filled = {line: sum(map(bool, row)) for line, row in top.items()}
    full = max((filled[line] for line, row in top.items() if len(row) == width), default=0)
    first_full = next(line for line in top if filled[line] >= full)
    if options.columns:
        known = (line for line in top if line <= first_full and _heads(top[line], layout, options))
        return next(known, first_full if _only_words(top, first_full) else 0)
    # Further down, one word such as `book` is more likely a value than a column's name.
    named = {
        line: layout.named(row, options.map) for line, row in top.items() if filled[line] >= min(full, 2)
    }
    headers = [line for line, roles in named.items() if roles > (line > first_full)]
    return max(headers, key=lambda line: (named[line], len(top[line]) == width), default=first_full)


def _heads(row: list[str], layout: Layout, options: ImportOptions) -> bool:
    """Whether a row is a header, when --columns has said what the columns hold."""
    names = [cell for cell, name in zip(row, options.columns or (), strict=False) if name not in UNUSED]
    given = [name for name in options.columns or () if name not in UNUSED]
    if len(names) < len(given):
        return False
    # Only the cells above ids are telling: an attribute's value may be any word.
    return any(
        layout.matches(role, [name], {})
        and (squeezed(cell) == squeezed(name) or any(layout.matches(r, [cell], {}) for r in layout.roles))
        for cell, name in zip(names, given, strict=True)
        for role in set(layout.roles) - {"type"}
    )


def _only_words(rows: dict[int, list[str]], line: int) -> bool:
    """Whether a row has no digit at all, above rows that each start with a number."""
    below = [row[0] for at, row in rows.items() if at > line]
    return len(below) > 1 and all(map(str.isdigit, below)) and not re.search(r"\d", "".join(rows[line]))


def _names(shape: _Shape, options: ImportOptions, report: Report) -> list[str]:
    given = options.columns or shape.header
    if not shape.width:
        raise report.error("the file holds no rows")
    limits.check(f"{report.source}: the number of columns", shape.width, limits.ATTRIBUTES + 1)
    if len(given) > shape.width:
        mend = "name fewer, or pass --separator"
        raise report.error(f"--columns names {len(given)} columns, but the rows have {shape.width}; {mend}")
    if options.columns:
        report.note(
            f"Took line {shape.header_line} as a header. If it is data, pass --header-line 0."
            if shape.header_line
            else "Took the first line as data. If it is a header, pass --header-line 1."
        )
    names: list[str] = []
    for position, name in enumerate(given + [""] * (shape.width - len(given)), 1):
        # A repeated name gets a suffix that its spelling ignores, so that two `user` columns are refused.
        name = unnamed(position) if name in UNUSED else name
        names.append(f"{name} ({position})" if name in names else name)
    return names
