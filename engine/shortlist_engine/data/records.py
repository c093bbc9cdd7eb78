"""What goes into the store and what comes out. Times are seconds since 1970, in UTC."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import polars as pl

Kind = Literal["number", "text", "list", "date", "boolean", "vector"]
Side = Literal["item", "user"]

# The item attributes that the engine itself reads.
RESERVED: dict[str, Kind] = {"hidden": "boolean", "available_from": "date", "available_until": "date"}


def shown(kind: Kind | None, value: Any) -> Any:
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


class Link(NamedTuple):
    """A directed link between two users or between two items."""

    source: str
    target: str
    weight: float = 1.0


class Item(NamedTuple):
    """An item as stored. By kind, a value is a float, str, list[str], time, bool or list[float]."""

    id: str
    attributes: dict[str, Any]
    deleted: bool = False


@dataclass(frozen=True)
class Tables:
    """All that the store held at one sequence number."""

    sequence: int
    events: pl.DataFrame  # user, item, type, rating, value, time, group; in the order they arrived
    items: pl.DataFrame  # id, attributes (a JSON object as text), deleted
    users: pl.DataFrame  # id, attributes
    links: dict[Side, pl.DataFrame]  # source, target, weight
    kinds: dict[Side, dict[str, Kind]]


class UserChanges(NamedTuple):
    """What a request needs to know of the writes after a snapshot's sequence number."""

    sequence: int  # the newest write of any sort
    events: list[Event]  # the user's later events, in the order they arrived
    reset: bool  # the user was forgotten, deleted or merged away: what the snapshot holds of them is void
    attributes: dict[str, Any] | None  # all of the user's attributes, if they changed
    links: list[Link] | None  # all of the user's links, if they changed
    # The items of everyone's events after `checked`. None if there were many, or if an item was written.
    named: list[str] | None = None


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
