"""Holds an import's events until all are read, and gives them back in parts that fit in memory."""

import io
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import polars as pl

from shortlist_engine.data import validation
from shortlist_engine.store.database import BATCH_ROWS
from shortlist_engine.store.frames import EVENT_SCHEMA

PART_ROWS = 1_000_000
_BUCKETS = 256


class Spool:
    """Equal rows come back in one part, and so do all of a user's, unless they are too many for one.

    Each row gets the column `row`, its place in the whole from 0. A large import goes to a file that has
    no name, so that nothing is left of it whatever happens to the process.
    """

    def __init__(self, directory: Path | None) -> None:
        self.rows = 0
        self._directory = directory
        self._held: list[pl.DataFrame] = []
        self._file: IO[bytes] | None = None
        self._pieces: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # offsets and lengths
        self._sizes: Counter[int] = Counter()

    def add(self, frame: pl.DataFrame) -> None:
        for piece in frame.iter_slices(PART_ROWS):
            checked = validation.event_frame(piece, self.rows + 1)
            rows = pl.int_range(self.rows, self.rows + piece.height, dtype=pl.Int64)
            self._held.append(checked.with_columns(row=rows))
            self.rows += piece.height
            if sum(map(len, self._held)) > PART_ROWS:
                self._spill()

    def parts(self) -> Iterator[pl.DataFrame]:
        if self._file is None:
            yield from [pl.concat(self._held, rechunk=True)] if self._held else []
            return
        self._spill()
        buckets: list[int] = []
        for bucket, size in sorted(self._sizes.items()):
            if buckets and size + sum(self._sizes[b] for b in buckets) > PART_ROWS:
                yield from self._read(buckets)
                buckets = []
            buckets.append(bucket)
        yield from self._read(buckets)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _spill(self) -> None:
        if not self._held:
            return
        self._file = self._file or tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
        frame, self._held = without_empty_columns(pl.concat(self._held)), []
        frame = frame.with_columns(bucket=pl.col("user").hash() % _BUCKETS)
        for (bucket,), piece in frame.partition_by("bucket", include_key=False, as_dict=True).items():
            # The oldest format copies each piece's own text, and not the buffers that it shares.
            data = piece.write_ipc_stream(None, compression="lz4", compat_level=pl.CompatLevel.oldest())
            self._pieces[bucket].append((self._file.tell(), self._file.write(data.getbuffer())))
            self._sizes[bucket] += piece.height

    def _read(self, buckets: list[int]) -> Iterator[pl.DataFrame]:
        passes = -(-sum(self._sizes[bucket] for bucket in buckets) // PART_ROWS)
        for turn in range(passes):
            pieces = (self._piece(*place) for bucket in buckets for place in self._pieces[bucket])
            if passes > 1:
                pieces = (piece.filter(pl.struct("user", "item").hash() % passes == turn) for piece in pieces)
            part = pl.concat(pieces, how="diagonal", rechunk=True)
            absent = {name: dtype for name, dtype in EVENT_SCHEMA.items() if name not in part.columns}
            yield part.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in absent.items())

    def _piece(self, offset: int, length: int) -> pl.DataFrame:
        assert self._file
        self._file.seek(offset)
        return pl.read_ipc_stream(io.BytesIO(self._file.read(length)))


def without_empty_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Most files leave most fields out, and those should cost nothing."""
    return frame.select(column.name for column in frame if column.null_count() < frame.height)


def slices(column: pl.Series) -> Iterator[list[str]]:
    """As lists that are short enough for one statement."""
    return (column.slice(start, BATCH_ROWS).to_list() for start in range(0, len(column), BATCH_ROWS))
