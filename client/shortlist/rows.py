"""Events, items, users and links as messages, in batches that fit a call."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from shortlist.errors import InvalidArgument
from shortlist.v1 import data_pb2 as pb
from shortlist.values import Id, as_id, as_many, as_mapping, as_seconds, fill

Fields = Mapping[str, Any]
LinkLike = tuple[Id, Id] | tuple[Id, Id, float] | Fields

_BATCH_ROWS = 10_000
_BATCH_BYTES = 8 << 20
_EVENT_FIELDS = list(pb.Event.DESCRIPTOR.fields_by_name)
_EVENT_IDS = ("user", "item", "group", "event_id")


def batches(rows: Iterable[Any], what: str, make: Callable[[Sequence[Any], int], Any]) -> Iterator[Any]:
    """The requests that `make` builds from runs of rows, given the number of each run's first row."""

    def fitting(run: Sequence[Any], first: int) -> Iterator[Any]:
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


def each(convert: Callable[[Any], Any], rows: Sequence[Any], first: int) -> list[Any]:
    """Convert rows, and name the first that is wrong."""
    converted: list[Any] = []
    try:
        for row in rows:
            converted.append(convert(row))
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(f"row {first + len(converted)}: {error}") from None
    return converted


def events_request(kind: Any, rows: Sequence[Fields], first: int) -> Any:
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


def _event(row: Any) -> pb.Event:
    event = pb.Event()
    for name, value in as_mapping(row, "an event").items():
        if name not in _EVENT_FIELDS:
            raise InvalidArgument(f"unknown field {name!r}; valid: {', '.join(_EVENT_FIELDS)}")
        if value is None:
            continue
        value = as_id(value, name) if name in _EVENT_IDS else value
        try:
            setattr(event, name, as_seconds(value) if name == "time" else value)
        except (TypeError, ValueError) as error:
            raise InvalidArgument(f"{name} cannot be {value!r:.80}: {error}") from None
    return event


def attribute_row(side: str, row: Any) -> pb.Row:
    attributes = dict(as_mapping(row, f"each {side}"))
    if side not in attributes:
        raise InvalidArgument(f"the id is missing; give it as {side!r}")
    message = pb.Row(id=as_id(attributes.pop(side), side))
    fill(message.attributes, attributes, side)
    return message


def link(row: Any) -> pb.Link:
    if isinstance(row, tuple | list) and len(row) in (2, 3):
        row = dict(zip(("source", "target", "weight"), row, strict=False))
    if not isinstance(row, Mapping):
        raise InvalidArgument("a link must be (source, target), (source, target, weight) or a dict of those")
    return pb.Link(**{**row, **{end: as_id(row.get(end), end) for end in ("source", "target")}})
