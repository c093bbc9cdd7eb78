"""A source's rows while they are being read, with the place of each and what is wrong with it."""

from datetime import UTC, datetime
from typing import Any

import polars as pl

from shortlist_engine import limits
from shortlist_engine.data.records import Event
from shortlist_engine.errors import InvalidInput, counted, quoted
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Reading, Report

_FAULTS_SHOWN = 5


class Table:
    """A check marks rows as bad and goes on, so that `sound` can name the first fault of any kind."""

    def __init__(
        self,
        frame: pl.DataFrame,
        options: ImportOptions,
        report: Report,
        places: pl.Series | None = None,
        unit: str = "line",
    ) -> None:
        self.frame, self.options, self.report = frame, options, report
        self._places = pl.int_range(1, len(frame) + 1, eager=True) if places is None else places
        self._unit = "row" if places is None else unit
        self._bad = pl.repeat(False, len(frame), eager=True)
        self._faults: list[tuple[int, str]] = []

    def reject(self, bad: pl.Series, why: str, cells: pl.Series | None = None) -> None:
        """Mark rows as bad. The message leads with the column and the cell, if `cells` is given."""
        bad = bad.fill_null(False)
        for row in (bad & ~self._bad).arg_true().head(_FAULTS_SHOWN):
            self._faults.append((row, self._fault(row, why, cells)))
        self._bad |= bad

    def refusal(self, bad: pl.Series, why: str, cells: pl.Series) -> InvalidInput:
        """The error for a doubt that skipping rows would not settle."""
        return self.error(self._fault(bad.arg_true()[0], why, cells))

    def error(self, message: str) -> InvalidInput:
        return InvalidInput(f"{self.report.source}: {message}")

    def explode(self, column: str) -> None:
        """Give each member of a list column a row of its own."""
        rows = pl.int_range(len(self.frame), eager=True)
        spread = pl.DataFrame({"row": rows, "member": self.frame[column]}).explode("member", keep_nulls=False)
        self.frame = self.frame.drop(column)[spread["row"]].with_columns(spread["member"].alias(column))
        self._places, self._bad = self._places.gather(spread["row"]), self._bad.gather(spread["row"])

    def text(self, column: str, limit: int = limits.ID_LENGTH) -> pl.Series:
        """A column as text, with null for an empty cell."""
        cells = self.frame[column]
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
            raise self.error(f"{quoted(column)} holds {cells.dtype}, where text or numbers are needed")
        if cells.dtype.is_float():
            self.reject(cells.fill_nan(None).abs() >= 2**53, "is a float too large to be exact", cells)
        cells = as_text(cells)
        if (cells.str.len_bytes() > limit).any():
            self.reject(cells.str.len_chars() > limit, f"is over the limit of {limit:,} characters", cells)
        self.reject(cells.str.contains("\0", literal=True), "holds a NUL character", cells)
        return cells

    def ids(self, column: str, *, required: bool = True) -> pl.Series:
        """Ids as written, except that a whole column of 17850.0 is pandas' way of saving 17850."""
        cells = self.text(column)
        if required:
            self.reject(cells.is_null(), f"{quoted(column)} is empty")
        exported = self.frame.columns == list(Event._fields)  # by Shortlist, so every id is meant
        floats = cells.count() and cells.str.ends_with(".0").all() and cells.str.contains(r"^\d+\.0$").all()
        if floats and not exported:
            self.report.notes.append(f"Dropped the .0 that ends every id in {quoted(column)}.")
            return cells.str.strip_suffix(".0")
        return cells

    def used(self, column: str, meaning: str, values: pl.Series, *, times: bool = False) -> pl.Series:
        """Tell the report how a column was understood, and hand its values on."""
        example: Any = next(iter(values.filter(values.is_not_null() & ~self._bad).head(1).to_list()), "")
        if times and example != "":
            example = f"{datetime.fromtimestamp(example, UTC):%Y-%m-%d %H:%M:%S} UTC"
        elif isinstance(example, float):
            example = f"{example:.15g}"
        self.report.columns.append(Reading(column, meaning, str(example)[:60]))
        return values

    def sound(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows that passed every check. Raises if any did not, unless bad rows are to be skipped."""
        report, used = self.report, {reading.column for reading in self.report.columns}
        report.unused = [column for column in self.frame.columns if column not in used]
        report.faults = [fault for _, fault in sorted(self._faults)[:_FAULTS_SHOWN]]
        report.skipped = int(self._bad.sum())
        if report.skipped and self._bad.all():
            raise self.error(f"{report.faults[0]}. No row could be read, so nothing was stored")
        if report.skipped and not self.options.skip_bad_rows:
            raise self.error(
                f"{report.faults[0]}. Nothing was stored: mend {counted(report.skipped, 'bad rows')},"
                " or pass --skip-bad-rows"
            )
        report.read = len(rows) - report.skipped
        return rows.filter(~self._bad) if report.skipped else rows

    def _fault(self, row: int, why: str, cells: pl.Series | None) -> str:
        subject = "" if cells is None else f"{cells.name} {quoted(cells[row : row + 1].to_list()[0])} "
        return f"{self._unit} {self._places[row]}: {subject}{why}"


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        # pandas turns a column of whole ids into floats as soon as one is missing.
        cells = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String).replace("", None)
