"""A block of a source's rows while it is being read, with the place of each and what is wrong with it."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from uuid import UUID

import polars as pl

from shortlist_engine import limits
from shortlist_engine.data.records import Event
from shortlist_engine.errors import InvalidInput, counted, quoted
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import ColumnUse, Report

_FAULTS_SHOWN = 5
_ROUNDED = r"^\d(?:[.,]\d+)?[Ee]\+\d\d$"


class Table:
    """A check marks rows as bad and goes on, so that `sound` can name the first fault of any kind."""

    def __init__(
        self,
        frame: pl.DataFrame,
        options: ImportOptions,
        report: Report,
        places: pl.Series,
        unit: str = "line",
    ) -> None:
        # Polars would take such a name for a pattern.
        frame = frame.rename({n: f"[{n}]" for n in frame.columns if re.fullmatch(r"(?s)\*|\^.*\$", n)})
        self.frame, self.options, self.report = frame, options, report
        self.look_ahead: Callable[[str], None] = lambda _: None  # reads on until a choice is settled
        self._places, self._unit, self.part = places, unit + " ", report.part
        self._bad = pl.repeat(False, len(frame), eager=True)
        self._faults: list[tuple[int, str]] = []

    @staticmethod
    def joined(tables: list["Table"]) -> "Table":
        """One table of all blocks. A column that holds lists in one of them does so in all."""
        if len(tables) == 1:
            return tables[0]
        lists = {name for table in tables for name, dtype in table.frame.schema.items() if dtype == pl.List}
        text = pl.selectors.by_name(lists, require_all=False) & ~pl.selectors.list()
        frames = [table.frame.with_columns(text.cast(pl.String).str.split("\0")) for table in tables]
        frame, first = pl.concat(frames, how="diagonal_relaxed"), tables[0]
        whole = Table(frame, first.options, first.report, pl.concat(table._places for table in tables))
        whole._unit, whole.part, whole._bad = first._unit, first.part, pl.concat(t._bad for t in tables)
        if first.part != tables[-1].part:
            whole._places = pl.concat(f"{t.part}: {t._unit}" + t._places.cast(pl.String) for t in tables)
            whole._unit = whole.part = ""
        whole._faults = [(-1, fault) for table in tables for _, fault in table._faults]
        return whole

    @property
    def exported(self) -> bool:
        """Whether Shortlist wrote it, so that every cell is meant as it stands."""
        return {*Event._fields} - {"price"} <= {*self.frame.columns} <= {*Event._fields}

    def decide(self, question: str, answer: Callable[..., object], *arguments: object) -> bool:
        """Ask in the first block where it comes up, and keep to that in the others."""
        if question not in self.report.choices:
            self.report.choices[question] = "yes" if answer(*arguments) else "no"
        return self.report.choices[question] == "yes"

    def reject(self, bad: pl.Series, why: str, cells: pl.Series | None = None) -> None:
        """Mark rows as bad. The message leads with the column and the cell, if `cells` is given."""
        if bad.any():
            bad = bad.fill_null(False)
            for row in (bad & ~self._bad).arg_true().head(_FAULTS_SHOWN):
                self._faults.append((row, self._fault(row, why, cells)))
            self._bad |= bad

    def refusal(self, bad: pl.Series, why: str, cells: pl.Series) -> InvalidInput:
        """The error for a doubt that skipping rows would not settle."""
        return self.error(self._fault(bad.arg_true()[0], why, cells))

    def error(self, message: str) -> InvalidInput:
        return self.report.error(message, self.part)

    def keep(self, rows: pl.Series) -> None:
        """Keep these rows, given by number. One may be given several times."""
        self.frame, self._places, self._bad = self.frame[rows], self._places[rows], self._bad[rows]

    def drop(self, rows: pl.Series, note: str) -> None:
        """Pass over rows that are no data. A bad row stays, to be reported."""
        if count := (rows := rows.fill_null(False) & ~self._bad).sum():
            self.report.note(note, int(count), "rows")
            self.keep((~rows).arg_true())

    def text(self, column: str, limit: int = limits.ID_LENGTH) -> pl.Series:
        """A column as text, with null for an empty cell."""
        cells = self.frame[column]
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Duration):
            raise self.error(f"{quoted(column)} holds {cells.dtype}, where text or numbers are needed")
        if cells.dtype.is_float():
            self.reject(cells.fill_nan(None).abs() >= 2**53, "is a float too large to be exact", cells)
        cells = as_text(cells)
        if (cells.str.len_bytes() > limit).any():
            self.reject(cells.str.len_chars() > limit, f"is over the limit of {limit:,} characters", cells)
        self.reject(cells.str.contains("\0", literal=True), "holds a NUL character", cells)
        return cells

    def ids(self, column: str, *, required: bool = True, blanks: Sequence[str] = ()) -> pl.Series:
        """Ids as written, except that a whole column of 17850.0 is pandas' way of saving 17850.

        `blanks` stand for no id.
        """
        cells = self.text(column)
        if blanks and not self.exported:
            cells = cells.replace(blanks, None)
        if required:
            self.reject(cells.is_null(), f"{quoted(column)} is empty")
        if self.exported or not cells.count():
            return cells
        why = "is an id that a spreadsheet has rounded; export it again with that column as text"
        self.reject(cells.str.contains(_ROUNDED), why, cells)
        if self.decide(f"{column} has floats", lambda: cells.str.contains(r"^\d+\.0+$").all()):
            self.report.note(f"Dropped the .0 that ends every id in {quoted(column)}.")
            return cells.str.replace(r"^(\d+)\.0+$", "${1}")
        return cells

    def used(self, column: str, meaning: str, values: pl.Series, *, times: bool = False) -> pl.Series:
        """Tell the report how a column was understood, and hand its values on."""
        if not any(use[:2] == (column, meaning) for use in self.report.columns):
            example = next(iter(values.filter(values.is_not_null() & ~self._bad).head(1).to_list()), "")
            if isinstance(example, float) and times:
                example = f"{datetime.fromtimestamp(example, UTC):%Y-%m-%d %H:%M:%S} UTC"
            shown = f"{example:.15g}" if isinstance(example, float) else str(example)
            self.report.columns.append(ColumnUse(column, meaning, shown[:60]))
        return values

    def sound(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows that passed every check. Raises if any did not, unless bad rows are to be skipped."""
        report, used = self.report, {use.column for use in self.report.columns}
        report.unused = [c for c in dict.fromkeys(report.unused + self.frame.columns) if c not in used]
        faults, bad = [fault for _, fault in sorted(self._faults, key=lambda f: f[0])], int(self._bad.sum())
        if bad and bad == len(rows) and not (report.read and self.options.skip_bad_rows):
            raise self.error(f"{faults[0]}. No row could be read, so nothing was stored")
        if bad and not self.options.skip_bad_rows:
            mend = f"mend the {counted(bad, 'bad rows')} found, or pass --skip-bad-rows"
            raise self.error(f"{faults[0]}. Nothing was stored: {mend}")
        report.faults += [(self.part and self.part + ": ") + fault for fault in faults]
        del report.faults[_FAULTS_SHOWN:]
        report.skipped, report.read = report.skipped + bad, report.read + len(rows) - bad
        return rows.filter(~self._bad) if bad else rows

    def _fault(self, row: int, why: str, cells: pl.Series | None) -> str:
        subject = "" if cells is None else f"{cells.name} {quoted(cells[row : row + 1].to_list()[0])} "
        return f"{self._unit}{self._places[row]}: {subject}{why}"


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Binary:
        distinct = cells.drop_nulls().unique()
        return cells.replace_strict(distinct, pl.Series(list(map(bytes_text, distinct)), dtype=pl.String))
    if cells.dtype.is_float() or cells.dtype.is_decimal():
        # pandas turns whole ids into floats as soon as one is missing, and BigQuery gives them nine decimals.
        numbers = cells.fill_nan(None) if cells.dtype.is_float() else cells
        cells = numbers.cast(pl.String).str.replace(r"\.0+$", "")
    return cells.cast(pl.String).replace("", None)


def bytes_text(value: bytes) -> str:
    """Bytes that hold text as that text, 16 others as a UUID, and the rest in hexadecimal."""
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() else str(UUID(bytes=value)) if len(value) == 16 else value.hex()
