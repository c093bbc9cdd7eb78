"""Where snapshots are kept, and which of them serves."""

import contextlib
import errno
import os
import shutil
import uuid
from pathlib import Path

from shortlist_engine.config import StorageConfig
from shortlist_engine.errors import NotFound, NotReady, OutOfSpace
from shortlist_engine.snapshots.layout import Damaged, read_manifest, read_snapshot, write_snapshot
from shortlist_engine.snapshots.manifest import Manifest, Snapshot

__all__ = ["Damaged", "Shelf", "open_shelf"]


def open_shelf(directory: Path, storage: StorageConfig) -> "Shelf":
    return Shelf(directory / "snapshots")


class Shelf:
    """A folder of snapshots. The file ACTIVE lists those that were activated, the one that serves last."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def ids(self) -> list[str]:
        """Oldest first."""
        return sorted(path.name for path in self.root.glob("[0-9]*"))

    def manifests(self) -> list[Manifest]:
        """Of the snapshots that can be read, oldest first."""
        found = []
        for id in self.ids():
            with contextlib.suppress(NotReady):
                found.append(read_manifest(self.root / id))
        return found

    def activated(self) -> list[str]:
        """The active snapshot, then those that were active before it, latest first."""
        try:
            return (self.root / "ACTIVE").read_text().split()[::-1]
        except FileNotFoundError:
            return []

    def active(self) -> str | None:
        return next(iter(self.activated()), None)

    def load(self, id: str) -> Snapshot:
        """Verify a snapshot and map it into memory."""
        if id not in self.ids():
            raise NotFound(f"there is no snapshot {id[:80]!r}; `shortlist snapshots` lists them")
        return read_snapshot(self.root / id)

    def publish(self, snapshot: Snapshot) -> None:
        """Store a snapshot, whole or not at all, without activating it."""
        draft = self.root / f".draft-{snapshot.manifest.id}"
        try:
            write_snapshot(snapshot, draft)
            for path in (*draft.rglob("*"), draft):
                _sync(path)
            draft.rename(self.root / snapshot.manifest.id)
            _sync(self.root)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise OutOfSpace("the disk is full, so no snapshot was saved; free some space") from error
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def activate(self, id: str) -> None:
        self.load(id)
        self._set_activated([id, *(other for other in self.activated() if other != id)])

    def rollback(self) -> str:
        """Go back to the snapshot that was active before this one."""
        earlier = [id for id in self.activated()[1:] if id in self.ids()]
        if not earlier:
            raise NotReady("no earlier snapshot was active; `shortlist snapshots` lists those to activate")
        self.load(earlier[0])
        self._set_activated(earlier)
        return earlier[0]

    def prune(self, keep: int, before: int = 0) -> list[str]:
        """Remove all but the newest `keep`, and any from before a sequence number. The active one stays."""
        stale = {manifest.id for manifest in self.manifests() if manifest.sequence < before}
        removed = sorted((stale | set(self.ids()[::-1][keep:])) - {self.active()})
        for id in removed:
            shutil.rmtree((self.root / id).rename(self.root / f".pruned-{id}"))
        return removed

    def _set_activated(self, ids: list[str]) -> None:
        draft = self.root / f".active-{uuid.uuid4().hex}"
        draft.write_text("\n".join(ids[:100][::-1]) + "\n")
        _sync(draft)
        draft.replace(self.root / "ACTIVE")
        _sync(self.root)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
