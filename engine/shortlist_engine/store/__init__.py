"""The store: the events, items, users and links that everything else is derived from."""

from shortlist_engine.store.records import (
    RESERVED,
    CatalogueChanges,
    Event,
    Fresh,
    Item,
    Kind,
    Link,
    Side,
    Tables,
    Written,
)
from shortlist_engine.store.store import FILE, Store, open_store

__all__ = [
    "FILE",
    "RESERVED",
    "CatalogueChanges",
    "Event",
    "Fresh",
    "Item",
    "Kind",
    "Link",
    "Side",
    "Store",
    "Tables",
    "Written",
    "open_store",
]
