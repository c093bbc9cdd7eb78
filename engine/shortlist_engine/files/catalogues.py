"""Catalogues as shops have them: a product spread over several rows, or only its order lines."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from shortlist_engine import limits
from shortlist_engine.files.events import read_prices
from shortlist_engine.files.headers import EVENTS, ORDER_LINES, VOCABULARY, spelled, spells
from shortlist_engine.files.numbers import numbers_in
from shortlist_engine.files.report import Report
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
        lines = _order_lines(table)
        for name in lines.columns[:-1]:
            pairs = lines.select("item", value=name, weight=lines.columns[-1])
            pairs = pl.concat([counts.get(name, pairs.clear()), pairs])
            counts[name] = pairs.group_by("item", "value", maintain_order=True).sum()
    usual, report = counts.pop("item").select("item"), table.report
    for name, pairs in counts.items():
        best = pairs.drop_nulls().sort("weight", maintain_order=True).unique("item", keep="last")
        usual = usual.join(best.select("item", **{name: "value"}), "item", "left", maintain_order="left")
    report.note("Took each item's usual values in {}. Other attributes stay.", report.read, "order lines")
    places, options = (
        pl.int_range(1, len(usual) + 1, eager=True),
        table.options.model_copy(update={"map": {}}),
    )
    return Table(usual, options, Report(report.source), places, "item")


def _order_lines(table: Table) -> pl.DataFrame:
    """The item, its attributes, and last a weight that is tiny for returns, gifts and write-offs."""
    given = table.options.map
    of_events = {role: column for role, column in given.items() if role in EVENTS.roles}
    roles = EVENTS.assign(
        table, partial(fits, table), dict.fromkeys(["time", "type", "user"], "_") | of_events
    )
    kept = ORDER_LINES.assign(table, given={name: given[name] for name in given if name not in of_events})
    others = [name for name in table.frame.columns if name not in {*kept.values(), *given}]
    kept |= {
        name: name for name in others if spells(name, "{of_item}") and not table.frame[name].dtype.is_nested()
    }
    items = table.used(roles["item"], "item", table.ids(roles["item"]))
    columns = {name: table.used(c, name, table.text(c, limits.TEXT_LENGTH)) for name, c in kept.items()}
    quantities = numbers_in(table, roles["value"]) if "value" in roles else None
    prices = read_prices(table, roles, items, quantities)
    odd = (prices == 0) | (quantities is not None and quantities < 0)
    weights = odd.replace_strict({True: 1e-6}, default=1.0)
    return table.sound(pl.DataFrame({**columns, "item": items, "price": prices, "": weights}))


def combine_product_rows(table: Table, key: str) -> None:
    """A product's first row describes it. Those below it, with no title, add a variant or only an image."""
    names = table.frame.columns
    titles, handles = ORDER_LINES.matches("title", names, {}), [n for n in names if spells(n, "handle")]
    if titles and handles and table.frame.schema[key] == table.frame.schema[handles[0]]:
        id_, handle = pl.coalesce(key, handles[0]), pl.col(handles[0])
        extra = (id_ == handle) & pl.col(titles[0]).is_null() & ~handle.is_first_distinct()
        table.drop(table.frame.select(extra).to_series(), "Passed over {} with no title or id of their own.")
        shared = [name for name in names if not spells(name, "variant* option*value") and name != key]
        filled = pl.when(handle.is_not_null()).then(pl.col(shared).forward_fill().over(handle))
        table.frame = table.frame.with_columns(filled.otherwise(pl.col(shared)), id_)


def unavailable(table: Table) -> pl.Series | None:
    """Which rows say that their item cannot be had. None if no column could say so."""
    masks = []
    for name, values in VOCABULARY["unavailable"].items():
        for cells in (as_text(c) for c in table.frame if spells(c.name, name) and not c.dtype.is_nested()):
            masks.append(spelled(cells, values))
    return pl.select(pl.any_horizontal(masks)).to_series() if masks else None
