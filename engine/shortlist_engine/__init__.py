"""The Shortlist engine. Plugins import `shortlist_engine.api`, and notebooks `Shortlist`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shortlist_engine.transport.notebook import Shortlist

__all__ = ["Shortlist"]


def __getattr__(name: str) -> "type[Shortlist]":
    # Every command imports this package, and must not wait for the engine to load.
    if name == "Shortlist":
        from shortlist_engine.transport.notebook import Shortlist

        return Shortlist
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
