"""Text cut into records and cells.

Polars' CSV reader gives no line numbers, takes only one-byte separators, and cannot set a ragged row aside.
So this uses its string kernels, with the quoting of RFC 4180. A quote inside a cell, as in `12" vinyl` or
`"Weird Al" Yankovic`, is just a character.
"""

import polars as pl

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import formulas

_QUOTED = r'"(?:[^"]|"")*"'


def split(text: str, separator: str) -> pl.DataFrame:
    """`line` and `cells` for each record that is not blank. The cells are as written: see `cleaned`."""
    mark = pl.escape_regex(separator)
    record = pl.col("record")
    heights = record.str.count_matches("\n", literal=True).clip(lower_bound=1)
    records = (
        _records(text, mark)
        .to_frame()
        .select(record.str.strip_chars_end("\r\n"), line=heights.cum_sum() - heights + 1)
        .filter(~record.str.contains(rf'^\s*(?:"")?(?:\s*{mark}\s*(?:"")?)*\s*$'))
    )
    if separator == " ":
        return records.select("line", cells=record.str.extract_all(rf"{_QUOTED}(?: |$)|\S+"))

    # Most records hold no quote, and a plain split is several times as fast.
    quoted = record.str.contains('"', literal=True)
    cells = (record + separator).str.extract_all(rf"(?s)(?: *{_QUOTED} *|.*?){mark}")
    plain = records.filter(~quoted).select("line", cells=record.str.split(separator))
    rest = records.filter(quoted).select(
        "line", cells=cells.list.eval(pl.element().str.strip_suffix(separator))
    )
    return pl.concat([plain, rest]).sort("line") if len(rest) else plain


def _records(text: str, mark: str) -> pl.Series:
    """The lines, joined where a quoted cell spans several."""
    whole = pl.Series("record", [text])
    lines = whole.str.split("\n").explode()
    opening = rf'(^|{mark}) *"'
    doubtful = lines.filter(lines.str.contains(rf'{opening}(?:[^"]|"")*$')) if '"' in text else lines.clear()
    unclosed = doubtful.str.replace_all(rf"(^|{mark}) *{_QUOTED}", "${1}").str.contains(opening)
    if not unclosed.any() and ("\r" not in text or text.count("\r") == text.count("\r\n")):
        return lines
    return (
        (whole + "\n")
        .str.extract_all(rf"(?: *{_QUOTED})?(?:{mark} *{_QUOTED}|[^\r\n])*(?:\r\n?|\n)")
        .explode()
    )


def check_quotes(records: pl.DataFrame, source: str) -> None:
    """A quote that is never closed hides where its row ends, so the row cannot even be skipped."""
    cell = pl.col("cells")
    opened = records.explode("cells").filter(cell.str.contains('"', literal=True))
    unclosed = opened.filter(
        cell.str.contains(r'^ *"(?:[^"]|"")*$|[\r\n]') & ~cell.str.contains(rf"^ *{_QUOTED} *$")
    )
    if len(unclosed):
        raise InvalidInput(
            f"{source}: line {unclosed['line'][0]}: a quote opens a cell and is not closed;"
            " close it, or remove it"
        )


def cleaned(cells: pl.Series) -> pl.Series:
    """Cells without the spaces and quotes around them. Spaces inside quotes stay. An empty cell is null."""
    cells = cells.str.strip_chars()
    if cells.str.starts_with('"').any():
        inner = cells.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
        cells = inner.zip_with(cells.str.contains(f"^{_QUOTED}$").fill_null(False), cells)
    return formulas.unguarded(cells).replace("", None)
