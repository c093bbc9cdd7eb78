"""Python values to and from protobuf's, with a clear error for each usual slip."""

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeVar

from google.protobuf.struct_pb2 import Struct, Value

from shortlist.errors import InvalidArgument

Id = str | int

_T = TypeVar("_T")

_DEEPEST = 64
_LARGEST_EXACT = 2**53


def as_id(value: object, what: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    raise InvalidArgument(f"{what} must be a string or a whole number, not {type(value).__name__}")


def as_many(values: object, what: str) -> Iterable[Any]:
    """Refuse what would be iterated by mistake, such as a string, letter by letter."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidArgument(f"{what} must be a list, not {type(values).__name__}; put a single one in [ ]")
    if hasattr(values, "columns"):
        raise InvalidArgument(
            f"{what} must be a list, not a data frame; use its to_dict('records') or to_dicts()"
        )
    return values


def as_ids(values: object, what: str) -> list[str]:
    return [v if type(v) is str else as_id(v, f"each of {what}") for v in as_many(values, what)]


def as_mapping(value: object, what: str) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise InvalidArgument(f"{what} must be a dict, not {type(value).__name__}")
    return value


def as_seconds(value: _T | str | date) -> _T | float:
    """Seconds since 1970 from a date, a datetime or ISO 8601 text. With no zone, a time is in UTC."""
    if isinstance(value, str | date):
        moment = datetime.fromisoformat(value if isinstance(value, str) else value.isoformat())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return value


def fill(struct: Struct, values: Mapping[str, object], what: str, depth: int = 0) -> None:
    """Write `values` into `struct`. Dates become ISO 8601 text."""
    struct.SetInParent()
    for name, value in as_mapping(values, what).items():
        if not isinstance(name, str):
            raise InvalidArgument(f"the names in {what} must be strings, not {type(name).__name__}")
        _put(struct.fields[name], value, what if depth else f"{what}[{name!r}]", depth + 1)


def _put(target: Value, value: object, what: str, depth: int) -> None:
    if depth > _DEEPEST:
        raise InvalidArgument(f"{what} is nested too deeply")
    if isinstance(value, str):
        target.string_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif value is None:
        target.null_value = "NULL_VALUE"  # type: ignore[assignment]
    elif isinstance(value, Integral) and abs(int(value)) > _LARGEST_EXACT:
        raise InvalidArgument(f"{what} has too many digits to be kept as a number; send it as a string")
    elif isinstance(value, Real | Decimal):
        target.number_value = float(value)
    elif isinstance(value, date):
        target.string_value = value.isoformat()
    elif isinstance(value, Mapping):
        fill(target.struct_value, value, what, depth)
    elif hasattr(value, "tolist"):  # numpy's arrays and scalars
        _put(target, value.tolist(), what, depth + 1)
    elif isinstance(value, Iterable) and not isinstance(value, bytes):
        target.list_value.SetInParent()
        for element in value:
            _put(target.list_value.values.add(), element, what, depth + 1)
    else:
        raise InvalidArgument(
            f"{what} cannot be {type(value).__name__}; use a number, string, boolean, date or list"
        )


def to_dict(struct: Struct) -> dict[str, object]:
    """`struct` as plain values, by name, since protobuf keeps no order. Every number is a float."""
    fields = struct.fields
    return {name: _plain(fields[name]) for name in sorted(fields)}


def _plain(value: Value) -> object:
    match value.WhichOneof("kind"):
        case None | "null_value":
            return None
        case "struct_value":
            return to_dict(value.struct_value)
        case "list_value":
            return [_plain(element) for element in value.list_value.values]
        case kind:
            return getattr(value, kind)
