"""Events, from a table or from lists of items."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import partial

import polars as pl

from shortlist_engine.data.validation import bound
from shortlist_engine.errors import quoted
from shortlist_engine.files.cancellations import Standing, cancelled, without_cancelled
from shortlist_engine.files.guests import users
from shortlist_engine.files.headers import EVENTS, EXTRAS, UNUSED, Roles, spells
from shortlist_engine.files.numbers import numbers_in, present, read_amounts
from shortlist_engine.files.options import DEFAULTS, ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.roles import fits
from shortlist_engine.files.sources import Source, new_report, read_blocks
from shortlist_engine.files.table import Table, as_text
from shortlist_engine.files.times import clock_only, read_times
from shortlist_engine.store.frames import EVENT_SCHEMA

EXPORT = "an export of Shortlist's"
_NO_GROUP = ("NULL", "null", "\\N", "(not set)")  # or all rows with no order would be one order


def read_events(source: Source, options: ImportOptions = DEFAULTS) -> tuple[pl.DataFrame, Report]:
    """A frame with `Event`'s columns, in the source's order."""
    report = new_report(source, options)
    return pl.concat([pl.DataFrame(schema=EVENT_SCHEMA), *event_blocks(source, options, report)]), report


def event_blocks(
    source: Source,
    options: ImportOptions,
    report: Report,
    salt: str = "",
    standing: Standing = pl.DataFrame.clear,
) -> Iterator[pl.DataFrame]:
    """The same in blocks. A `salt` gives baskets other names than equal ones that are stored."""
    baskets: Counter[str] = Counter()

    def read(table: Table) -> pl.DataFrame:
        if options.lines and table.frame.width == 1 and table.frame.dtypes[0] == pl.List:
            table.frame = _labelled_lists(table, baskets, salt)
        return _events(table, standing)

    return read_blocks(source, EVENTS, options, report, read)


def _labelled_lists(table: Table, seen: Counter[str], salt: str) -> pl.DataFrame:
    lists = table.frame.to_series()
    if table.options.lines == "sequences":
        if (lists.list.len() < 2).all() and not table.report.read:
            raise table.error("no line holds both a user and an item; pass the right --separator")
        return pl.DataFrame({"user": lists.list.first(), "item": lists.list.slice(1).list.drop_nulls()})
    # Named by content and occurrence, so that a file which has grown adds only its new baskets.
    lists, names = lists.cast(pl.List(pl.String)).list.drop_nulls(), []
    for content in lists.list.join("\0").fill_null(""):
        seen[digest := hashlib.sha256((salt + content).encode()).hexdigest()[:16]] += 1
        names.append(f"basket-{digest}-{seen[digest]}")
    return pl.DataFrame({"user": names, "group": names, "item": lists})


def _events(table: Table, standing: Standing) -> pl.DataFrame:
    roles = EVENTS.assign(table, partial(fits, table))
    if table.exported:
        table.report.format = EXPORT
    if table.frame[item := roles["item"]].dtype == pl.List:  # an event for each member
        spread = table.frame[item].to_frame("member").with_row_index().explode("member", keep_nulls=False)
        table.frame = table.frame.drop(item)
        table.keep(spread["index"])
        table.frame = table.frame.with_columns(spread["member"].alias(item))
    _pass_over_itemless(table, roles)
    if table.options.map.get("group") in UNUSED:
        roles.pop("session", None)

    columns = {role: _read(table, role, roles[role]) for role in roles if role not in EXTRAS}
    columns["price"] = read_prices(table, roles, columns["item"], columns.get("value"))
    fields = EVENT_SCHEMA | {"guest": pl.String, "session": pl.String}
    absent = (pl.lit(None, dtype).alias(name) for name, dtype in fields.items() if name not in columns)
    events = pl.DataFrame(columns).with_columns(absent).with_columns(pl.coalesce("group", "session"))
    events = events.with_columns(user=users(table, roles, events)).select(*EVENT_SCHEMA)
    marks = cancelled(table, roles, events)
    events = table.sound(events if marks is None else events.with_columns(cancelled=marks))
    if "type" not in roles and (returned := events["value"] < 0).any():  # an item that was sent back
        table.report.note("Gave the type 'return' to {} with a negative value.", returned.sum(), "events")
        events = events.with_columns(type=pl.when(returned).then(pl.lit("return")))
    if "type" not in roles and not table.options.type and {"group", "value"} <= roles.keys():
        table.report.note("Found no type. If these are orders, pass --type purchase.")
    if "event_id" in roles and not table.exported:
        # The items of one message share its id, and all but the first would be taken for repeats.
        first = pl.col("item") == pl.col("item").first().over("event_id")
        own = pl.when(first).then("event_id").otherwise(pl.format("{}:{}", "event_id", "item"))
        events = events.with_columns(own)
    events = events.with_columns(pl.col("type").fill_null(pl.lit(table.options.type, pl.String)))
    return events if marks is None else without_cancelled(table, events, standing)


def _read(table: Table, role: str, column: str) -> pl.Series:
    if role == "time":
        _join_day_and_clock(table, column)
        return table.used(column, role, read_times(table, column), times=True)
    if role in ("rating", "value"):
        return table.used(column, role, read_amounts(table, column))
    if role in ("user", "item", "guest"):
        return table.used(column, role, table.ids(column, required=role == "item"))
    if role in ("group", "session"):
        return table.used(column, role, table.ids(column, required=False, blanks=_NO_GROUP))
    return table.used(column, role, table.text(column))


def _join_day_and_clock(table: Table, column: str) -> None:
    """A shop's export may give the date and the time of day a column each."""
    days = [name for name in table.frame.columns if name != column and spells(name, "*date")]
    if len(days) == 1 and clock_only(table.frame[column].head(1000)):
        day = table.used(days[0], "the day of the time", table.text(days[0]))
        clock = as_text(table.frame[column])
        table.frame = table.frame.with_columns((day + " " + clock).fill_null(day).alias(column))


def _pass_over_itemless(table: Table, roles: Roles) -> None:
    """A tracker's export also holds page views and sign-ups."""
    if "type" in roles and not table.frame[roles["item"]].dtype.is_nested():
        items, types = as_text(table.frame[roles["item"]]), as_text(table.frame[roles["type"]]).fill_null("")
        unset = items == "(not set)"
        if (absent := items.is_null() | unset).any():
            never = set(types.filter(absent).unique()) - set(types.filter(~absent).unique())
            itemless = types.is_in([name for name in never if not spells(name, "{about_an_item}")])
            table.drop(itemless | unset, "Passed over {} of events that have no item.")


def read_prices(table: Table, roles: Roles, items: pl.Series, quantities: pl.Series | None) -> pl.Series:
    """The price of one unit. An event is good without one, so a cell that is no price makes no bad row."""
    role = "price" if "price" in roles and table.options.map.get("total", "") in UNUSED else "total"
    if not (column := roles.get(role)):
        return pl.repeat(None, len(items), dtype=pl.Float64, eager=True)
    prices = numbers_in(table, column)
    if table.exported:
        return table.used(column, "price", prices)
    if quantities is not None:
        lines = pl.DataFrame({"item": items, "price": prices, "each": prices / quantities})
        certain = "price" in table.options.map
        if role == "total" or (not certain and table.decide(f"{column} has totals", _are_totals, lines)):
            mend = "If it is the price of one unit, pass --map price=COLUMN."
            table.report.note(f"Took {quoted(column)} for each line's total. {mend}")
            prices = lines["each"].fill_null(prices).round(6)
        prices = prices.zip_with((quantities >= 0).fill_null(True), prices.abs())
    prices = prices.set(~prices.is_between(0, bound("price")[0]).fill_null(False), None)
    if prices.null_count() > table.frame[column].null_count():
        lost = prices.null_count() - present(table.frame[column]).null_count()
        table.report.note(f"Found no price in {{}} of {quoted(column)}.", lost, "cells")
    return table.used(column, "price", prices)


def _are_totals(lines: pl.DataFrame) -> bool:
    """An item has few unit prices, whatever the quantity."""
    lines = lines.filter(pl.col("each").is_finite()).with_columns(pl.col("price", "each").abs().round(2))
    return lines.n_unique(["item", "each"]) < lines.n_unique(["item", "price"])
