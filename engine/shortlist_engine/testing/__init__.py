"""For testing plugins."""

from shortlist_engine.testing.data import dataset

__all__ = ["dataset"]
