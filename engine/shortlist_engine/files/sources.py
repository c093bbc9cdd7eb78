"""Opens a file, a folder, a query or a frame as tables. A format is told by content, not by name."""

from __future__ import annotations

import lzma
import re
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar
from zipfile import BadZipFile

import polars as pl

from shortlist_engine import limits
from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import workbooks
from shortlist_engine.files.containers import PIECE_BYTES, Part, blocks, decoded, parts, zstd
from shortlist_engine.files.databases import DATABASE, label, query_rows
from shortlist_engine.files.delimited import delimited_tables
from shortlist_engine.files.headers import EVENTS, UNUSED, Layout, is_unnamed, unnamed
from shortlist_engine.files.lists import list_tables
from shortlist_engine.files.objects import Flattener, json_tables, xml_entries
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.table import Table

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | PathLike[str] | pl.DataFrame | pl.LazyFrame | pd.DataFrame"
T = TypeVar("T")

_JSON = re.compile(r'(?:\s*(?:#|//).*\n)*+\s*(\{\s*["}]|\[\s*(["{\[\]]|\d+\s*,))')
_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|rss|feed|products|items)\b|\xff\xfe<\0\?\0")
_DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zstd.ZstdError, BadZipFile),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
)
_BLOCK_CELLS = 2_000_000


def new_report(source: Source, options: ImportOptions) -> Report:
    return Report(label(str(source), options) if isinstance(source, str | PathLike) else "the frame")


def read_blocks(
    source: Source, layout: Layout, options: ImportOptions, report: Report, read: Callable[[Table], T]
) -> Iterator[T]:
    """What `read` makes of each block. If one leaves a doubt, the rest of the source may settle it."""

    def look_ahead(choice: str) -> None:
        for table in open_tables(source, layout, options, Report(report.source, choices=report.choices)):
            with suppress(InvalidInput):
                read(table)
            if choice in report.choices:
                return

    tables = open_tables(source, layout, options, report)
    for table in tables if options.query else _prefetched(tables):  # a connection stays on its thread
        if isinstance(source, str | PathLike) and not Path(source).is_fifo():
            table.look_ahead = look_ahead
        yield read(table)


def _prefetched(tables: Iterator[Table]) -> Iterator[Table]:
    """Each is cut into cells on another core while the one before it is read."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, tables, None)
        while (table := coming.result()) is not None:
            coming = thread.submit(next, tables, None)
            yield table


def open_tables(source: Source, layout: Layout, options: ImportOptions, report: Report) -> Iterator[Table]:
    """The source's rows in blocks of a few megabytes."""
    if not isinstance(source, str | PathLike):
        report.format = "data frame"
        yield from _frame_tables([_frame(source)], layout, options, report)
    elif options.query or DATABASE.match(str(source)):
        report.format = "SQL"
        yield from Flattener(layout, options, report, "row").tables(query_rows(str(source), options, report))
    else:
        try:
            yield from _file_tables(str(source), layout, options, report)
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.filename and "://" not in str(source):
                raise
            cause = str(error).partition("\n")[0][:200]
            raise report.error(f"it is damaged or cut short: {cause}") from None


def _file_tables(location: str, layout: Layout, options: ImportOptions, report: Report) -> Iterator[Table]:
    first: set[str] = set()
    for part in parts(location, options, report):
        for table in _part_tables(part, layout, options, report):
            names = {name for name in table.frame.columns if not is_unnamed(name)}
            first = first or names
            if not (names <= first or first <= names or options.part or report.format.startswith("JSON")):
                raise report.error("its columns are not those of the files before it; choose with --part")
            added = {key: pl.lit(value) for key, value in part.partition.items() if key not in names}
            table.frame = table.frame.with_columns(**added)
            yield table


def _part_tables(part: Part, layout: Layout, options: ImportOptions, report: Report) -> Iterator[Table]:
    head = next(part.pieces, b"")
    pieces = chain([head], part.pieces)
    if report.part and not head:  # a job that writes in parts leaves some empty
        return
    if head.startswith(b"SQLite format 3\0"):
        raise report.error("this is a database; pass --query 'SELECT ...'")
    if head[257:262] == b"ustar":
        raise report.error("this is a tar archive; unpack it, and import the folder")
    if head.startswith(b"PAR1\x15") or (head.startswith(b"PAR1") and head.endswith(b"PAR1")):
        report.format = "Parquet"
        with _on_disk(part, pieces) as path:
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            height, step = scan.select(pl.len()).collect().item(), _BLOCK_CELLS // len(scan.collect_schema())
            most = max(path.stat().st_size * limits.UNPACKED_RATIO // 10, _BLOCK_CELLS // 2)
            limits.check(f"{report.source}: for a file of this size, the number of rows", height, most)
            frames = (scan.slice(start, step).collect() for start in range(0, max(height, 1), step))
            yield from _frame_tables(frames, layout, options, report)
    elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        with _on_disk(part, pieces) as path:
            settled = options.model_copy(update={"separator": ",", "encoding": "utf-8"})
            yield from _text_tables(_sheet(path, options, report), layout, settled, report)
        report.format, report.encoding, report.separator = "workbook", None, None
    elif _XML.match(head):
        report.format = "XML"
        yield from Flattener(layout, options, report, "entry").tables(xml_entries(pieces, report))
    else:
        yield from _text_tables(pieces, layout, options, report)


def _text_tables(
    data: Iterable[bytes], layout: Layout, options: ImportOptions, report: Report
) -> Iterator[Table]:
    pieces = decoded(data, options, report)
    head = next(pieces).removeprefix("\ufeff")
    if not head or head.isspace():
        raise report.error("the file is empty")
    if _JSON.match(head):
        yield from map(_renamed, json_tables(chain([head], pieces), layout, options, report))
        return
    if hint := re.match(r'sep=([^\r\n"])(?=[\r\n])', head):
        options = options.model_copy(update={"separator": options.separator or hint[1]})
        head = head[hint.end() :]
    report.format, read = "delimited text", list_tables if options.lines else delimited_tables
    yield from read(head, blocks(chain([head], pieces), report), layout, options, report)


@contextmanager
def _on_disk(part: Part, pieces: Iterable[bytes]) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile() as copy:
        copy.writelines(() if part.path else pieces)
        copy.flush()
        yield part.path or Path(copy.name)


def _sheet(path: Path, options: ImportOptions, report: Report) -> Iterator[bytes]:
    command = [sys.executable, "-P", workbooks.__file__, str(path), options.part or ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        yield from iter(partial(process.stdout.read, PIECE_BYTES), b"")
        cause = process.stderr.read().decode(errors="replace").strip()
    if process.returncode:
        raise report.error(cause if cause.startswith("it ") else "the sheet is too large; save it as CSV")


def _frame_tables(
    frames: Iterable[pl.DataFrame], layout: Layout, options: ImportOptions, report: Report
) -> Iterator[Table]:
    flattener, start = Flattener(layout, options, report, "row"), 1
    for frame in frames:
        while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
            frame = frame.unnest(nested, separator=".")
        frame = pl.DataFrame([_plain(cells) for cells in frame])
        places = pl.int_range(start, start := start + len(frame), eager=True)
        # A list of objects may be an order's items, which the reader of JSON knows how to spread.
        objects = {c.name for c in frame if isinstance(c.dtype, pl.List) and c.dtype.inner == pl.Struct}
        lines = {name for name in objects if flattener.lists_items(name, frame[name].explode().struct.fields)}
        if layout is EVENTS and lines:
            rows = frame.drop(objects - lines).iter_rows(named=True)
            yield from flattener.tables(zip(places, rows, strict=True))
        else:
            yield _renamed(Table(frame, options, report, places, "row"))


def _plain(cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.BaseExtension):  # such as a UUID
        return _plain(cells.ext.storage())
    if cells.dtype == pl.Object:
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells], pl.String)
    return cells.arr.to_list() if cells.dtype == pl.Array else cells


def _frame(source: pl.DataFrame | pl.LazyFrame | pd.DataFrame) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect()
    if not hasattr(source, "reset_index"):
        raise InvalidInput(f"expected a path, or a pandas or Polars frame; got {type(source).__name__}")
    # Column by column, since polars.from_pandas needs pyarrow for text.
    frame = source.reset_index(drop=not any(source.index.names))
    return pl.DataFrame({str(name): _column(cells) for name, cells in frame.items()})


def _column(cells: pd.Series) -> pl.Series:
    if getattr(cells.dtype, "tz", None):
        cells = cells.dt.tz_convert(None)
    if cells.dtype.kind == "M":
        return pl.Series(cells.to_numpy("datetime64[us]"))
    if cells.dtype.kind in "iufb" and not hasattr(cells.dtype, "na_value"):
        return pl.Series(cells.to_numpy(), nan_to_null=True)
    return pl.Series(cells.astype(object).where(cells.notna(), None).tolist(), strict=False)


def _renamed(table: Table) -> Table:
    """Apply --columns to a source that has names of its own."""
    if given := table.options.columns:
        if len(given) > table.frame.width:
            raise table.error(f"--columns names {len(given)} columns, but there are {table.frame.width}")
        padded = given + ["_"] * (table.frame.width - len(given))
        names = [unnamed(position) if name in UNUSED else name for position, name in enumerate(padded, 1)]
        table.frame = pl.DataFrame(dict(zip(names, table.frame, strict=True)))
    return table
