"""Snapshots: all that a training made, immutable and memory-mapped."""

from shortlist_engine.snapshots.layout import Damaged
from shortlist_engine.snapshots.manifest import Defaults, Fitted, Manifest, Snapshot
from shortlist_engine.snapshots.shelf import Shelf, check_origin, open_shelf

__all__ = ["Damaged", "Defaults", "Fitted", "Manifest", "Shelf", "Snapshot", "check_origin", "open_shelf"]
