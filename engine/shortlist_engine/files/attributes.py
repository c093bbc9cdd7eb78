"""Items or users, with typed attributes."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from shortlist_engine import limits
from shortlist_engine.files.headers import ATTRIBUTES, UNUSED, squeezed
from shortlist_engine.files.kinds import inferred, read_cells
from shortlist_engine.files.options import DEFAULTS, ImportOptions
from shortlist_engine.files.report import Report, counted, quoted
from shortlist_engine.files.sources import Source, open_table
from shortlist_engine.files.table import Table
from shortlist_engine.store.records import RESERVED, Kind, Side


class Described(NamedTuple):
    ids: pl.Series  # distinct
    attributes: pl.DataFrame  # a column for each of `kinds`, null where a row has no value
    kinds: dict[str, Kind]


def read_attributes(
    side: Side, source: Source, options: ImportOptions = DEFAULTS, stored: Mapping[str, Kind] | None = None
) -> tuple[Described, Report]:
    """`stored` holds the kinds that attributes already have, which a later file keeps."""
    table = open_table(source, ATTRIBUTES[side], options)
    report = table.report
    report.noun = f"{side}s"
    roles = ATTRIBUTES[side].assign(table, renames=True)
    key = roles.pop(side)
    ids = table.used(key, side, table.ids(key))

    known = {**(stored or {}), **(RESERVED if side == "item" else {})}
    names = _names(table, key, roles, known)
    if strangers := options.kinds.keys() - names.keys():
        raise table.error(f"--kinds names {quoted(min(strangers))}, which is not one of the attributes")
    kinds: dict[str, Kind] = {}
    columns = {"": ids}
    for name, column in names.items():
        if kind := options.kinds.get(name) or known.get(name) or inferred(table, column):
            mend = (
                ""
                if name in known
                else f" (to keep the column as text, pass --kinds {quoted(f'{name}=text')})"
            )
            cells = read_cells(table, column, kind, mend)
            meaning = kind if name == column else f"{kind} {name}"
            kinds[name], columns[name] = kind, table.used(column, meaning, cells, times=kind == "date")

    rows = table.sound(pl.DataFrame(columns)).unique("", keep="last", maintain_order=True)
    if repeats := report.read - len(rows):
        report.notes.append(f"Dropped {counted(repeats, 'rows')} for a later one with the same {side}.")
    report.read = len(rows)
    return Described(rows[""].alias(side), rows.drop(""), kinds), report


def _names(table: Table, key: str, renames: dict[str, str], known: Mapping[str, Kind]) -> dict[str, str]:
    """Attribute → column. `Hidden` is the known attribute `hidden`; a column with no name is not used."""
    spelled = {squeezed(name): name for name in known}
    dropped = {squeezed(name) for name, column in table.options.map.items() if column in UNUSED}
    names = dict(renames)
    for column in table.frame.columns:
        unnamed = column.removeprefix("column ").isdigit() and column.startswith("column ")
        if unnamed or column in (key, "", *renames.values()) or squeezed(column) in dropped:
            continue
        name = spelled.get(squeezed(column), column)
        names.setdefault(
            column if column in known or name in table.frame.columns or name in names else name, column
        )
    limits.check("the number of attributes", len(names), limits.ATTRIBUTES)
    return names
