"""The kinds of attributes. A kind is fixed when its attribute is first seen, and later values must fit it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from numbers import Real
from typing import Any

from shortlist_engine import limits
from shortlist_engine.data import validation
from shortlist_engine.data.records import RESERVED, Kind, Side
from shortlist_engine.errors import InvalidInput, unknown
from shortlist_engine.store.database import Session

Attributes = dict[str, Any]

SHORTEST_VECTOR = 8  # fewer numbers than this are taken for labels, such as sizes or category ids
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800.0, 253_402_300_799.0
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d|$)")


def kinds(session: Session, side: Side) -> dict[str, Kind]:
    return dict(session.run("SELECT name, kind FROM kinds WHERE side = ?1 ORDER BY name", side))


def fitted(
    session: Session, side: Side, rows: Sequence[Attributes], given: dict[str, Kind]
) -> Iterator[Attributes]:
    """Each row with its values in their stored form, and None for an absent one. Registers new kinds."""
    _register(session, side, rows, given | (RESERVED if side == "item" else {}))
    known = {
        name: (kind, _CONVERTERS[kind], width)
        for name, kind, width in session.run("SELECT name, kind, width FROM kinds WHERE side = ?1", side)
    }
    for row, values in enumerate(rows, 1):
        converted: Attributes = {}
        for name, value in values.items():
            if value is None or name not in known:  # an unknown name has held nothing but empty lists
                converted[name] = None
                continue
            kind, convert, width = known[name]
            try:
                converted[name] = stored = convert(value)
                if width and stored and len(stored) != width:
                    raise ValueError(f"has {len(stored)} numbers, not {width}")
            except ValueError as problem:
                raise InvalidInput(
                    f"row {row}: attribute {name!r} has the kind {kind}, but this {_infer(value) or 'empty'} "
                    f"value {problem}; nothing was stored"
                ) from None
        yield converted


def _register(session: Session, side: Side, rows: Sequence[Attributes], given: dict[str, Kind]) -> None:
    known = kinds(session, side)
    firsts: dict[str, Any] = {}
    seen: defaultdict[str, dict[Kind, None]] = defaultdict(dict)  # the kinds of a name's values, in order
    for row, values in enumerate(rows, 1):
        for name, value in values.items():
            if name in known or (name in firsts and name in given) or (kind := _infer(value)) is None:
                continue
            if name not in firsts:
                validation.check_id(f"row {row}: an attribute's name", name)
                firsts[name] = value
            seen[name][given.get(name, kind)] = None
    limits.check(f"the number of {side} attributes", len(known) + len(firsts), limits.ATTRIBUTES)
    new = []
    for name, first in firsts.items():
        kind = _widest(list(seen[name]))
        if kind not in _CONVERTERS:
            raise unknown("kind of attribute", kind, _CONVERTERS)
        new.append((side, name, kind, len(first) if kind == "vector" and _is_list(first) else 0))
    session.insert("kinds", new)


def _widest(found: list[Kind]) -> Kind:
    """One title that looks like a date does not make dates of all titles."""
    if "list" in found and {*found} <= {"list", "vector", "text", "date"}:
        return "list"
    return "text" if {*found} == {"text", "date"} else found[0]


def _infer(value: Any) -> Kind | None:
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
    if not _is_list(value):
        return "text"  # which it will fail to be
    if len(value) >= SHORTEST_VECTOR and all(isinstance(entry, float | int | Real) for entry in value):
        return "vector"
    return "list" if value else None


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("is not true or false")
    return value


def _date(value: Any) -> float:
    """Kept within the years 1 to 9999, which a zone or rounding could leave, so that it can be shown."""
    return min(max(_seconds(value), _FIRST_SECOND), _LAST_SECOND)


def _seconds(value: Any) -> float:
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


def _list(value: Any) -> list[str]:
    if isinstance(value, str):
        return [validation.text(value)]
    if not _is_list(value):
        raise ValueError("is not a list")
    return [validation.text(entry) if isinstance(entry, str) else _label(entry) for entry in value]


def _label(entry: Any) -> str:
    """A number in a list as text. 7 and 7.0 are one label, as protobuf cannot tell them apart."""
    try:
        number = validation.number(entry)
    except ValueError:
        raise ValueError("has an entry that is neither text nor a finite number") from None
    return str(int(entry)) if number.is_integer() else repr(number)


def _vector(value: Any) -> list[float] | None:
    if not _is_list(value):
        raise ValueError("is not a list of numbers")
    return [validation.bounded("vector", entry) for entry in value] or None


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "number": validation.number,
    "text": validation.text,
    "list": _list,
    "date": _date,
    "boolean": _boolean,
    "vector": _vector,
}
