"""Events, from a table or from lists of items."""

import hashlib

import polars as pl

from shortlist_engine.data.validation import NUMBER_FIELDS
from shortlist_engine.errors import counted
from shortlist_engine.files.headers import EVENTS, squeezed
from shortlist_engine.files.json_text import arrays_in
from shortlist_engine.files.numbers import read_amounts
from shortlist_engine.files.options import DEFAULTS, ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.sources import Source, open_table
from shortlist_engine.files.table import Table, as_text
from shortlist_engine.files.times import clock_only, read_times
from shortlist_engine.store.frames import EVENT_SCHEMA


def read_events(source: Source, options: ImportOptions = DEFAULTS) -> tuple[pl.DataFrame, Report]:
    """A frame with `Event`'s columns, in the source's order."""
    table = open_table(source, EVENTS, options)
    if options.lines and table.frame.width == 1 and table.frame.dtypes[0] == pl.List:
        table.frame = _labelled_lists(table)
    roles = EVENTS.assign(table)
    if options.lines != "baskets" or "group" not in roles:
        EVENTS.require(table, roles, "user")
    _spread_lists(table, roles["item"])

    columns = {role: _read(table, role, roles) for role in EVENT_SCHEMA if role in roles}
    absent = [pl.lit(None, dtype).alias(role) for role, dtype in EVENT_SCHEMA.items() if role not in columns]
    events = pl.DataFrame(columns).with_columns(absent).select(*EVENT_SCHEMA)
    table.reject(events["user"].is_null() & events["group"].is_null(), "the user is empty")
    events = _with_guests(table.sound(events), table.report)
    if "type" not in roles:
        events = _with_returns(events, table.report)
    events = events.with_columns(pl.col("type").fill_null(pl.lit(options.type, pl.String)))
    return events, table.report


def _labelled_lists(table: Table) -> pl.DataFrame:
    lists = table.frame.to_series()
    if table.options.lines == "sequences":
        if (lists.list.len() < 2).all():
            raise table.error("no line holds both a user and an item; pass the right --separator")
        return pl.DataFrame({"user": lists.list.first(), "item": lists.list.slice(1).list.drop_nulls()})
    # Named by content and occurrence, so that a file which has grown adds only its new baskets.
    lists = lists.cast(pl.List(pl.String)).list.drop_nulls()
    contents = lists.list.join("\0").fill_null("")
    digests = pl.Series("digest", [hashlib.sha256(t.encode()).hexdigest()[:16] for t in contents], pl.String)
    occurrence = pl.col("digest").cum_count().over("digest")
    groups = digests.to_frame().select(pl.format("basket-{}-{}", "digest", occurrence)).to_series()
    return pl.DataFrame({"user": groups, "group": groups, "item": lists})


def _spread_lists(table: Table, column: str) -> None:
    """A row with a list of items is an event for each."""
    cells = table.frame[column]
    # Where only some of a file's objects hold a list, the lists arrive as text.
    if table.report.format.startswith("JSON") and (lists := arrays_in(cells)) is not None:
        table.frame = table.frame.with_columns(lists.fill_null(cells.reshape((-1, 1)).arr.to_list()))
    if table.frame[column].dtype == pl.List:
        table.explode(column)


def _read(table: Table, role: str, roles: dict[str, str]) -> pl.Series:
    column = roles[role]
    if role == "time":
        _join_day_and_clock(table, column)
        return table.used(column, role, read_times(table, column), times=True)
    if role in NUMBER_FIELDS:
        return table.used(column, role, read_amounts(table, column))
    if role in ("user", "item"):
        return table.used(column, role, table.ids(column, required=role == "item"))
    return table.used(column, role, table.text(column))


def _join_day_and_clock(table: Table, column: str) -> None:
    """A shop's export may give the date and the time of day a column each."""
    days = [name for name in table.frame.columns if name != column and squeezed(name).endswith("date")]
    if len(days) == 1 and clock_only(table.frame[column].head(1000)):
        day = table.used(days[0], "the day of the time", table.text(days[0]))
        clock = as_text(table.frame[column])
        table.frame = table.frame.with_columns((day + " " + clock).fill_null(day).alias(column))


def _with_guests(events: pl.DataFrame, report: Report) -> pl.DataFrame:
    """A basket with no customer still shows what is bought together."""
    if guests := events["user"].null_count():
        report.notes.append(f"Found no user for {counted(guests, 'events')}: each such group is one guest.")
        return events.with_columns(pl.col("user").fill_null("guest-" + pl.col("group")))
    return events


def _with_returns(events: pl.DataFrame, report: Report) -> pl.DataFrame:
    """In a file of orders, a negative quantity is an item sent back."""
    returned = events["value"] < 0
    if count := int(returned.sum()):
        report.notes.append(f"Gave the type 'return' to {counted(count, 'events')} with a negative value.")
        return events.with_columns(type=pl.when(returned).then(pl.lit("return")))
    return events
