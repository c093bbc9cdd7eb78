"""The store: the events, items, users and links that everything else is derived from."""

from shortlist_engine.data.records import (
    RESERVED,
    AmbiguousOverlap,
    CatalogueChanges,
    Event,
    EventBatch,
    EventSelection,
    Import,
    Item,
    Kind,
    Link,
    Overlap,
    Side,
    Tables,
    UserChanges,
    UserData,
    Written,
)
from shortlist_engine.store.store import FILE, Store, open_store
from shortlist_engine.store.tombstones import Removals

__all__ = [
    "FILE",
    "RESERVED",
    "AmbiguousOverlap",
    "CatalogueChanges",
    "Event",
    "EventBatch",
    "EventSelection",
    "Import",
    "Item",
    "Kind",
    "Link",
    "Overlap",
    "Removals",
    "Side",
    "Store",
    "Tables",
    "UserChanges",
    "UserData",
    "Written",
    "open_store",
]
