"""Catalogues as shops have them: a product spread over several rows, or only its order lines."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from shortlist_engine.files.events import read_prices
from shortlist_engine.files.headers import EVENTS, ORDER_LINES, VOCABULARY, spells
from shortlist_engine.files.numbers import numbers_in
from shortlist_engine.files.roles import fits
from shortlist_engine.files.table import Table, as_text


def are_order_lines(table: Table) -> bool:
    names, matches = table.frame.columns, partial(EVENTS.matches, mapping={})
    orders = any(spells(name, "{order}{id} lineitemquantity") for name in names)
    amounts = matches("value", names) or EVENTS.possible("value", names)
    return bool(orders and (amounts or matches("user", names)))


def usual_rows(tables: Iterable[Table]) -> Table:
    """A row for each item of some order lines, with the value that most of its sales have in each column."""
    counts: dict[str, pl.DataFrame] = {}
    for table in tables:
        options, report = table.options, table.report
        of_events = {role: column for role, column in options.map.items() if role in EVENTS.roles}
        table.options = options.model_copy(
            update={"map": {"time": "_", "type": "_", "user": "_"} | of_events}
        )
        roles = EVENTS.assign(table, partial(fits, table))
        table.options = options.model_copy(
            update={"map": {n: c for n, c in options.map.items() if n not in of_events}}
        )
        kept = ORDER_LINES.assign(table)
        kept |= {
            name: name
            for name in table.frame.columns
            if spells(name, "{of_item}") and name not in {*kept.values(), *options.map}
        }
        table.options = options
        items = table.used(roles["item"], "item", table.ids(roles["item"]))
        quantities = numbers_in(table, roles["value"]) if "value" in roles else None
        columns = {
            name: table.used(c, name, as_text(table.frame[c]))
            for name, c in kept.items()
            if not table.frame[c].dtype.is_nested()
        }
        rows = pl.DataFrame({**columns, "item": items, "price": read_prices(table, roles, items, quantities)})
        # Returns, gifts and write-offs count only where an item has nothing else.
        odd = (rows["price"] == 0).fill_null(False) | (
            quantities is not None and (quantities < 0).fill_null(False)
        )
        rows = table.sound(rows.with_columns(_weight=1 - 0.999999 * odd.cast(pl.Float64)))
        for name in rows.columns[:-1]:
            pairs = rows.select("item", "_weight", value=rows[name])
            pairs = pl.concat([counts[name], pairs]) if name in counts else pairs
            counts[name] = pairs.group_by("item", "value", maintain_order=True).sum().select(pairs.columns)
    usual = counts.pop("item").select("item")
    for name, pairs in counts.items():
        best = pairs.drop_nulls().sort("_weight", maintain_order=True).unique("item", keep="last")
        usual = usual.join(
            best.select("item", pl.col("value").alias(name)), "item", "left", maintain_order="left"
        )
    report.note(
        "Drew each item's usual values from {}. Other stored attributes stay.", report.read, "order lines"
    )
    report.choices["order lines"], report.read = "yes", 0
    options = options.model_copy(update={"map": {}})
    return Table(usual, options, report, pl.int_range(1, len(usual) + 1, eager=True), "item")


def combine_product_rows(table: Table, key: str) -> None:
    """A product's first row describes it. Those below it, with no title, add a variant or only an image."""
    names = table.frame.columns
    titles, handles = ORDER_LINES.matches("title", names, {}), [n for n in names if spells(n, "handle")]
    if titles and handles and table.frame.schema[key] == table.frame.schema[handles[0]]:
        id_, handle = pl.coalesce(key, handles[0]), pl.col(handles[0])
        extra = (id_ == handle) & pl.col(titles[0]).is_null() & ~handle.is_first_distinct()
        table.drop(table.frame.select(extra).to_series(), "Passed over {} with no title or id of their own.")
        shared = [name for name in names if not spells(name, "variant* option*value") and name != key]
        table.frame = table.frame.with_columns(
            pl.when(handle.is_not_null())
            .then(pl.col(shared).forward_fill().over(handle))
            .otherwise(pl.col(shared)),
            id_,
        )


def unavailable(table: Table) -> pl.Series | None:
    """For each row, the name of a column that says its item cannot be had. None if no column could."""
    reasons = []
    for cells in table.frame:
        for name, values in VOCABULARY["unavailable"].items():
            if spells(cells.name, name) and not cells.dtype.is_nested():
                words = [word for word in as_text(cells).drop_nulls().unique() if spells(word, values)]
                reasons.append(pl.when(as_text(cells).is_in(words)).then(pl.lit(cells.name)))
    return pl.select(pl.coalesce(reasons)).to_series() if reasons else None
