"""Messages as proto3 JSON."""

from collections.abc import Callable
from functools import cache

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import Message
from pydantic_core import to_json

from shortlist.values import to_dict
from shortlist_engine import limits
from shortlist_engine.errors import InvalidInput

LONG_INTEGERS = {Field.CPPTYPE_INT64, Field.CPPTYPE_UINT64}  # written as strings
# Parsing takes far more time and memory for each of these than its few bytes suggest.
_CONTAINERS, _VALUES = 500_000, 2_000_000
_AS_THEY_ARE = {Field.TYPE_STRING, Field.TYPE_BOOL, Field.TYPE_DOUBLE, Field.TYPE_INT32, Field.TYPE_UINT32}


def from_json(body: bytes, kind: type[Message]) -> Message:
    if len(body) > _CONTAINERS:
        limits.check("the number of objects and lists", body.count(b"{") + body.count(b"["), _CONTAINERS)
        limits.check("the number of values", body.count(b","), _VALUES)
    try:
        if not body.lstrip().startswith(b"{"):
            raise ValueError("it must be a JSON object")
        return json_format.Parse(body.decode(), kind())
    except (json_format.ParseError, ValueError) as error:
        raise InvalidInput(f"this is not a valid {kind.__name__}: {' '.join(str(error).split())}") from None


def as_json(message: Message) -> bytes:
    """What `json_format` writes, in a fifth of the time."""
    return to_json(_plain(message), inf_nan_mode="strings")


def _plain(message: Message) -> dict[str, object]:
    plain = {}
    for field, value in message.ListFields():
        name, convert = _writer(field)
        plain[name] = convert(value) if convert else value
    return plain


@cache
def _writer(field: Field) -> tuple[str, Callable[..., object] | None]:
    """A field's name in JSON, and what converts its value, if anything must."""
    if field.message_type and field.message_type.GetOptions().map_entry:
        one = _converter(field.message_type.fields_by_name["value"]) or (lambda value: value)
        return field.json_name, lambda values: {key: one(value) for key, value in values.items()}
    each = _converter(field)
    if not field.is_repeated:
        return field.json_name, each
    return field.json_name, (lambda values: list(map(each, values[:]))) if each else lambda values: values[:]


def _converter(field: Field) -> Callable[..., object] | None:
    if field.message_type:
        if field.message_type.full_name == "google.protobuf.Struct":
            return to_dict
        return json_format.MessageToDict if field.message_type.file.package == "google.protobuf" else _plain
    if field.enum_type:
        return {value.number: value.name for value in field.enum_type.values}.__getitem__
    if field.type in _AS_THEY_ARE:
        return None
    if field.cpp_type in LONG_INTEGERS:
        return str
    raise NotImplementedError(f"{field.full_name} is of a type that has no JSON form here yet")
