"""Checks on ids and numbers. Those that take a column name its first bad row, counting from 1."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING

from shortlist_engine import limits
from shortlist_engine.data.records import NUMBER_FIELDS, REQUIRED_FIELDS, Event, EventSelection, Value
from shortlist_engine.errors import InvalidInput, unknown

if TYPE_CHECKING:
    import polars as pl


def bound(name: str) -> tuple[float, str]:
    """The largest size that a time or another number of an event or link may have, and the words for more."""
    if name == "time":  # past the year 9999, and short of any recent time in milliseconds
        return 3e11, "is too far from 1970; give seconds, not milliseconds"
    return 1e15, "is beyond ±1e15"  # models square these, in 32 bits


def text(value: Value, limit: int = limits.TEXT_LENGTH) -> str:
    """`value` if both databases can hold it as text; otherwise ValueError says what is wrong with it."""
    if not isinstance(value, str):
        raise ValueError("is not text")
    if len(value) > limit:
        raise ValueError(f"has {len(value):,} characters, over the limit of {limit:,}")
    if "\0" in value:
        raise ValueError("holds a NUL character")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ValueError("is not valid Unicode") from None
    return value


def identifier(value: Value) -> str:
    if value is None or value == "":
        raise ValueError("is empty")
    return text(value, limits.ID_LENGTH)


def number(value: Value) -> float:
    """`value` as a finite float; otherwise ValueError says what is wrong with it."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise ValueError("is not a number")
    with suppress(OverflowError):
        if math.isfinite(value):
            return float(value)
    raise ValueError("is not a finite number")


def bounded(name: str, value: Value) -> float:
    largest, problem = bound(name)
    if abs(converted := number(value)) > largest:
        raise ValueError(problem)
    return converted


def check_id(name: str, value: str) -> None:
    try:
        identifier(value)
    except ValueError as problem:
        raise InvalidInput(f"{name} {problem}") from None


def check_ids(name: str, values: Sequence[Value], required: bool = True, first_row: int = 1) -> None:
    # The first test passes a good column at the speed of C. Only a bad one is walked.
    with suppress(TypeError, ValueError):
        given = values if required else [value for value in values if value is not None]
        joined = "".join(given)
        text(joined, len(joined))
        if all(given) and max(map(len, given), default=0) <= limits.ID_LENGTH:
            return
    _convert(name, values, identifier, () if required else (None, ""), first_row)


def plain_numbers(name: str, values: Sequence[Value], required: bool = True) -> bool:
    """Whether all are floats within bounds already. It runs at the speed of C."""
    if not set(map(type, values)) <= ({float} if required else {float, type(None)}):
        return False
    sizes = list(map(abs, filter(None, values)))
    return math.isfinite(sum(sizes)) and max(sizes, default=0) <= bound(name)[0]


def numbers(name: str, values: Sequence[Value], required: bool = True, first_row: int = 1) -> Sequence[Value]:
    """The column as floats, with None where a value that is not required is absent."""
    if plain_numbers(name, values, required):
        return values
    return _convert(name, values, partial(bounded, name), () if required else (None,), first_row)


def event_columns(events: Sequence[Event]) -> dict[str, Sequence[Value]]:
    """The checked events, by field."""
    columns = zip(Event._fields, zip(*events, strict=True), strict=True)
    return {name: _event_field(name, values) for name, values in columns}


def event_frame(frame: pl.DataFrame, first_row: int = 1) -> pl.DataFrame:
    """The checked events, with all of Event's fields in their types, and null for empty text."""
    import polars as pl

    for name in frame.columns:
        if name not in Event._fields:
            raise unknown("event field", name, Event._fields)
    columns = []
    for name in Event._fields:
        dtype = pl.Float64 if name in NUMBER_FIELDS else pl.String
        column = frame[name].cast(dtype) if name in frame.columns else pl.Series(name, dtype=dtype)
        if column.null_count() == len(column) and name not in REQUIRED_FIELDS:
            columns.append(column.clear(frame.height))
            continue
        column = column if len(column) else column.clear(frame.height)
        # Polars finds the rows that are out of the ordinary, and the checks on live events judge them.
        if name in NUMBER_FIELDS:
            unusual = column.abs() > bound(name)[0]  # as NaN is
        else:
            size = column.str.len_bytes()
            unusual = (size > limits.ID_LENGTH) | column.str.contains("\0", literal=True)
            if name in REQUIRED_FIELDS:
                unusual |= size.fill_null(0) == 0
            elif (size == 0).any():
                column = column.replace("", None)
        for row in unusual.arg_true():
            _event_field(name, [column[row]], first_row + row)
        columns.append(column)
    return pl.DataFrame(columns)


def check_selection(selection: EventSelection) -> None:
    given = {name: value for name, value in selection._asdict().items() if value is not None}
    if given.pop("all_users") == ("user" in given):
        raise InvalidInput("say whose events: give either a user, or all_users (--all-users)")
    if not given:
        raise InvalidInput("that would be every event; give an item, type, group, event id or time too")
    for name, value in given.items():
        try:
            bounded("time", value) if name in ("since", "until") else identifier(value)
        except ValueError as problem:
            raise InvalidInput(f"{name} {problem}") from None


def _event_field(name: str, values: Sequence[Value], first_row: int = 1) -> Sequence[Value]:
    if name in NUMBER_FIELDS:
        return numbers(name, values, False, first_row)
    check_ids(name, values, name in REQUIRED_FIELDS, first_row)
    return values


def _convert(
    name: str, values: Sequence[Value], convert: Callable[[Value], Value], absent: tuple, first_row: int
) -> list[Value]:
    converted = []
    for row, value in enumerate(values, first_row):
        try:
            converted.append(None if value in absent else convert(value))
        except ValueError as problem:
            raise InvalidInput(f"row {row}: {name} {problem}; nothing was stored") from None
    return converted
