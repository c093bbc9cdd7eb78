"""Snapshots: all that a training made, immutable and memory-mapped."""

from shortlist_engine.snapshots.integrity import Damaged
from shortlist_engine.snapshots.manifest import Defaults, Fitted, Manifest, Recipe, Snapshot
from shortlist_engine.snapshots.repository import SnapshotRepository, check_origin, open_repository

__all__ = [
    "Damaged",
    "Defaults",
    "Fitted",
    "Manifest",
    "Recipe",
    "Snapshot",
    "SnapshotRepository",
    "check_origin",
    "open_repository",
]
