"""Events, items, users and links as messages, in batches that fit a call."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from google.protobuf.message import Message

from shortlist.errors import InvalidArgument
from shortlist.v1 import data_pb2 as pb
from shortlist.values import Id, as_id, as_many, as_mapping, as_seconds, fill

Fields = Mapping[str, object]
LinkLike = tuple[Id, Id] | tuple[Id, Id, float] | Fields
_Row = TypeVar("_Row")
_Converted = TypeVar("_Converted")
_Request = TypeVar("_Request", bound=Message)
_Events = TypeVar("_Events", pb.RecordEventsRequest, pb.StreamEventsRequest)

_BATCH_ROWS = 10_000
_BATCH_BYTES = 8 << 20
_EVENT_FIELDS = list(pb.Event.DESCRIPTOR.fields_by_name)
_EVENT_IDS = ("user", "item", "group", "event_id")


def batches(
    rows: Iterable[_Row], what: str, make: Callable[[Sequence[_Row], int], _Request]
) -> Iterator[_Request]:
    """The requests that `make` builds from runs of rows, given the number of each run's first row."""

    def fitting(run: Sequence[_Row], first: int) -> Iterator[_Request]:
        request = make(run, first)
        if len(run) == 1 or request.ByteSize() <= _BATCH_BYTES:
            yield request
        else:
            half = len(run) // 2
            yield from fitting(run[:half], first)
            yield from fitting(run[half:], first + half)

    remaining, first = iter(as_many(rows, what)), 1
    while run := list(islice(remaining, _BATCH_ROWS)):
        yield from fitting(run, first)
        first += len(run)


def each(convert: Callable[[_Row], _Converted], rows: Sequence[_Row], first: int) -> list[_Converted]:
    """Convert rows, and name the first that is wrong."""
    converted: list[_Converted] = []
    try:
        for row in rows:
            converted.append(convert(row))
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(f"row {first + len(converted)}: {error}") from None
    return converted


def events_request(kind: Callable[..., _Events], rows: Sequence[Fields], first: int) -> _Events:
    try:
        # Rows that need no converting, as most do not, are read in one native call.
        request = kind(events=rows)
    except (TypeError, ValueError, OverflowError):
        request = kind(events=each(_event, rows, first))
    # The ids make a retry safe. They rise with time, so that the store appends to its index.
    prefix = f"{time.time_ns() // 1_000_000:x}{secrets.token_hex(6)}"
    for number, event in enumerate(request.events):
        if not event.event_id:
            event.event_id = f"{prefix}{number:04x}"
    return request


def _event(row: object) -> pb.Event:
    event = pb.Event()
    for name, value in as_mapping(row, "an event").items():
        if name not in _EVENT_FIELDS:
            raise InvalidArgument(f"unknown field {name!r}; valid: {', '.join(_EVENT_FIELDS)}")
        if value is None:
            continue
        set_field(event, name, as_id(value, name) if name in _EVENT_IDS else value)
    return event


def set_field(message: Message, name: str, value: object) -> None:
    try:
        setattr(message, name, as_seconds(value) if name in ("time", "since", "until") else value)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"{name} cannot be {value!r:.80}: {error}") from None


def attribute_row(side: str, row: object) -> pb.Row:
    attributes = dict(as_mapping(row, f"each {side}"))
    if side not in attributes:
        raise InvalidArgument(f"the id is missing; give it as {side!r}")
    message = pb.Row(id=as_id(attributes.pop(side), side))
    fill(message.attributes, attributes, side)
    return message


def link(row: object) -> pb.Link:
    if isinstance(row, tuple | list) and len(row) in (2, 3):
        row = dict(zip(("source", "target", "weight"), row, strict=False))
    if not isinstance(row, Mapping):
        raise InvalidArgument("a link must be (source, target), (source, target, weight) or a dict of those")
    return pb.Link(**{**row, **{end: as_id(row.get(end), end) for end in ("source", "target")}})
