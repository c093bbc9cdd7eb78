"""Text cut into records and cells.

Polars' CSV reader gives no line numbers, takes only one-byte separators, and cannot set a ragged row aside.
So it reads only well-formed text, and the rest is cut by string kernels, with the quoting of RFC 4180.
A quote inside a cell, as in `12" vinyl` or `"Weird Al" Yankovic`, is just a character.
"""

import re

import polars as pl

from shortlist_engine.files import formulas

_INSIDE = '(?:[^"]|"")*'
_QUOTED = f'"{_INSIDE}"'
_RECORD = pl.col("record")


def lines(text: str, before: int = 0) -> pl.DataFrame:
    """`line`, counting on from `before`, and `record`, its text without the line end."""
    # Behind an empty line, no text can pass for the start of a compressed file, which Polars would unpack.
    return pl.read_lines(f"\n{text}".encode(), name="record").slice(1).with_row_index("line", before + 1)


def _without_backslashes(text: str, separator: str) -> str:
    """Spark and MySQL write a quote inside quotes as `\\"`. Where that shows, it is doubled instead."""
    mark = re.escape(separator)
    opening = rf'(?m)(?:^|(?<={mark}))"'
    if '\\"' in text and re.search(
        rf'{opening}[^"\n]*+(?<=\\)"(?:(?!{mark})[^"\r\n]|"(?:{mark}|\r?$))', text
    ):
        escape = re.compile(r'\\(["\\])')
        cell = rf'{opening}(?:[^"\\]++|\\.)*+"(?={mark}|\r?$)'
        return re.sub(cell, lambda found: escape.sub(lambda e: e[1].replace('"', '""'), found[0]), text)
    return text


def well_formed(text: str, separator: str, width: int, before: int) -> pl.DataFrame | None:
    """`line`, and the cleaned cells as the columns `0`, `1`..., if each line is a record of `width` cells."""
    if len(separator.encode()) > 1 or separator == " " or not 1 < width <= 200 or "\0" in text:
        return None
    mark, whole = pl.escape_regex(separator), pl.Series([text if text.endswith("\n") else text + "\n"])

    def all_cells_are(cell: str) -> bool:
        return whole.str.contains(rf"\A(?:{cell}(?:{mark}{cell}){{{width - 1}}}\r?\n)*\z")[0]

    # Most files have no quote, and no cell with a space at either end or an apostrophe at its start.
    tidy = all_cells_are(rf"""(?:[^\s"'{mark}](?:[^"\r\n{mark}]*[^\s"{mark}])?)?""")
    if not (tidy or all_cells_are(rf'(?:[^"\r\n{mark}]*|"(?:[^"\\\r\n]|""|\\+[^"\\\r\n])*")')):
        return None
    if '"' in text and whole.str.contains(rf'"[^\S\r\n{mark}]|[^\S\r\n{mark}]"')[0]:
        whole = whole.str.replace_all(f'"({_INSIDE})"', '"\0${1}\0"')  # a NUL keeps the spaces inside quotes
    data, schema = b"\n" + whole.cast(pl.Binary)[0], dict.fromkeys(map(str, range(width)), pl.String)
    rows = pl.read_csv(data, has_header=False, separator=separator, schema=schema, skip_lines=1)
    if not tidy:
        rows = pl.DataFrame([_trimmed(cells) for cells in rows])
    rows = rows.select(pl.all().replace("", None)).with_row_index("line", before + 1)
    return rows.filter(pl.any_horizontal(pl.col(schema).is_not_null()))


def _trimmed(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars()
    if not cells.str.contains(r"^[\x00']").any():
        return cells
    return cells.str.strip_chars("\0").to_frame().select(formulas.unguarded(pl.first())).to_series()


def split(text: str, separator: str, before: int = 0) -> pl.LazyFrame:
    """For each record that is not blank: `line`, `cells` as written (see `cleaned`), and `unclosed`.

    That says whether a quote opens a cell and is never closed.
    """
    mark = pl.escape_regex(separator)
    blank = _RECORD.str.contains(rf'^\s*(?:"")?(?:\s*{mark}\s*(?:"")?)*\s*$')
    if separator == " ":
        cells = _RECORD.str.extract_all(rf"{_QUOTED}(?: |$)|\S+")
    else:
        # A plain split is several times as fast, and right unless quotes hold a separator.
        pieces = (_RECORD + separator).str.extract_all(rf"(?s)(?: *{_QUOTED} *|.*?){mark}")
        careful = pieces.list.eval(pl.element().str.strip_suffix(separator))
        cells = pl.when("tangled").then(careful).otherwise(_RECORD.str.split(separator))
    cell = pl.element().str
    broken = cell.contains(rf'^ *"{_INSIDE}$|[\r\n]') & ~cell.contains(rf"^ *{_QUOTED} *$")
    unclosed = pl.when("tangled").then(pl.col("cells").list.eval(broken).list.any()).otherwise(False)
    records = _records(_without_backslashes(text, separator), mark).lazy().filter(~blank)
    return records.with_columns(cells=cells).select(pl.col("line") + before, "cells", unclosed=unclosed)


def _records(text: str, mark: str) -> pl.DataFrame:
    """The lines, joined where a quoted cell spans several.

    A record is `tangled` if a separator or a line end comes between a cell's opening quote and its close.
    """
    opening = rf'(^|{mark}) *"'
    tangled = _RECORD.str.contains(rf"{opening}{_INSIDE}(?:{mark}|[\r\n]|$)")
    records = lines(text).with_columns(tangled=pl.when(_holds('"')).then(tangled).otherwise(False))
    outside_quotes = records.filter("tangled")["record"].str.replace_all(rf"(^|{mark}) *{_QUOTED}", "${1}")
    if not outside_quotes.str.contains(opening).any() and not records.select(_holds("\r").any()).item():
        return records
    joined = pl.Series("record", [text + "\n"]).str.extract_all(
        rf"(?: *{_QUOTED})?(?:{mark} *{_QUOTED}|[^\r\n])*(?:\r\n?|\n)"
    )
    heights = _RECORD.str.count_matches("\n", literal=True).clip(lower_bound=1)
    return (
        joined.explode()
        .to_frame()
        .select(_RECORD.str.strip_chars_end("\r\n"), line=heights.cum_sum() - heights + 1)
        .with_columns(tangled=tangled)
    )


def _holds(character: str) -> pl.Expr:
    return _RECORD.str.contains(character, literal=True)


def cleaned(rows: pl.LazyFrame, *columns: str) -> pl.LazyFrame:
    """Cells without the spaces and quotes around them. Spaces inside quotes stay. An empty cell is null."""
    cell = pl.col(columns)
    quoted = pl.when(cell.str.starts_with('"')).then(cell.str.contains(f"^{_QUOTED}$"))
    inner = cell.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)
    # In steps, since one nested expression would work out each step several times over.
    return (
        rows.with_columns(cell.str.strip_chars())
        .with_columns(pl.when(quoted).then(inner).otherwise(cell))
        .with_columns(formulas.unguarded(cell).replace("", None))
    )


def cleaned_lists(rows: pl.LazyFrame) -> pl.LazyFrame:
    """What `split` gave, with every one of its cells cleaned."""
    cells = cleaned(rows.explode("cells"), "cells")
    return cells.group_by("line", maintain_order=True).agg("cells", pl.col("unclosed").first())


def may_be_escaped(text: str) -> bool:
    """Whether `unescaped` could change any cell of this text."""
    return pl.Series([text]).str.contains(r"""="|'\d|\\\x22""")[0]


def unescaped(cells: pl.Series) -> pl.Series:
    """Without what keeps zeros in a spreadsheet (`="007"`, `'007`), or a backslash before every quote."""
    if cells.str.contains(r"""^="|^'\d|\\\x22""").any():
        cells = cells.str.replace(r"""^(?:="([^"]*)"|'(\d{3,}))$""", "${1}${2}").replace("", None)
        return cells.zip_with(cells.str.contains(r'(?:^|[^\\])"'), cells.str.replace_all(r'\\"', '"'))
    return cells
