"""Numbers as people write them: `1234.5`, `1.234,5`, `1 234,50 €`, `(5)`."""

import polars as pl

from shortlist_engine.data.validation import bound
from shortlist_engine.files.headers import pattern
from shortlist_engine.files.table import Table, as_text

# How spreadsheets, R and databases write "no value". They mean that only among numbers, dates and booleans.
_MISSING = r"(?i)^(?:na|#?n/a|null|none|\\n|-|)$"
SAMPLE_CELLS = 2000  # enough to tell what a column holds
_STYLES = {"point": (".", ","), "comma": (",", ".")}
_CURRENCY = rf"(\p{{Sc}}|{pattern('{currency}').upper()})"
_GAP = "[ \u00a0\u202f'’]"


def present(cells: pl.Series) -> pl.Series:
    """Text without the spaces around it, and null where it stands for no value."""
    cells = as_text(cells).str.strip_chars()
    return cells.set(cells.str.contains(_MISSING).fill_null(False), None)


def readable(cells: pl.Series) -> pl.Series:
    """Which cells of text are numbers, with either decimal mark."""
    cells = _bare(cells)
    return _parsed(cells, "point").is_not_null() | _parsed(cells, "comma").is_not_null()


def most(mask: pl.Series) -> bool:
    return 2 * mask.sum() > len(mask)


def read_numbers(table: Table, column: str, mend: str = "") -> pl.Series:
    """Finite floats, and null for no value. Other cells make their rows bad."""
    numbers, cells = numbers_in(table, column), table.frame[column]
    if numbers.null_count() > cells.null_count():
        table.reject(numbers.is_null() & present(cells).is_not_null(), f"is not a number{mend}", cells)
    table.reject(~numbers.is_finite(), "is not a finite number", cells)
    return numbers


def numbers_in(table: Table, column: str) -> pl.Series:
    """Floats, and null for a cell that is no number. The decimal mark is the one that reads more of them."""
    cells, choices, choice = table.frame[column], table.report.choices, f"{column}'s decimal mark"
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    cells, style = table.text(column), table.options.decimal or choices.get(choice)
    # A spreadsheet separates by semicolons where the comma is the decimal mark.
    expects_commas = style == "comma" or (table.report.separator == ";" and not style)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count() and not expects_commas:
        if not style and cells.str.contains(".", literal=True).any():
            choices[choice] = "point"
        return numbers
    bare = _bare(present(cells))
    if style:
        return _parsed(bare, style)
    point, comma = _parsed(bare, "point"), _parsed(bare, "comma")
    if point.null_count() != comma.null_count():
        choices[choice] = "point" if point.null_count() < comma.null_count() else "comma"
    elif (doubt := (point != comma) & (bare.str.contains(",", literal=True) | expects_commas)).any():
        table.look_ahead(choice)
        if choice not in choices:
            why = "could be read two ways; pass --decimal point or --decimal comma"
            raise table.refusal(doubt, why, cells)
    return comma if choices.get(choice) == "comma" else point


def read_amounts(table: Table, column: str) -> pl.Series:
    """Numbers that models compute with, which the store keeps within a bound."""
    numbers, (largest, why) = read_numbers(table, column), bound("value")
    table.reject(numbers.abs() > largest, why, table.frame[column])
    return numbers


def _bare(cells: pl.Series) -> pl.Series:
    """Without a currency, and with plain digits and a plain minus in front."""
    signs = cells.str.extract(_CURRENCY).drop_nulls()
    if len(signs):  # only one, since amounts in two currencies cannot be compared
        cells = cells.str.replace(rf"\s*{pl.escape_regex(signs[0])}\s*", "")
    return cells.str.replace_many(
        dict(zip("−．，０１２３４５６７８９", "-.,0123456789", strict=True))
    ).str.replace(r"^\(([\d.,]+)\)$", "-${1}")


def _parsed(cells: pl.Series, style: str) -> pl.Series:
    point, thousands = _STYLES[style]
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}|(?:{_GAP}\d{{3}})+)"
    number = rf"(?i)^[+-]?(?:(?:\d*|{grouped})(?:[{point}]\d*)?(?:e[+-]?\d+)?|nan|inf|infinity)$"
    digits = cells.str.replace_all(f"[{thousands}]|{_GAP}", "").str.replace(point, ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~cells.str.contains(number).fill_null(False), None)
