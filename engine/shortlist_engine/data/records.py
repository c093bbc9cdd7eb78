"""What goes into the store and what comes out. Times are seconds since 1970, in UTC."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from shortlist_engine.errors import InvalidInput

if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray

Kind = Literal["number", "text", "list", "date", "boolean", "vector"]
Side = Literal["item", "user"]
Value = Any  # of an attribute. Stored, it is a float, str, list[str], time, bool or list[float], by its kind
Attributes = dict[str, Value]
# What to make of imported rows that equal stored ones, and have no exact time or id to tell them apart.
Overlap = Literal["ask", "new", "repeat"]

# The item attributes that the engine itself reads.
RESERVED: dict[str, Kind] = {"hidden": "boolean", "available_from": "date", "available_until": "date"}


def shown(kind: Kind | None, value: Value) -> Value:
    """An attribute's stored value as callers get it: a date is ISO 8601 text."""
    return datetime.fromtimestamp(value, UTC).isoformat() if kind == "date" else value


class Event(NamedTuple):
    user: str
    item: str
    type: str | None = None
    rating: float | None = None
    value: float | None = None
    time: float | None = None
    group: str | None = None
    event_id: str | None = None
    recommendation_id: str | None = None
    price: float | None = None  # of one unit


NUMBER_FIELDS = ("rating", "value", "time", "price")
REQUIRED_FIELDS = ("user", "item")


@dataclass(frozen=True)
class EventBatch:
    """Many users' events in columns, in the order they arrived. An absent value is "" or NaN."""

    sequence: int  # where to go on from
    sequences: NDArray[np.int64]
    users: list[str]
    items: list[str]
    types: list[str]
    groups: list[str]
    recommendation_ids: list[str]
    ratings: NDArray[np.float64]
    values: NDArray[np.float64]
    times: NDArray[np.float64]
    prices: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.users)


class Link(NamedTuple):
    """A directed link between two users or between two items."""

    source: str
    target: str
    weight: float = 1.0


class Item(NamedTuple):
    """An item as stored."""

    id: str
    attributes: Attributes
    deleted: bool = False
    described: bool = True  # False if only events have named it


@dataclass(frozen=True)
class Tables:
    """All that the store held at one sequence number."""

    sequence: int
    events: pl.DataFrame  # user, item, type, rating, value, time, group; in the order they arrived
    items: pl.DataFrame  # id, attributes (a JSON object as text), deleted, described
    users: pl.DataFrame  # id, attributes
    links: dict[Side, pl.DataFrame]  # source, target, weight
    kinds: dict[Side, dict[str, Kind]]


class UserChanges(NamedTuple):
    """What a request needs to know of the writes after a snapshot's sequence number."""

    sequence: int  # the newest write of any sort
    events: list[Event]  # the user's later events, in the order they arrived
    # What the snapshot holds of the user is void, and the other fields hold all that there is of them.
    # They were forgotten, deleted or merged away, or some of their events were deleted.
    reset: bool
    attributes: Attributes | None  # all of the user's attributes, if they changed
    links: list[Link] | None  # all of the user's links, if they changed
    # The items of everyone's events after `checked`. None if there were many.
    named: list[str] | None = None
    items_written: bool = False  # after `checked`


class CatalogueChanges(NamedTuple):
    """How the catalogue changed between two sequence numbers."""

    sequence: int
    items: list[Item]  # written, deleted or first named by an event; each once, as it now stands
    kinds: dict[str, Kind]
    first_users: dict[str, list[str]]  # item newer than the snapshot, changed or taken → its first users


class Written(NamedTuple):
    """What became of the events in one write."""

    stored: int
    duplicates: int = 0
    forgotten: int = 0  # left out because they are from before their user's erasure
    import_id: int | None = None  # for undoing an import that stored something
    expired: int = 0  # left out because they are older than events are kept


class Import(NamedTuple):
    """The record of one import of events."""

    id: int
    source: str
    time: float
    stored: int
    duplicates: int
    undone: bool


class AmbiguousOverlap(InvalidInput):
    """Rows of a file equal stored events, and may be those events again or new ones."""


class EventSelection(NamedTuple):
    """The events that meet every condition that is not None."""

    user: str | None = None
    all_users: bool = False  # said in so many words, so that a missing id deletes nothing
    item: str | None = None
    type: str | None = None  # in any case
    group: str | None = None
    event_id: str | None = None
    since: float | None = None
    until: float | None = None  # itself left out


class UserData(NamedTuple):
    """All that the store holds on a user."""

    events: list[Event]  # in the order they arrived
    attributes: Attributes  # as callers get them
    links: list[Link]  # from them and to them
    guests: list[str]  # who were merged into them
    merged_into: list[str]
    forgotten: bool
    slates: list[dict[str, object]]  # that they were served
    experiments: list[dict[str, object]]  # that they take part in
