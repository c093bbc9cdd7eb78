"""A numbered set of strings that workers can share through a memory map."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.kernels.arrays import NO_ROWS, Rows, kernel

_Bytes = NDArray[np.uint8]
_Offsets = NDArray[np.int64]


class Strings:
    """Distinct strings, each with a row: `strings[row]`, and back by `find` or `rows`."""

    def __init__(self, text: _Bytes, offsets: _Offsets, order: Rows, added: Sequence[str] = ()) -> None:
        self.text, self.offsets, self.order = text, offsets, order
        self._view, self._bounds = text.data, offsets.data
        # A longer copy shares these two and appends to them, so only the rows below `_size` are this one's.
        self._added_names = list(added)
        self._added = {string: row for row, string in enumerate(added, len(order))}
        self._size = len(order) + len(added)
        self._may_append = [True] * bool(added)  # the first `extended` takes it away

    @classmethod
    def of(cls, strings: Iterable[str]) -> Strings:
        encoded = [string.encode() for string in strings]
        order = np.array(sorted(range(len(encoded)), key=encoded.__getitem__), np.int32)
        return cls(*_pack(encoded), order)

    def extended(self, strings: Iterable[str]) -> Strings:
        """A copy in which those of `strings` that are new have the next rows."""
        distinct = list(dict.fromkeys(strings))
        new = [string for string, row in zip(distinct, self.rows(distinct).tolist(), strict=True) if row < 0]
        if not new:
            return self
        try:
            self._may_append.pop()
        except IndexError:
            return Strings(self.text, self.offsets, self.order, self._own_added() + new)
        self._added_names += new
        self._added |= {string: row for row, string in enumerate(new, self._size)}
        longer = Strings(self.text, self.offsets, self.order)
        longer._added_names, longer._added = self._added_names, self._added
        longer._size, longer._may_append = self._size + len(new), [True]
        return longer

    def packed(self) -> Strings:
        """The same strings, all held in the three arrays."""
        return Strings.of(self) if self._added else self

    def find(self, string: str) -> int:
        """The row of a string, or -1."""
        row = _find(self.text, self.offsets, self.order, string.encode())
        return row if row >= 0 else self._find_added(string)

    def rows(self, strings: Sequence[str]) -> Rows:
        """The row of each string, or -1."""
        if not strings:
            return NO_ROWS
        rows = _find_each(self.text, self.offsets, self.order, *_pack([s.encode() for s in strings]))
        if self._added:
            for at in np.flatnonzero(rows < 0).tolist():
                rows[at] = self._find_added(strings[at])
        return rows

    def take(self, rows: NDArray[np.integer]) -> list[str]:
        view, bounds, packed = self._view, self._bounds, len(self.order)
        return [
            str(view[bounds[row] : bounds[row + 1]], "utf-8") if row < packed else self[row]
            for row in rows.tolist()
        ]

    def __getitem__(self, row: int) -> str:
        if row >= len(self.order):
            return self._added_names[row - len(self.order)]
        return str(self._view[self._bounds[row] : self._bounds[row + 1]], "utf-8")

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[type[Strings], tuple[object, ...]]:
        """For the trip to a cluster's workers, which memory views cannot make."""
        return Strings, (self.text, self.offsets, self.order, self._own_added())

    def _find_added(self, string: str) -> int:
        row = self._added.get(string, -1)
        return row if row < self._size else -1

    def _own_added(self) -> list[str]:
        return self._added_names[: self._size - len(self.order)]


def _pack(encoded: list[bytes]) -> tuple[_Bytes, _Offsets]:
    offsets = np.array([0, *map(len, encoded)], np.int64).cumsum()
    return np.frombuffer(bytearray().join(encoded), np.uint8), offsets


@kernel
def _find(text: _Bytes, offsets: _Offsets, order: Rows, wanted: bytes | _Bytes) -> int:
    """Binary search in byte order."""
    low, high = 0, len(order)
    while low < high:
        middle = (low + high) // 2
        row = order[middle]
        start, length = offsets[row], offsets[row + 1] - offsets[row]
        difference = length - len(wanted)
        for i in range(min(length, len(wanted))):
            if text[start + i] != wanted[i]:
                difference = 1 if text[start + i] > wanted[i] else -1
                break
        if difference == 0:
            return int(row)
        if difference < 0:
            low = middle + 1
        else:
            high = middle
    return -1


@kernel
def _find_each(text: _Bytes, offsets: _Offsets, order: Rows, wanted: _Bytes, bounds: _Offsets) -> Rows:
    rows = np.empty(len(bounds) - 1, np.int32)
    for i in range(len(rows)):
        rows[i] = _find(text, offsets, order, wanted[bounds[i] : bounds[i + 1]])
    return rows


def hashes(strings: Sequence[str]) -> NDArray[np.int64]:
    """A 64-bit hash of each string, the same in every process."""
    return _hashes(*_pack([string.encode() for string in strings]))


@kernel
def _hashes(text: _Bytes, offsets: _Offsets) -> NDArray[np.int64]:
    """FNV-1a."""
    found = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(found)):
        value = np.uint64(0xCBF29CE484222325)
        for byte in text[offsets[row] : offsets[row + 1]]:
            value = (value ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        found[row] = value ^ (value >> np.uint64(32))
    return found.view(np.int64)
