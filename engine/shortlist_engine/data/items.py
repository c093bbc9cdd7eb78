"""Stored items, written into the catalogue's columns."""

from shortlist_engine.data.attributes import Attributes
from shortlist_engine.data.records import RESERVED, Item, Kind
from shortlist_engine.data.strings import Strings


def is_catalogued(item: Item) -> bool:
    """Whether it was written for more than to be hidden, deleted or given dates of availability."""
    only_withheld = bool(item.attributes) and item.attributes.keys() <= RESERVED.keys()
    return item.described and not item.deleted and not only_withheld


def with_items(
    attributes: Attributes,
    ids: Strings,
    items: list[Item],
    kinds: dict[str, Kind],
    has_catalogue: bool = False,
) -> Attributes:
    """Write items into the columns.

    A deleted item keeps its row, since events name it, and is hidden. With `has_catalogue`, so is an item
    that only events name.
    """
    withheld = [item.deleted or (has_catalogue and not item.described) for item in items]
    if "hidden" in attributes or any(withheld):
        kinds = {**kinds, "hidden": "boolean"}
    records = [
        {"hidden": True} if off else item.attributes for item, off in zip(items, withheld, strict=True)
    ]
    return attributes.updated(len(ids), ids.rows([item.id for item in items]), records, kinds)
