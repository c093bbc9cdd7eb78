"""Items or users, with typed attributes."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import polars as pl

from shortlist_engine import limits
from shortlist_engine.data.records import RESERVED, Kind, Side
from shortlist_engine.errors import quoted
from shortlist_engine.files.catalogues import are_order_lines, combine_product_rows, unavailable, usual_rows
from shortlist_engine.files.headers import ATTRIBUTES, UNUSED, is_unnamed, spells, squeezed
from shortlist_engine.files.kinds import decode_arrays, inferred, read_cells
from shortlist_engine.files.options import DEFAULTS, ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.sources import Source, new_report, open_tables
from shortlist_engine.files.table import Table


class Described(NamedTuple):
    ids: pl.Series  # distinct
    attributes: pl.DataFrame  # a column for each of `kinds`, null where a row has no value
    kinds: dict[str, Kind]


def read_attributes(
    side: Side, source: Source, options: ImportOptions = DEFAULTS, stored: Mapping[str, Kind] | None = None
) -> tuple[Described, Report]:
    """`stored` holds the kinds that attributes already have, which a later file keeps."""
    report = new_report(source, options)
    report.noun = f"{side}s"
    return describe(side, source, options, stored or {}, report), report


def describe(
    side: Side, source: Source, options: ImportOptions, stored: Mapping[str, Kind], report: Report
) -> Described:
    tables = open_tables(source, ATTRIBUTES[side], options, report)
    if (first := next(tables, None)) is None:
        return Described(pl.Series(side, [], pl.String), pl.DataFrame(), {})
    from_orders = side == "item" and options.from_orders is not False
    if from_orders and (options.from_orders or are_order_lines(first)):
        table, report.choices["order lines"] = usual_rows(chain([first], tables)), "yes"
    else:
        table = Table.joined([first, *tables])
    roles = ATTRIBUTES[side].assign(table)
    key = roles.pop(side)
    if side == "item":
        combine_product_rows(table, key)
    ids = table.used(key, side, table.ids(key))
    _reject_totals(table, ids)

    reserved: dict[str, Kind] = {**RESERVED, "variant_of": "text"} if side == "item" else {}
    known = {**stored, **options.kinds, **reserved}
    names = _names(table, key, roles, known)
    if strangers := options.kinds.keys() - names.keys():
        raise table.error(f"--kinds names {quoted(min(strangers))}, which is not one of the attributes")
    kinds: dict[str, Kind] = {}
    columns = {"": ids}
    for name, column in names.items():
        given = known.get(name)
        if given in (None, "list", "vector"):
            decode_arrays(table, column)
        elif given == "text" and name not in options.kinds and inferred(table, column) == "list":
            report.note(f"Kept {quoted(name)} as text, its stored kind. To change that, pass --kinds.")
        if kind := given or inferred(table, column):
            mend = "" if given else f" (to keep the column as text, pass --kinds {quoted(f'{name}=text')})"
            cells = read_cells(table, column, kind, mend)
            meaning = kind if name == column else f"{kind} {name}"
            kinds[name], columns[name] = kind, table.used(column, meaning, cells, times=kind == "date")
    if side == "item" and (gone := unavailable(table)) is not None:
        report.unavailable = set(ids.filter(gone & ids.is_last_distinct()))
        report.note("Hid {} that the file says cannot be had.", len(report.unavailable), "items")

    rows = table.sound(pl.DataFrame(columns))
    if repeats := len(rows) - rows[""].n_unique():
        report.note(f"Combined {{}} with a later one of the same {side}.", repeats, "rows")
        rows = rows.group_by("", maintain_order=True).last(ignore_nulls=True)
    report.read = len(rows)
    return Described(rows[""].alias(side), rows.drop(""), kinds)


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
