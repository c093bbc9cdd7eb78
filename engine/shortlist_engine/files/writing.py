"""CSV that a spreadsheet opens safely and that imports back unchanged."""

import gzip
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from shortlist_engine.files import formulas

# Any separator, since a spreadsheet may split on another than ours; and spaces that reading would trim.
_NEEDS_QUOTES = r'[",;\t\r\n]|^\s|\s$'
_WORD = "^[0-9A-Za-z][0-9A-Za-z_.:-]*$"
_BLOCK_ROWS = 250_000


def write_csv(frames: pl.DataFrame | Iterable[pl.DataFrame], path: Path | str) -> int:
    """Write frames that share their columns, and return the number of rows.

    The file appears whole or not at all. A list becomes `a|b|c`. A name that ends in `.gz` is gzipped.
    """
    path, rows, started = Path(path), 0, False
    with replacing(path) as file:
        for frame in [frames] if isinstance(frames, pl.DataFrame) else frames:
            blocks = [] if started else [pl.DataFrame({name: [name] for name in frame.columns})]
            for block in (*blocks, *frame.iter_slices(_BLOCK_ROWS)):
                text = _text(block).encode()
                # Gzip members may follow one another in a file.
                file.write(gzip.compress(text, 3) if path.suffix == ".gz" else text)
            rows, started = rows + len(frame), True
    return rows


def _text(block: pl.DataFrame) -> str:
    cells = (
        pl.nth(i) if _plain(column) else _cell(pl.nth(i), column.dtype) for i, column in enumerate(block)
    )
    return block.select(cells).write_csv(include_header=False, quote_style="never", float_scientific=False)


def _plain(column: pl.Series) -> bool:
    """Whether it can be written as it is, as most ids can."""
    if column.dtype == pl.String:
        return bool(column.str.contains(_WORD).all())
    return column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean


def _cell(cell: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    text = cell.cast(pl.List(pl.String)).list.join("|") if dtype == pl.List else cell.cast(pl.String)
    text = formulas.guarded(text)
    quoted = pl.lit('"') + text.str.replace_all('"', '""', literal=True) + pl.lit('"')
    return pl.when(~text.str.contains(_NEEDS_QUOTES)).then(text).otherwise(quoted)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole."""
    if path.exists() and not path.is_file():  # a pipe or a terminal cannot be replaced
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)  # an export that was private stays private
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
