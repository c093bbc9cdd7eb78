"""Checks on ids and numbers. Each takes a whole column, and names the first bad row, counting from 1."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

from shortlist_engine import limits
from shortlist_engine.data.records import Event
from shortlist_engine.errors import InvalidInput

NUMBER_FIELDS = ("rating", "value", "time")
REQUIRED_FIELDS = ("user", "item")


def bound(name: str) -> tuple[float, str]:
    """The largest size that a time or another number of an event or link may have, and the words for more."""
    if name == "time":  # past the year 9999, and short of any recent time in milliseconds
        return 3e11, "is too far from 1970; give seconds, not milliseconds"
    return 1e15, "is beyond ±1e15"  # models square these, in 32 bits


def text(value: Any, limit: int = limits.TEXT_LENGTH) -> str:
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


def identifier(value: Any) -> str:
    if value is None or value == "":
        raise ValueError("is empty")
    return text(value, limits.ID_LENGTH)


def number(value: Any) -> float:
    """`value` as a finite float; otherwise ValueError says what is wrong with it."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise ValueError("is not a number")
    with suppress(OverflowError):
        if math.isfinite(value):
            return float(value)
    raise ValueError("is not a finite number")


def bounded(name: str, value: Any) -> float:
    largest, problem = bound(name)
    if abs(converted := number(value)) > largest:
        raise ValueError(problem)
    return converted


def check_id(name: str, value: str) -> None:
    try:
        identifier(value)
    except ValueError as problem:
        raise InvalidInput(f"{name} {problem}") from None


def check_ids(name: str, values: Sequence[Any], required: bool = True) -> None:
    # The first test passes a good column at the speed of C. Only a bad one is walked.
    with suppress(TypeError, ValueError):
        given = values if required else [value for value in values if value is not None]
        joined = "".join(given)
        text(joined, len(joined))
        if all(given) and max(map(len, given), default=0) <= limits.ID_LENGTH:
            return
    _convert(name, values, identifier, absent=() if required else (None, ""))


def numbers(name: str, values: Sequence[Any], required: bool = True) -> Sequence[Any]:
    """The column as floats, with None where a value that is not required is absent."""
    plain = {float} if required else {float, type(None)}
    if set(map(type, values)) <= plain:
        sizes = list(map(abs, filter(None, values)))
        if math.isfinite(sum(sizes)) and max(sizes, default=0) <= bound(name)[0]:
            return values
    return _convert(name, values, partial(bounded, name), absent=() if required else (None,))


def event_columns(events: Sequence[Event]) -> dict[str, Sequence[Any]]:
    """The checked events, by field."""
    columns: dict[str, Sequence[Any]] = dict(zip(Event._fields, zip(*events, strict=True), strict=True))
    for name, values in columns.items():
        if name in NUMBER_FIELDS:
            columns[name] = numbers(name, values, required=False)
        else:
            check_ids(name, values, required=name in REQUIRED_FIELDS)
    return columns


def _convert(name: str, values: Sequence[Any], convert: Callable[[Any], Any], absent: tuple) -> list[Any]:
    converted = []
    for row, value in enumerate(values, 1):
        try:
            converted.append(None if value in absent else convert(value))
        except ValueError as problem:
            raise InvalidInput(f"row {row}: {name} {problem}; nothing was stored") from None
    return converted
