"""The store: the events, items, users and links that everything else is derived from."""

from shortlist_engine.data.records import (
    RESERVED,
    CatalogueChanges,
    Event,
    Item,
    Kind,
    Link,
    Side,
    Tables,
    UserChanges,
    Written,
)
from shortlist_engine.store.store import FILE, Store, open_store

__all__ = [
    "FILE",
    "RESERVED",
    "CatalogueChanges",
    "Event",
    "Item",
    "Kind",
    "Link",
    "Side",
    "Store",
    "Tables",
    "UserChanges",
    "Written",
    "open_store",
]
