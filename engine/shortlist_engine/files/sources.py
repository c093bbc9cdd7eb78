"""Opens a file or a frame as a table. A file's format is told by its content, not by its name."""

from __future__ import annotations

import gzip
import io
import re
import zlib
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import chardet
import polars as pl

from shortlist_engine import limits
from shortlist_engine.errors import InvalidInput
from shortlist_engine.files.delimited import read_table
from shortlist_engine.files.headers import UNUSED, Layout, unnamed
from shortlist_engine.files.json_text import read_json
from shortlist_engine.files.lists import read_lists
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.table import Table

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | PathLike[str] | pl.DataFrame | pl.LazyFrame | pd.DataFrame"

# Given more to choose from, a detector takes a lone `café` for Thai or Cyrillic. Windows-1252 covers Latin-1.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*(["{\[\]]|\d+\s*,))')
_EXCEL_HINT = re.compile(r"sep=([^\r\n\"])(?=[\r\n])")


def open_table(source: Source, layout: Layout, options: ImportOptions) -> Table:
    if not isinstance(source, str | PathLike):
        return _renamed(Table(_frame(source), options, Report("the frame", "data frame")))
    report = Report(str(source))
    try:
        content = _content(Path(source), options, report)
        if isinstance(content, pl.DataFrame):
            return _renamed(Table(content, options, report))
        if _JSON.match(content):
            return _renamed(read_json(content, options, report))
    except (gzip.BadGzipFile, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InvalidInput(f"{source} is damaged, cut short or inconsistent: {cause}") from None
    if hint := _EXCEL_HINT.match(content):
        options = options.model_copy(update={"separator": options.separator or hint[1]})
        content = content[hint.end() :]
    return (read_lists if options.lines else read_table)(content, layout, options, report)


def _content(path: Path, options: ImportOptions, report: Report) -> str | pl.DataFrame:
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        with gzip.open(io.BytesIO(data)) as stream:
            data = stream.read(limits.FILE_BYTES + 1)
    if data.startswith(b"PAR1\x15") or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        report.format = "Parquet"
        return pl.read_parquet(io.BytesIO(data))
    if data.startswith(_WORKBOOKS):
        raise InvalidInput(f"{path} is a workbook or a zip archive; save it as CSV, or unpack it")
    if len(data) > limits.FILE_BYTES:
        raise InvalidInput(f"{path} holds over {limits.FILE_BYTES:,} bytes of text; import it in parts")

    report.encoding = options.encoding or _encoding(data)
    try:
        text = data.decode(report.encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InvalidInput(f"{path} cannot be read as text ({error}); pass the right --encoding") from None
    if not text or text.isspace():
        raise InvalidInput(f"{path} is empty")
    return text


def _encoding(data: bytes) -> str:
    guess = chardet.detect(
        data, max_bytes=limits.FILE_BYTES, include_encodings=_ENCODINGS, prefer_superset=False
    )
    return (guess["encoding"] or "utf-8").lower()


def _frame(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect()
    if not hasattr(source, "reset_index"):
        raise InvalidInput(f"expected a path, or a pandas or Polars frame; got {type(source).__name__}")
    # Column by column, since polars.from_pandas needs pyarrow for text.
    frame = source.reset_index(drop=not any(source.index.names))
    return pl.DataFrame({str(name): _column(cells) for name, cells in frame.items()})


def _column(cells: Any) -> pl.Series:
    if getattr(cells.dtype, "tz", None):
        cells = cells.dt.tz_convert(None)
    if cells.dtype.kind == "M":
        return pl.Series(cells.to_numpy("datetime64[us]"))
    if cells.dtype.kind in "iufb" and not hasattr(cells.dtype, "na_value"):
        return pl.Series(cells.to_numpy(), nan_to_null=True)
    return pl.Series(cells.astype(object).where(cells.notna(), None).tolist(), strict=False)


def _renamed(table: Table) -> Table:
    """Apply --columns to a source that has names of its own, and lift the fields of nested objects."""
    frame, given = table.frame, table.options.columns or []
    if len(given) > frame.width:
        raise table.error(f"--columns names {len(given)} columns, but there are {frame.width}")
    if given:
        given = given + ["_"] * (frame.width - len(given))
        frame = pl.DataFrame(
            {unnamed(i + 1) if name in UNUSED else name: frame[:, i] for i, name in enumerate(given)}
        )
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    arrays = {
        name: pl.List(dtype.inner) for name, dtype in frame.schema.items() if isinstance(dtype, pl.Array)
    }
    table.frame = frame.cast(arrays)  # type: ignore[arg-type]
    return table
