"""Which snapshots there are, and which of them serves. `Folder` and `Remote` keep the files."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from shortlist_engine.config import StorageConfig
from shortlist_engine.errors import NotFound, NotReady
from shortlist_engine.snapshots.folder import Folder
from shortlist_engine.snapshots.manifest import Manifest, Snapshot

if TYPE_CHECKING:
    from shortlist_engine.snapshots.remote import Remote
    from shortlist_engine.store import Store

_REMEMBERED = 100  # activations


def open_repository(
    directory: Path, storage: StorageConfig, store: Callable[[], Store]
) -> SnapshotRepository:
    """`store` is called only to change or check something, so reading needs no database."""
    if not (url := storage.snapshots):
        return SnapshotRepository(Folder(directory / "snapshots"), store)
    try:
        from shortlist_engine.snapshots.remote import Remote

        url = url if "://" in url else f"file://{(directory / url).absolute()}"
        return SnapshotRepository(Remote(url, storage.options, Folder(directory / "cache")), store)
    except ImportError as error:
        raise NotReady(
            f"shared snapshots need fsspec ({error}); install Shortlist with the extra `s3`"
        ) from error


def check_origin(manifest: Manifest, store: Store) -> None:
    """A snapshot serves together with the store's later writes, so it must be of that store's past."""
    if manifest.store != store.identity:
        raise NotReady(f"snapshot {manifest.id} was trained from another store; run `shortlist train`")
    store.resume_after(manifest.newest_write)  # a store that is behind it has lost writes, as in a restore
    if any(kept < manifest.newest_write < resumed for kept, resumed in store.restores()):
        raise NotReady(f"snapshot {manifest.id} holds writes that a restore undid; run `shortlist train`")


class SnapshotRepository:
    """The file ACTIVE lists the snapshots that were activated, the one that serves last.

    Changes take turns under a lock in the store, which all replicas share. Readers take none.
    """

    def __init__(self, place: Folder | Remote, store: Callable[[], Store]) -> None:
        self._place, self._store = place, store

    def ids(self) -> list[str]:
        """Oldest first."""
        return self._place.ids()

    def fault(self, id: str) -> str | None:
        """What is wrong with a snapshot's files, or None. It is cheap to ask again and again."""
        return self._place.fault(id)

    def warnings(self) -> list[str]:
        """For whoever lists the snapshots: those that cannot be read, and an active one that cannot serve."""
        unreadable = set(self.ids()) - {manifest.id for manifest in self.manifests()}
        found = [f"snapshot {id} is damaged, or from a newer Shortlist" for id in sorted(unreadable)]
        serving = self.first_good(activated := self.activated())
        if activated and not (serving and serving.manifest.id == activated[0]):
            instead = f"{serving.manifest.id} serves instead" if serving else "run `shortlist train`"
            found.append(f"the active snapshot is damaged, or is not of this store; {instead}")
        return found

    def manifests(self) -> list[Manifest]:
        """Of the snapshots that can be read, oldest first."""
        found = []
        for id in self.ids():
            with suppress(NotReady):
                found.append(self._place.manifest(id))
        return found

    def latest(self) -> Manifest | None:
        """Of the snapshot with the newest events. A refit of an older one may have been made since."""
        return max(self.manifests(), key=lambda each: (each.sequence, each.id), default=None)

    def activated(self) -> list[str]:
        """The active snapshot, then those that were active before it, latest first."""
        return self._place.read_active().decode(errors="replace").split()[::-1]

    def active(self) -> str | None:
        return next(iter(self.activated()), None)

    def load(self, id: str) -> Snapshot:
        """Verify a snapshot and map it into memory, where it outlives its files."""
        if id in self.ids():
            with suppress(FileNotFoundError):  # it was pruned just now
                return self._place.load(id)
        raise NotFound(f"there is no snapshot {id[:80]!r}; `shortlist snapshots` lists them")

    def first_good(self, ids: Iterable[str]) -> Snapshot | None:
        """The first of these that could serve. Of `activated()`, it is the one that does."""
        for id in ids:
            with suppress(NotReady, NotFound):
                return self._checked(id)
        return None

    def publish(self, snapshot: Snapshot) -> None:
        """Store a snapshot, whole or not at all, without activating it."""
        from shortlist_engine.snapshots.layout import write_snapshot

        with self._turn():
            self._place.add(snapshot.manifest.id, partial(write_snapshot, snapshot))

    def activate(self, id: str) -> None:
        with self._turn():
            self._checked(id)
            self._set_activated([id, *self.activated()])

    def stand_by(self, id: str) -> None:
        """Make a snapshot the one to serve as soon as the active one cannot."""
        with self._turn():
            activated = self.activated()
            self._set_activated([*activated[:1], id, *activated])

    def rollback(self) -> str:
        """Go back to the last good snapshot that was active before this one."""
        with self._turn():
            earlier = self.activated()[1:]
            if not (snapshot := self.first_good(earlier)):
                raise NotReady(
                    "no earlier snapshot was active and can serve; "
                    "`shortlist snapshots` lists those to activate"
                )
            self._set_activated(earlier[earlier.index(snapshot.manifest.id) :])
        return snapshot.manifest.id

    def prune(self, keep: int, before: int = 0) -> list[str]:
        """Remove all but the newest `keep`, and any that may be from before a sequence number.

        The active one stays, and so does the one that serves in its place if it is damaged.
        """
        with self._turn():
            self._place.tidy()
            ids, activated = self.ids(), self.activated()
            recent = {each.id for each in self.manifests() if not each.predates(before)} if before else {*ids}
            newest = {*ids[::-1][:keep], latest.id} if (latest := self.latest()) else {*ids[::-1][:keep]}
            going = set(ids) - (newest & recent) - set(activated[:1])
            if going & set(activated) and (serving := self.first_good(activated)):
                going.discard(serving.manifest.id)
            return self._remove(going)

    def remove(self, ids: Iterable[str]) -> list[str]:
        with self._turn():
            return self._remove(set(ids) & set(self.ids()))

    def _remove(self, ids: set[str]) -> list[str]:
        for id in ids:
            self._place.remove(id)
        if ids & set(activated := self.activated()):  # which tells replicas to look at their caches
            self._set_activated([id for id in activated if id not in ids])
        return sorted(ids)

    def _checked(self, id: str) -> Snapshot:
        snapshot = self.load(id)
        check_origin(snapshot.manifest, self._store())
        return snapshot

    def _set_activated(self, ids: list[str]) -> None:
        distinct = list(dict.fromkeys(ids))[:_REMEMBERED]
        self._place.write_active("".join(f"{id}\n" for id in reversed(distinct)).encode())

    @contextmanager
    def _turn(self) -> Iterator[None]:
        while True:
            with self._store().exclusive("snapshots") as held:
                if held:
                    yield
                    return
            time.sleep(0.05)
