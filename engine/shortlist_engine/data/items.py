"""Stored items, written into the catalogue's columns."""

from shortlist_engine.data.attributes import Attributes
from shortlist_engine.data.records import Item, Kind
from shortlist_engine.data.strings import Strings


def with_items(attributes: Attributes, ids: Strings, items: list[Item], kinds: dict[str, Kind]) -> Attributes:
    """Write items into the columns. A deleted item keeps its row, since events name it, and is hidden."""
    if "hidden" in attributes or any(item.deleted for item in items):
        kinds = {**kinds, "hidden": "boolean"}
    records = [{"hidden": True} if item.deleted else item.attributes for item in items]
    return attributes.updated(len(ids), ids.rows([item.id for item in items]), records, kinds)
