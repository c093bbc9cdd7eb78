"""Orders that an export marks as cancelled in a column of their own, and not by a type or a quantity."""

from collections.abc import Callable

import polars as pl

from shortlist_engine.data.event_types import Action, event_type
from shortlist_engine.files.headers import VOCABULARY, Roles, spelled, spells
from shortlist_engine.files.table import Table, as_text

# Gives those of some order lines that stand in the store as bought.
Standing = Callable[[pl.DataFrame], pl.DataFrame]


def cancelled(table: Table, roles: Roles, events: pl.DataFrame) -> pl.Series | None:
    """Which of the table's events are lines of cancelled orders. None if no column could say so."""
    columns = {
        cells.name: values
        for cells in table.frame
        for names, values in VOCABULARY["cancelled"].items()
        if spells(cells.name, names) and not cells.dtype.is_nested()
    }
    if "status" in table.options.map:
        columns = {name: columns.get(name, "{cancelled}")} if (name := roles.get("status")) else {}
    elif not (
        table.options.type or roles.keys() & {"group", "type", "price", "total"}
    ):  # these are no orders
        columns = {name: values for name, values in columns.items() if not spells(name, "status state")}
    taken = {column for role, column in roles.items() if role != "status"}
    if not (columns := {name: values for name, values in columns.items() if name not in taken}):
        return None

    statuses = [table.used(name, "status", as_text(table.frame[name])) for name in columns]
    rows = events.select(
        "group",
        "value",
        pl.col("type").fill_null(table.options.type or "purchase"),
        blank=pl.all_horizontal(status.is_null() for status in statuses),
        said=pl.any_horizontal(spelled(status, columns[status.name]) for status in statuses),
    )
    # Shopify gives an order's status only on its first line, which may lie in the block before.
    orders = {*rows.filter("said")["group"].drop_nulls(), *table.report.open_cancellation}
    table.report.open_cancellation = orders.intersection(rows["group"].tail(1))
    purchases = [name for name in rows["type"].unique() if event_type(name, {}, {}).action is Action.PURCHASE]
    marked = pl.col("said") | (pl.col("blank") & pl.col("group").is_in(orders))
    bought = pl.col("type").is_in(purchases) & (pl.col("value") >= 0).fill_null(True)
    return rows.select((marked & bought).fill_null(False)).to_series()


def without_cancelled(table: Table, events: pl.DataFrame, standing: Standing) -> pl.DataFrame:
    """Drop the events marked `cancelled`. One that was stored before it was cancelled becomes a return."""
    kept, gone = (events.filter(cancelled=mark).drop("cancelled") for mark in (False, True))
    if gone.is_empty():
        return kept
    # An order may hold an item twice, with only one of its lines cancelled.
    lone = gone.join(kept, ["user", "item", "group", "time"], "anti", nulls_equal=True, maintain_order="left")
    returns = standing(lone).with_columns(
        type=pl.lit("return"), value=-pl.col("value").fill_null(1), event_id=pl.col("event_id") + ":return"
    )
    report, passed = table.report, len(gone) - len(returns)
    report.note("Passed over {} of cancelled orders. To keep them, pass --map status=_.", passed, "rows")
    report.note("Took back {} whose orders have since been cancelled.", len(returns), "purchases")
    report.read -= passed
    return pl.concat([kept, returns])
