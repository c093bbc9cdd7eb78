"""The kind of an attribute, inferred from its column, and the column's cells read as that kind."""

import polars as pl

from shortlist_engine import limits
from shortlist_engine.data.records import Kind
from shortlist_engine.files.headers import spells
from shortlist_engine.files.numbers import SAMPLE_CELLS, most, present, read_numbers, readable
from shortlist_engine.files.table import Table, as_text
from shortlist_engine.files.times import dated, read_times
from shortlist_engine.store.attributes import SHORTEST_VECTOR

_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_TRUTHS = {**_WORDS, "1": True, "y": True, "t": True, "0": False, "n": False, "f": False}
# A number would lose the zeros of 007, the end of a long code, or the plus of a phone number.
_CODE = r"^(?:0\d+|\d{16,}|\+\d{7,})$"
_VERSION = r"^(?:\d\.\d\d?|\d\d\.\d)\.\d\d?$"  # 1.10.12 is no date
_MEMBER = r'\s*(?:"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*)\s*'
_ARRAY = rf"^\[(?:{_MEMBER}(?:,{_MEMBER})*)?\]$"


def inferred(table: Table, column: str) -> Kind | None:
    """None for a column that holds nothing, or nothing that an attribute can be.

    Most of a column settles its kind. The rest are slips to point out, and no reason to make it all text.
    """
    cells = table.frame[column].drop_nulls()
    kind = _kind(cells)
    # More digits than a year has: a count of days or seconds, or 20240131.
    if kind == "number" and spells(column, "{date}") and as_text(cells).str.contains(r"^\d{5}").all():
        return "date"
    return kind


def _kind(cells: pl.Series) -> Kind | None:
    dtype = cells.dtype
    if cells.is_empty() or dtype in (pl.Binary, pl.Duration, pl.Map):
        return None
    if isinstance(dtype, pl.List):
        numeric = dtype.inner.is_float() and (cells.list.len() >= SHORTEST_VECTOR).any()
        return None if dtype.inner.is_nested() else "vector" if numeric else "list"
    if dtype == pl.Boolean:
        return "boolean"
    if dtype.is_numeric():
        return "number"
    return "date" if dtype in (pl.Date, pl.Datetime) else _of_text(as_text(cells).drop_nulls())


def decode_arrays(table: Table, column: str) -> None:
    """Make lists of a column whose text holds JSON arrays, as a database's export does."""
    cells = table.frame[column]
    is_text = cells.dtype == pl.String and not spells(column, "{prose}")
    if not is_text or not (likely := cells.str.contains(_ARRAY)).any():
        return
    arrays = cells.set(~likely.fill_null(False), None).str.json_path_match("$")
    lists = arrays.str.json_decode(pl.List(pl.String)).fill_null(_members(table, column))
    members = lists.explode().drop_nulls()
    numeric = not members.cast(pl.Float64, strict=False).has_nulls()
    floats = numeric and members.str.contains(".", literal=True).any()
    table.frame = table.frame.with_columns(lists.cast(pl.List(pl.Float64)) if floats else lists)


def read_cells(table: Table, column: str, kind: Kind, mend: str) -> pl.Series:
    """Values as the store holds them, and null for none. Other cells make their rows bad."""
    if kind == "number":
        return read_numbers(table, column, mend)
    if kind == "date":
        return read_times(table, column, mend)
    if kind == "list":
        return _members(table, column)
    if kind == "vector":
        return _vectors(table, column)
    cells = table.text(column, limits.TEXT_LENGTH)
    if kind == "text":
        return cells
    words = present(cells).str.to_lowercase()
    truths = words.replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)
    table.reject(truths.is_null() & words.is_not_null(), f"is neither true nor false{mend}", cells)
    return truths


def _of_text(cells: pl.Series) -> Kind | None:
    if cells.is_empty():
        return None
    values = present(cells).drop_nulls()
    if spells(cells.name, "{prose}") or values.is_empty():
        return "text"
    # In a column of unique text, a rare bar is part of the text.
    bars = cells.str.contains("|", literal=True)
    barred = bars.any() and (20 * bars.sum() >= len(bars) or cells.n_unique() < len(cells) / 2)
    if barred or _list_marks(cells) != "|":
        return "list"
    sample = values.gather_every(len(values) // SAMPLE_CELLS + 1)
    if sample.str.to_lowercase().is_in(list(_WORDS)).all():
        return "boolean"
    numeric = most(readable(sample))
    if spells(cells.name, "{code}"):
        numeric = values.str.contains(r"^[\d.,]+$").all() and readable(sample).all()
    if numeric and not values.str.contains(_CODE).any():
        return "number"
    return "date" if most(dated(sample) & ~sample.str.contains(_VERSION)) else "text"


def _list_marks(cells: pl.Series) -> str:
    """What stands between a list's members: bars or, under a name such as `tags`, commas."""
    if cells.name.endswith("_seq"):  # RecBole's
        return r"|\s"
    plural = spells(cells.name, "{plural}") and not cells.str.contains("|", literal=True).any()
    return next((mark for mark in ";," if plural and cells.str.contains(mark).any()), "|")


def _members(table: Table, column: str, marks: str = "") -> pl.Series:
    cells = table.frame[column]
    if isinstance(cells.dtype, pl.List) and not cells.dtype.inner.is_nested():
        lists = cells.cast(pl.List(pl.String))
        if cells.dtype.inner.is_float():
            lists = lists.list.eval(pl.element().str.strip_suffix(".0"))
    else:
        text = table.text(column, limits.TEXT_LENGTH)
        lists = text.str.extract_all(f"[^{marks or _list_marks(text)}]+")
        lists = lists.list.eval(pl.element().str.strip_chars())
    return lists.list.filter(pl.element() != "")


def _vectors(table: Table, column: str) -> pl.Series:
    """From a list of numbers, or from text such as `0.1|0.2`."""
    cells = table.frame[column]
    typed = isinstance(cells.dtype, pl.List) and cells.dtype.inner.is_numeric()
    vectors = (cells if typed else _members(table, column, r"|\s")).cast(pl.List(pl.Float64), strict=False)
    finite = vectors.list.eval(pl.element().is_finite().fill_null(False)).list.all()
    table.reject(~finite, "is not a list of finite numbers", cells)
    lengths = vectors.list.len()
    if lengths.count():
        usual = lengths.drop_nulls().mode().max()
        table.reject(lengths != usual, f"does not have {usual!s} numbers, as the other vectors do", cells)
    return vectors
