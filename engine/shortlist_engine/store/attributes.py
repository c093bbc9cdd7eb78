"""Attribute values: which kind a value has, and its stored form in each kind."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from numbers import Real

from shortlist_engine.data import validation
from shortlist_engine.data.records import Kind, Value

SHORTEST_VECTOR = 8  # fewer numbers than this are taken for labels, such as sizes or category ids
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800.0, 253_402_300_799.0
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d|$)")


def widest(found: list[Kind]) -> Kind:
    """One title that looks like a date does not make dates of all titles."""
    if "list" in found and {*found} <= {"list", "vector", "text", "date"}:
        return "list"
    return "text" if {*found} == {"text", "date"} else found[0]


def infer(value: Value) -> Kind | None:
    if value is None:
        return None
    if isinstance(value, str):
        if _ISO_DATE.match(value):
            with suppress(ValueError):
                _date(value)
                return "date"
        return "text"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, float | int | Real):
        return "number"
    if isinstance(value, date):
        return "date"
    if not is_list(value):
        return "text"  # which it will fail to be
    if len(value) >= SHORTEST_VECTOR and all(issubclass(each, Real) for each in set(map(type, value))):
        return "vector"
    return "list" if value else None


def is_list(value: Value) -> bool:
    return isinstance(value, list | tuple)


def _boolean(value: Value) -> bool:
    if not isinstance(value, bool):
        raise ValueError("is not true or false")
    return value


def _date(value: Value) -> float:
    """Kept within the years 1 to 9999, which a zone or rounding could leave, so that it can be shown."""
    return min(max(_seconds(value), _FIRST_SECOND), _LAST_SECOND)


def _seconds(value: Value) -> float:
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value if _ISO_DATE.match(value) else "")
        except ValueError:
            raise ValueError("is not a date such as 2024-01-31 or 2024-01-31T09:30:00Z") from None
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
    return validation.bounded("time", value)


def _list(value: Value) -> list[str]:
    if isinstance(value, str):
        return [validation.text(value)]
    if not is_list(value):
        raise ValueError("is not a list")
    return [validation.text(entry) if isinstance(entry, str) else _label(entry) for entry in value]


def _label(entry: Value) -> str:
    """A number in a list as text. 7 and 7.0 are one label, as protobuf cannot tell them apart."""
    try:
        number = validation.number(entry)
    except ValueError:
        raise ValueError("has an entry that is neither text nor a finite number") from None
    return str(int(entry)) if number.is_integer() else repr(number)


def _vector(value: Value) -> list[float] | None:
    if not is_list(value):
        raise ValueError("is not a list of numbers")
    if validation.plain_numbers("vector", value):
        return list(value) or None
    return [validation.bounded("vector", entry) for entry in value]


CONVERTERS: dict[str, Callable[[Value], Value]] = {
    "number": validation.number,
    "text": validation.text,
    "list": _list,
    "date": _date,
    "boolean": _boolean,
    "vector": _vector,
}
