"""Typed attributes of items or users, a column each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from shortlist_engine.data.records import Kind, Value
from shortlist_engine.data.strings import Strings
from shortlist_engine.kernels.appending import Appendable
from shortlist_engine.kernels.arrays import Mask, Rows

_PATCHES = 256  # of one column, at most

_Patches = dict[int, Value]  # by row


@dataclass(frozen=True)
class Column:
    """One attribute of every row.

    | kind | `values` | a missing value |
    |---|---|---|
    | number, date (seconds), boolean (0 or 1) | float64 (rows,) | NaN |
    | vector | float32 (rows, dimensions) | NaN |
    | text, list | CSR (rows, labels) of ones, in the order written | an empty row |
    """

    kind: Kind
    values: Any
    labels: Strings = field(default_factory=lambda: Strings.of([]))
    _room: tuple[Appendable, ...] = ()  # the arrays of `values`, if they may grow where they are

    @classmethod
    def empty(cls, kind: Kind) -> Column:
        if kind in ("text", "list"):
            return cls(kind, sp.csr_array((0, 0), dtype=np.float32))
        return cls(kind, np.empty((0, 0), np.float32) if kind == "vector" else np.empty(0))

    @property
    def labelled(self) -> bool:
        return self.kind in ("text", "list")

    def can_hold(self, kind: Kind, cells: Sequence[Value]) -> bool:
        widths = {len(cell) for cell in cells if cell} if kind == "vector" else ()
        return kind == self.kind and all(width == self.values.shape[1] for width in widths)

    def present(self) -> Mask:
        if self.labelled:
            return np.diff(self.values.indptr) > 0
        return ~np.isnan(self.values).all(axis=1) if self.kind == "vector" else ~np.isnan(self.values)

    def get(self, row: int) -> Value:
        """One row's value as the store holds it, or None."""
        if self.labelled:
            labels = self.labels.take(
                self.values.indices[self.values.indptr[row] : self.values.indptr[row + 1]]
            )
            return (labels if self.kind == "list" else labels[0]) if labels else None
        value = self.values[row].tolist()
        if all(map(math.isnan, value if self.kind == "vector" else [value])):
            return None
        return bool(value) if self.kind == "boolean" else value

    def updated(self, size: int, rows: Rows, cells: Sequence[Value]) -> Column:
        """A copy of `size` rows, with `cells` at `rows`. Rows at the end cost only their own share."""
        if self.labelled:
            return self._relabelled(size, rows, cells)
        known, old = len(self.values), self.values
        if self.kind == "vector":
            width = max([old.shape[1], *(len(cell) for cell in cells if cell)])
            old = old if width == old.shape[1] else np.full((known, width), np.nan, np.float32)
            cells = [cell or [np.nan] * width for cell in cells]
        given, new = np.array(cells, old.dtype).reshape(len(rows), *old.shape[1:]), rows >= known
        added = np.full((size - known, *old.shape[1:]), np.nan, old.dtype)
        added[rows[new] - known] = given[new]
        if not np.array_equal(old[rows[~new]], given[~new], equal_nan=True) or old is not self.values:
            values = np.concatenate([old, added])
            values[rows] = given
            return Column(self.kind, values)
        [room] = self._room or (Appendable(old),)
        room = room.plus(added)
        return Column(self.kind, room.array, _room=(room,))

    def _relabelled(self, size: int, rows: Rows, cells: Sequence[Value]) -> Column:
        known = self.values.shape[0]
        if np.array_equal(rows[rows >= known], np.arange(known, size)) and all(
            cell == self.get(row) for row, cell in zip(rows.tolist(), cells, strict=True) if row < known
        ):
            return self._appended([cell for row, cell in zip(rows, cells, strict=True) if row >= known])
        # Append the new cells and one blank to the old rows, then pick each row's source.
        stacked, source = self._appended([*cells, None]), np.arange(size)
        source[known:] = known + len(cells)
        source[rows] = known + np.arange(len(cells))
        return Column(self.kind, stacked.values[source], stacked.labels)

    def _appended(self, cells: Sequence[Value]) -> Column:
        lists = [[cell] if isinstance(cell, str) else list(dict.fromkeys(cell or ())) for cell in cells]
        flat, old = [label for cell in lists for label in cell], self.values
        labels, ends = self.labels.extended(flat), old.nnz + np.cumsum([*map(len, lists)], dtype=np.int32)
        room = self._room or tuple(map(Appendable, (old.data, old.indices, old.indptr)))
        room = tuple(map(Appendable.plus, room, (np.ones(len(flat), np.float32), labels.rows(flat), ends)))
        values = sp.csr_array(tuple(each.array for each in room), (old.shape[0] + len(cells), len(labels)))
        return Column(self.kind, values, labels, room)


class Attributes(Mapping[str, Column]):
    """Columns by name, all of `size` rows. A few patched cells are kept apart until their column is read."""

    def __init__(self, size: int, columns: Mapping[str, Column]) -> None:
        self.size = size
        self.changed: frozenset[str] = frozenset()  # the columns that `updated` changed to make this copy
        self._columns: dict[str, tuple[Column, _Patches]] = {
            name: (each, {}) for name, each in columns.items()
        }

    def labelled(self) -> list[str]:
        """The names of the text and list attributes."""
        return [name for name, (column, _) in self._columns.items() if column.labelled]

    def row(self, row: int) -> dict[str, Value]:
        """The attributes that one row has."""
        return {
            name: value for name, each in self._columns.items() if (value := _cell(*each, row)) is not None
        }

    def updated(
        self, size: int, rows: Rows, records: Sequence[Mapping[str, Value]], kinds: Mapping[str, Kind]
    ) -> Attributes:
        """A copy of `size` rows, in which `records` replace the given rows."""
        later, changed = Attributes(size, {}), set()
        for name, kind in sorted(kinds.items()):
            cells = [record.get(name) for record in records]
            # Once no row has an attribute, its name is free for another kind or width.
            if (own := self._columns.get(name)) is None or not own[0].can_hold(kind, cells):
                own = Column.empty(kind), {}
            later._columns[name] = written = _written(*own, size, rows, cells)
            if written[0] is not own[0] or written[1] is not own[1]:
                changed.add(name)
        later.changed = frozenset(changed)
        return later

    def __getitem__(self, name: str) -> Column:
        column, patches = self._columns[name]
        if patches:
            column = column.updated(self.size, np.array(list(patches), np.int32), list(patches.values()))
            self._columns[name] = column, {}
        return column

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def _cell(column: Column, patches: _Patches, row: int) -> Value:
    return patches[row] if row in patches else column.get(row)


def _written(
    column: Column, patches: _Patches, size: int, rows: Rows, cells: Sequence[Value]
) -> tuple[Column, _Patches]:
    """The same two if nothing changes."""
    if column.values.shape[0] < size:
        written = set(rows.tolist()) if patches else ()
        return column.updated(size, rows, cells), {r: c for r, c in patches.items() if r not in written}
    pairs = zip(rows.tolist(), cells, strict=True)
    if not (new := {row: cell for row, cell in pairs if cell != _cell(column, patches, row)}):
        return column, patches
    patches = patches | new
    if len(patches) <= _PATCHES and column.kind != "vector":  # whose values change as they are stored
        return column, patches
    return column.updated(size, np.array(list(patches), np.int32), list(patches.values())), {}
