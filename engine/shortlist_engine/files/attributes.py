"""Items or users, with typed attributes."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from shortlist_engine import limits
from shortlist_engine.data.records import RESERVED, Kind, Side
from shortlist_engine.errors import counted, quoted
from shortlist_engine.files.headers import ATTRIBUTES, UNUSED, is_unnamed, squeezed
from shortlist_engine.files.kinds import decode_arrays, inferred, read_cells
from shortlist_engine.files.options import DEFAULTS, ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.sources import Source, open_table
from shortlist_engine.files.table import Table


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
    _reject_totals(table, ids)

    known = {**(stored or {}), **(RESERVED if side == "item" else {})}
    names = _names(table, key, roles, known)
    if strangers := options.kinds.keys() - names.keys():
        raise table.error(f"--kinds names {quoted(min(strangers))}, which is not one of the attributes")
    for name in options.kinds.keys() & known.keys():
        if options.kinds[name] != known[name]:
            raise table.error(
                f"{quoted(name)} already has the kind {known[name]}; give it a new name with --map"
            )
    kinds: dict[str, Kind] = {}
    columns = {"": ids}
    for name, column in names.items():
        given = options.kinds.get(name) or known.get(name)
        if given in (None, "list", "vector"):
            decode_arrays(table, column)
        elif known.get(name) == "text" and inferred(table, column) == "list":
            report.notes.append(
                f"Kept {quoted(name)} as text, which is its stored kind, though it holds lists."
            )
        if kind := given or inferred(table, column):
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


def _reject_totals(table: Table, ids: pl.Series) -> None:
    """The sums at the foot of a spreadsheet would pass for one more item."""
    if (
        len(ids) > 1
        and squeezed(ids[-1] or "") in ("total", "totals", "grandtotal")
        and None in table.frame.row(-1)
    ):
        table.reject(ids == ids[-1], "looks like a row of totals", ids)


def _names(table: Table, key: str, renames: dict[str, str], known: Mapping[str, Kind]) -> dict[str, str]:
    """Attribute → column. `Hidden` is the known attribute `hidden`; a column with no name is not used."""
    spelled = {squeezed(name): name for name in known}
    dropped = {squeezed(name) for name, column in table.options.map.items() if column in UNUSED}
    names = dict(renames)
    for column in table.frame.columns:
        if is_unnamed(column) or column in (key, "", *renames.values()) or squeezed(column) in dropped:
            continue
        name = spelled.get(squeezed(column), column)
        names.setdefault(
            column if column in known or name in table.frame.columns or name in names else name, column
        )
    limits.check("the number of attributes", len(names), limits.ATTRIBUTES)
    return names
