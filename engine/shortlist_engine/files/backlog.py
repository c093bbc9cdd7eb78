"""Holds the blocks of a source until all are read, in bounded memory."""

import io
import tempfile
from collections.abc import Iterator

import polars as pl


class Backlog:
    """Frames, in order. The newest is in memory, and the others are in a file that has no name."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._sizes: list[int] = []
        self._newest: list[pl.DataFrame] = []

    def add(self, frame: pl.DataFrame) -> None:
        for older in self._newest:
            self._sizes.append(self._file.write(older.write_ipc_stream(None, compression="lz4").getbuffer()))
        self._newest = [frame]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        self._file.seek(0)
        for size in self._sizes:
            yield pl.read_ipc_stream(io.BytesIO(self._file.read(size)))
        yield from self._newest

    def close(self) -> None:
        self._file.close()
