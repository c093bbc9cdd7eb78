"""Whether a column's values suit the role that its name suggests."""

import polars as pl

from shortlist_engine.errors import quoted
from shortlist_engine.files.headers import EVENTS, Roles, spells
from shortlist_engine.files.numbers import SAMPLE_CELLS, most, present, readable
from shortlist_engine.files.table import Table
from shortlist_engine.files.times import clock_only, dated

_EPOCH_OR_COMPACT = r"^(?:1\d{9}(?:\d{3}){0,3}(?:\.\d+)?|(?:19|20)\d\d[01]\d[0-3]\d.*)$"


def fits(table: Table, role: str, column: str, roles: Roles) -> bool:
    cells = table.frame[column]
    if cells.dtype.is_nested() or cells.dtype == pl.Duration:
        return role == "item" and isinstance(cells.dtype, pl.List) and not cells.dtype.inner.is_nested()
    sample = present(cells.drop_nulls().head(SAMPLE_CELLS)).drop_nulls()
    if sample.is_empty():
        return role not in ("time", "item")
    numeric, flag = most(readable(sample)), sample.is_in(["1", "1.0", "true"]).all()
    if role == "type":
        return _is_type(table, sample, numeric, flag)
    if role == "time":
        named = bool(EVENTS.candidates(role, [column]) or EVENTS.possible(role, [column], "hint"))
        if named and (clock_only(sample) or most(sample.str.contains(_EPOCH_OR_COMPACT))):
            return True
        # A date that each item always has is the item's, such as the day it was listed.
        return most(dated(sample)) and (named or not follows(table, column, roles.get("item"), repeats=3))
    if role == "item" and not EVENTS.candidates(role, [column]):
        return table.frame.width == len(roles) + 1
    if role == "item":
        return not (numeric and _counts_lines(table, column, roles.get("group")))
    if role == "event_id":  # and not a counter of each user's own
        distinct = table.exported or sample.is_unique().all()
        return distinct or "user" not in roles or follows(table, roles["user"], column)
    if role == "total":  # an order's total stands on all of its lines, or on the first alone
        return numeric and not follows(table, column, roles.get("group"))
    return numeric and not (flag and role == "rating") if role in ("rating", "value", "price") else True


def follows(table: Table, column: str, key: str | None, repeats: float = 1) -> bool:
    """Whether rows with the same `key`, over `repeats` of them on average, never differ in a column."""
    rows = table.frame.select(pl.col(key, column)).drop_nulls(key) if key else None
    if rows is None or len(rows) <= repeats * rows[:, 0].n_unique():
        return False
    return len(distinct := rows.drop_nulls().unique()) == distinct[:, 0].n_unique()


def _is_type(table: Table, sample: pl.Series, numeric: bool, flag: bool) -> bool:
    if not (numeric or flag):
        return not all(spells(word, "{envelope}") for word in sample.unique())
    if spells(sample.name, "*type *name"):  # a code for each type
        return not (table.options.type and flag)
    if not flag and not spells(sample.name, "feedback"):
        flags = (f"--map {quoted(f'{role}={sample.name}')}" for role in ("type", "rating", "value"))
        raise table.error(f"{quoted(sample.name)} holds numbers, not event names; pass {' or '.join(flags)}")
    return False


def _counts_lines(table: Table, column: str, group: str | None) -> bool:
    """Whether it is the line's number in its order: the same on every first line, every second, and so on."""
    if not group:
        return False
    rows = pl.DataFrame({"group": table.frame[group], "cell": table.frame[column]}).head(SAMPLE_CELLS)
    pairs = rows.select(pl.int_range(pl.len()).over("group").alias("line"), "cell").unique()
    return str(rows["cell"][0]) in ("0", "1", "10") and len(pairs) == pairs["line"].n_unique()
