"""Large arrays in memory-mapped scratch files, so that a training holds only those that it is working on.

The files have no names, so nothing is left of them whatever happens to the process. Outside `using`,
and where they are small, arrays simply stay in memory.
"""

import ctypes
import mmap
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from pathlib import Path
from typing import IO
from weakref import WeakSet

import numpy as np

SHARD = 2**21  # events, or entries of a matrix
_LARGE = 2**23  # bytes

_folder: ContextVar[Path | None] = ContextVar("folder", default=None)
_maps: WeakSet[mmap.mmap] = WeakSet()
# glibc keeps what threads have freed, by the gigabyte, until it is asked. Other C libraries lack the call.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)


@contextmanager
def using(folder: Path) -> Iterator[None]:
    """Put this thread's large arrays on that folder's disk. They outlast the block."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def release() -> None:
    """Give the system back all mapped pages, which return unchanged when next read, and all freed memory."""
    for pages in list(_maps):
        pages.madvise(mmap.MADV_DONTNEED)
    if _folder.get():
        _trim(0)


def release_only(arrays: Iterable[np.ndarray]) -> None:
    """Give back the mapped pages of just these."""
    for pages in filter(None, map(_map_of, arrays)):
        pages.madvise(mmap.MADV_DONTNEED)


def shards(starts: np.ndarray) -> Iterator[slice]:
    """Runs of rows with about `SHARD` entries, at least one. `starts` is (rows + 1,), as in a CSR matrix."""
    cuts = np.searchsorted(starts, np.arange(SHARD, starts[-1], SHARD, dtype=starts.dtype))
    for first, end in pairwise([0, *sorted({*cuts.tolist(), len(starts) - 1})]):
        yield slice(first, end)
        release()


class ArrayWriter:
    """Makes one array of its parts, end to end."""

    def __init__(self) -> None:
        self._held: list[np.ndarray] = []
        self._file: IO[bytes] | None = None

    def append(self, part: np.ndarray) -> None:
        self._held.append(part)
        if (folder := _folder.get()) and (self._file or sum(each.nbytes for each in self._held) >= _LARGE):
            self._file = self._file or tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            self._file.writelines(each.ravel().view(np.uint8).data for each in self._held)
            self._held = [part[:0].copy()]

    def finish(self) -> np.ndarray:
        """There must have been a part."""
        held, self._held = self._held, []
        if not self._file:
            return held[0] if len(held) == 1 else np.concatenate(held)
        with self._file as file:
            file.flush()
            _maps.add(pages := mmap.mmap(file.fileno(), 0))
        return np.ndarray((len(pages) // held[0].itemsize,), held[0].dtype, pages).reshape(
            -1, *held[0].shape[1:]
        )


def joined(parts: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Each part has a piece of every array. Only one part is in memory at a time."""
    writers: list[ArrayWriter] = []
    for part in parts:
        writers = writers or [ArrayWriter() for _ in part]
        for writer, piece in zip(writers, part, strict=True):
            writer.append(piece)
    return [writer.finish() for writer in writers]


def spilled(array: np.ndarray) -> np.ndarray:
    """The same values, in a scratch file if they are many."""
    if _map_of(array):
        return array
    # A small one may be a view, which would keep a large array in memory.
    return array.copy() if array.nbytes < _LARGE else joined([[array]])[0]


def _map_of(array: np.ndarray) -> mmap.mmap | None:
    base = array.base
    if isinstance(base, np.ndarray):
        return _map_of(base)
    return base if isinstance(base, mmap.mmap) and base in _maps else None
