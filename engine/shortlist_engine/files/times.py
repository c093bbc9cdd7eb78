"""Times as people write them, turned into seconds since 1970. One with no zone is in UTC."""

import polars as pl

from shortlist_engine.data.durations import DAY
from shortlist_engine.files.days import ORDERS, day_start
from shortlist_engine.files.numbers import present, read_numbers, readable
from shortlist_engine.files.table import Table

_EARLIEST, _LATEST = -62_135_596_800, 253_402_300_799  # the years 1 to 9999
_EXCEL_1970 = 25_569
_EXCEL_DAYS = (32_874, 54_789)  # 1990 to 2050
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:T?([0-2]\d)([0-5]\d)([0-5]\d)?(Z)?)?$"
_CLOCK = (
    r"(?i)^(?<hour>\d{1,2}):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))?\s*(?:(?<half>[ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:(?<sign>[+-])(?<hours>[01]?\d):?(?<minutes>[0-5]\d)?"
    r"(?: \(?[a-z]{3,5}\)?| [+-]\d+)?(?: m=\S+)?)?$"  # Go adds the zone's name, and its own clock
)
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9:]{6}[0-5][0-9](?:Z| UTC)?$"
_BEFORE_CLOCK = r"(?i)(?:t|,?\s+(?:at\s+)?)\d{1,2}:\d\d.*$"


def read_times(table: Table, column: str, mend: str = "") -> pl.Series:
    """Seconds, and null for no value. Other cells make their rows bad."""
    cells = table.frame[column]
    if cells.dtype in (pl.Date, pl.Datetime):
        seconds = cells.dt.epoch("us") / 1e6
    elif cells.dtype.is_float():
        seconds = _from_numbers(table, cells.cast(pl.Float64), cells)
    else:
        text = table.text(column)
        counted = table.options.dates in ("seconds", "milliseconds") or not text.count()
        if not counted and table.decide(f"{column} is compact", lambda: text.str.contains(_COMPACT).all()):
            text = text.str.replace(_COMPACT, "${1}-${2}-${3} ${4}:${5}:${6}").str.strip_chars_end(": ")
        seconds = _from_text(table, text, mend)
    table.reject(~seconds.is_between(_EARLIEST, _LATEST), "is not a time between the years 1 and 9999", cells)
    return seconds


def dated(cells: pl.Series) -> pl.Series:
    """Which cells of text are written dates, in any order of day and month."""
    days = _days(cells)
    return days.is_in([day for day in days.drop_nulls().unique() if any(_starts(day))])


def clock_only(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Time) and bool(cells.cast(pl.String).str.contains(_CLOCK).any())


def _from_text(table: Table, text: pl.Series, mend: str) -> pl.Series:
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return _from_numbers(table, numbers, text)
    if text.count() and text.str.contains(_ISO).all():  # the commonest form, which Polars reads much faster
        written = text.str.slice(0, 19).str.to_datetime(
            f"%F{text.drop_nulls()[0][10]}%T", strict=False, cache=False
        )
        if written.null_count() == text.null_count():
            return written.dt.epoch("us") / 1e6
    text = present(text)
    if not text.head(1000).str.contains(r"\d[-/:]|[A-Za-z]{3}").any() and readable(text).all():
        return _from_numbers(table, read_numbers(table, text.name), text)  # such as 1.700.000.000
    seconds = _from_numbers(table, numbers, text) if numbers.count() else numbers
    seconds = seconds.fill_null(_from_dates(table, text))
    why = f"is not a time such as 2024-01-31 14:30:00 or 1706711400{mend}"
    table.reject(seconds.is_null() & text.is_not_null(), why, text)
    return seconds


def _from_numbers(table: Table, numbers: pl.Series, cells: pl.Series) -> pl.Series:
    unit = table.options.dates
    if unit == "excel":
        return ((numbers - _EXCEL_1970) * DAY).round(3)
    if unit in ("seconds", "milliseconds"):
        return numbers if unit == "seconds" else numbers / 1000
    if numbers.count() and table.decide(f"{cells.name} may be days", numbers.is_between(*_EXCEL_DAYS).all):
        why = "could be a spreadsheet's count of days; pass --dates excel or --dates seconds"
        raise table.refusal(numbers.is_not_null(), why, cells)
    # 1e11 is the year 5138 in seconds, and 1973 in milliseconds. So it goes on to micro- and nanoseconds.
    for _ in range(3):
        if (finer := (numbers.abs() >= 1e11).fill_null(False)).any():
            numbers = (numbers / 1000).zip_with(finer, numbers)
    return numbers


def _from_dates(table: Table, cells: pl.Series) -> pl.Series:
    # Neighbouring rows often share a time, as the lines of an order do, so each run is read once.
    runs = cells.rle().struct["value"]
    days = _days(runs)
    clocks = runs.str.slice(days.str.len_chars())
    distinct = clocks.unique()
    seconds = _clock_seconds(distinct.str.replace(r"(?i)^(?:t|[\s,]+(?:at\s+)?)", ""))
    return (_day_starts(table, days, cells) + clocks.replace_strict(distinct, seconds)).gather(cells.rle_id())


def _days(cells: pl.Series) -> pl.Series:
    return cells.str.replace(_BEFORE_CLOCK, "")


def _starts(day: str) -> list[bool]:
    return [day_start(day, order) is not None for order in ORDERS]


def _day_starts(table: Table, days: pl.Series, cells: pl.Series) -> pl.Series:
    """One order of day, month and year holds for a whole column: the one that reads more of it."""
    distinct = days.drop_nulls().unique()
    choice = f"{cells.name}'s order of dates"
    given = table.options.dates if table.options.dates in ORDERS else table.report.choices.get(choice)
    readings = {
        order: pl.Series([day_start(day, order) for day in distinct], dtype=pl.Float64)
        for order in ([given] if given else ORDERS)
    }
    fewest = min(starts.null_count() for starts in readings.values())
    best = {order: starts for order, starts in readings.items() if starts.null_count() == fewest}
    chosen, *others = best.values()
    if not others:
        table.report.choices[choice] = next(iter(best))
    for other in others:
        if (doubt := chosen.ne_missing(other)).any():
            table.look_ahead(choice)
            if choice in table.report.choices:
                return _day_starts(table, days, cells)
            why = f"could be read more than one way; pass {' or '.join(f'--dates {order}' for order in best)}"
            raise table.refusal(_days(cells).is_in(distinct.filter(doubt).implode()), why, cells)
    return days.replace_strict(distinct, chosen, default=None, return_dtype=pl.Float64)


def _clock_seconds(clocks: pl.Series) -> pl.Series:
    """Seconds from midnight in UTC; 0 for empty text, and null for what is no clock time."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)

    half, hour = pl.col("half").str.to_lowercase(), part("hour")
    hour = (
        pl.when(half.is_null() & (hour < 24))
        .then(hour)
        .when(half.is_not_null() & (hour <= 12))
        .then(hour % 12 + 12 * (half == "p"))
    )
    offset = (part("hours") * 3600 + part("minutes").fill_null(0) * 60).fill_null(0)
    east = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    seconds = hour * 3600 + part("minute") * 60 + part("second").fill_null(0) - east
    parts = clocks.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(seconds).to_series().set((clocks == "").fill_null(False), 0.0)
