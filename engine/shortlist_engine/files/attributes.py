"""Items or users, with typed attributes."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import polars as pl

from shortlist_engine import limits
from shortlist_engine.data.records import RESERVED, Kind, Side
from shortlist_engine.errors import quoted
from shortlist_engine.files.backlog import Backlog
from shortlist_engine.files.catalogues import are_order_lines, combine_product_rows, unavailable, usual_rows
from shortlist_engine.files.headers import ATTRIBUTES, UNUSED, is_unnamed, spells, squeezed
from shortlist_engine.files.kinds import decode_arrays, inferred, read_cells
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.sources import Source, open_tables
from shortlist_engine.files.table import Table

ID = ""  # the column of ids, under a name that no attribute can have
_PART_BYTES = 1 << 25


class _Part(NamedTuple):
    table: Table  # whose frame waits in the backlog
    key: str  # the column of ids
    names: dict[str, str]  # attribute → column


class AttributeReader:
    """Goes through a source twice, a part at a time: to settle the kinds, and then for `rows`."""

    def __init__(
        self,
        side: Side,
        source: Source,
        options: ImportOptions,
        stored: Mapping[str, Kind],
        report: Report,
        backlog: Backlog,
    ) -> None:
        """`stored` holds the kinds that attributes already have, which a later file keeps."""
        self.kinds: dict[str, Kind] = {}
        self.unavailable: set[str] | None = None  # items, if the source tells their stock
        self.from_orders = False
        self._side, self._options, self._report, self._backlog = side, options, report, backlog
        reserved: dict[str, Kind] = {**RESERVED, "variant_of": "text"} if side == "item" else {}
        self._known = {**stored, **options.kinds, **reserved}
        self._parts: list[_Part] = []

        hashes = pl.concat([pl.Series(dtype=pl.UInt64), *map(self._survey, self._tables(source))]).sort()
        self._repeated = hashes.filter(hashes == hashes.shift()).unique()
        strangers = options.kinds.keys() - {name for part in self._parts for name in part.names}
        if strangers and self._parts:
            raise report.error(f"--kinds names {quoted(min(strangers))}, which is not one of the attributes")
        report.note("Hid {} that the file says cannot be had.", len(self.unavailable or ()), "items")

    def rows(self) -> Iterator[pl.DataFrame]:
        """`ID`, which is distinct, and a column for each attribute, null where a row has no value."""
        report, combined = self._report, pl.DataFrame()
        for part, frame in zip(self._parts, self._backlog, strict=True):
            rows = self._read(part, frame)
            again = rows[ID].hash().is_in(self._repeated.implode())
            held = pl.concat([combined, rows.filter(again)], how="diagonal")
            combined = held.group_by(ID, maintain_order=True).last(ignore_nulls=True)
            repeats = len(held) - len(combined)
            report.note(f"Combined {{}} with a later one of the same {self._side}.", repeats, "rows")
            report.read -= repeats
            rows = rows.filter(~again)
            yield pl.concat([rows, combined], how="diagonal") if part is self._parts[-1] else rows

    def _tables(self, source: Source) -> Iterator[Table]:
        blocks = open_tables(source, ATTRIBUTES[self._side], self._options, self._report)
        if (first := next(blocks, None)) is None:
            return
        wanted = self._side == "item" and self._options.from_orders
        self.from_orders = are_order_lines(first) if wanted is None else wanted
        if self.from_orders:
            yield usual_rows(chain([first], blocks))
            self._report.read = 0
            return
        # Rows that share a handle are one product, and must stay together.
        divisible, some = not any(spells(name, "handle") for name in first.frame.columns), [first]
        for block in blocks:
            if divisible and sum(table.frame.estimated_size() for table in some) >= _PART_BYTES:
                yield Table.joined(some)
                some = []
            some.append(block)
        yield Table.joined(some)

    def _survey(self, table: Table) -> pl.Series:
        """Note a part's kinds and stock, and put it in the backlog. Returns the hashes of its ids."""
        roles = ATTRIBUTES[self._side].assign(table)
        key = roles.pop(self._side)
        if self._side == "item":
            combine_product_rows(table, key)
        ids = table.used(key, self._side, table.ids(key))
        _reject_totals(table, ids)
        names = _names(table, key, roles, self._known)
        for name, column in names.items():
            given = self._known.get(name)
            if given in (None, "list", "vector"):
                decode_arrays(table, column)
            elif given == "text" and name not in self._options.kinds and inferred(table, column) == "list":
                table.report.note(
                    f"Kept {quoted(name)} as text, its stored kind. To change that, pass --kinds."
                )
            if kind := given or inferred(table, column):
                self.kinds[name] = _wider(self.kinds.get(name, kind), kind)
        if self._side == "item" and (gone := unavailable(table)) is not None:
            self.unavailable = self.unavailable or set()
            self.unavailable.difference_update(ids)
            self.unavailable.update(ids.filter(gone & ids.is_last_distinct()))
        self._backlog.add(table.frame)
        self._parts.append(_Part(table, key, names))
        table.frame = pl.DataFrame()
        return ids.hash()

    def _read(self, part: _Part, frame: pl.DataFrame) -> pl.DataFrame:
        table = part.table
        table.frame = frame
        columns = {ID: table.ids(part.key)}
        for name, column in part.names.items():
            if kind := self.kinds.get(name):
                mend = f" (to keep the column as text, pass --kinds {quoted(f'{name}=text')})"
                cells = read_cells(table, column, kind, "" if name in self._known else mend)
                meaning = kind if name == column else f"{kind} {name}"
                columns[name] = table.used(column, meaning, cells, times=kind == "date")
        rows = table.sound(pl.DataFrame(columns))
        table.frame = pl.DataFrame()
        self._report.read += len(rows) * self.from_orders  # whose table has a report of its own
        return rows


def _wider(one: Kind, other: Kind) -> Kind:
    """The kind that holds the values of both, for a column whose parts differ."""
    return one if one == other else "list" if {one, other} & {"list", "vector"} else "text"


def _reject_totals(table: Table, ids: pl.Series) -> None:
    """The sums at the foot of a spreadsheet would pass for one more item."""
    if len(ids) > 1 and spells(ids[-1] or "", "(grand)?totals?") and None in table.frame.row(-1):
        table.reject(ids == ids[-1], "looks like a row of totals", ids)


def _names(table: Table, key: str, renames: dict[str, str], known: Mapping[str, Kind]) -> dict[str, str]:
    """Attribute → column. `Hidden` is the known attribute `hidden`; a column with no name is not used."""
    spelled = {squeezed(name): name for name in known}
    dropped = {squeezed(name) for name, column in table.options.map.items() if column in UNUSED}
    # A column such as `item_group_id` also keeps its own name, which filters may use.
    both = "variant_of" not in table.options.map and not spells(renames.get("variant_of", ""), "variantof")
    names, renamed = dict(renames), [c for name, c in renames.items() if not (both and name == "variant_of")]
    for column in table.frame.columns:
        if is_unnamed(column) or column in (key, "", *renamed) or squeezed(column) in dropped:
            continue
        name = spelled.get(squeezed(column), re.sub(r"^g:|:(token|float)(_seq)?$", "", column))
        taken = column in known or name in table.frame.columns or name in names
        names.setdefault(column if taken else name, column)
    limits.check("the number of attributes", len(names), limits.ATTRIBUTES)
    return names
