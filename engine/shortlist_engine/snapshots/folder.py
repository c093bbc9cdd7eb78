"""Snapshots in a folder on this machine: a data directory's own, or a replica's cache."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shortlist_engine.errors import NotReady, OutOfSpace
from shortlist_engine.snapshots.integrity import read_manifest, verify
from shortlist_engine.snapshots.manifest import ID, Manifest, Snapshot

ACTIVE = "ACTIVE"

Writer = Callable[[Path], object]  # makes the folder at this path, with a snapshot in it


class Folder:
    """Things come and go by rename. What starts with a dot is unfinished."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._verified: dict[str, tuple[object, str | None]] = {}  # the files as they stood, and their fault

    def ids(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("*") if ID.fullmatch(path.name))

    def manifest(self, id: str) -> Manifest:
        return read_manifest(self.root / id, id)

    def load(self, id: str) -> Snapshot:
        from shortlist_engine.snapshots.layout import read_snapshot

        files, manifest = self._files(id), verify(self.root / id, id)
        self._verified = {id: (files, None)}
        return read_snapshot(self.root / id, manifest)

    def fault(self, id: str) -> str | None:
        """It reads the files only if their sizes or times have changed since they were last verified."""
        files, (known, fault) = self._files(id), self._verified.get(id, (None, None))
        if files != known:
            try:
                verify(self.root / id, id)
                fault = None
            except (NotReady, FileNotFoundError) as error:
                fault = str(error)
            self._verified = {id: (files, fault)}
        return fault

    def read_active(self) -> bytes:
        try:
            return (self.root / ACTIVE).read_bytes()
        except FileNotFoundError:
            return b""

    def write_active(self, content: bytes) -> None:
        with self.draft(ACTIVE) as draft:
            draft.write_bytes(content)
            put_in_place(draft, self.root / ACTIVE)

    def add(self, id: str, write: Writer) -> None:
        """Whole or not at all. Of several processes that add one snapshot, only the first writes."""
        with self.draft(id) as draft:
            if not (self.root / id).exists():
                write(draft)
                put_in_place(draft, self.root / id)

    def remove(self, id: str) -> None:
        """A process that has the files mapped keeps their content until it lets go."""
        with self.draft(id) as draft, suppress(FileNotFoundError):
            (self.root / id).rename(draft)

    def tidy(self) -> None:
        """Remove what killed processes left."""
        with self.draft(""):
            pass

    @contextmanager
    def draft(self, name: str) -> Iterator[Path]:
        """A path to work at. One process works at a time, so any other draft is a dead one's."""
        with full_disk("no snapshot was saved or activated"):
            self.root.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.root.mkdir(0o700, exist_ok=True)
            with _descriptor(self.root) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                self._remove_drafts()
                try:
                    yield self.root / f".draft-{name}"
                finally:
                    self._remove_drafts()

    def _files(self, id: str) -> set[tuple[str, int, int]]:
        found = set()
        with suppress(FileNotFoundError):  # it is being removed
            for path in (self.root / id).rglob("*"):
                status = path.stat()
                found.add((str(path), status.st_size, status.st_mtime_ns))
        return found

    def _remove_drafts(self) -> None:
        for path in self.root.glob(".draft-*"):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def write_file(path: Path, content: bytes) -> None:
    """Replace a small file whole. Only its owner can read it."""
    with tempfile.TemporaryDirectory(prefix=f".{path.name}-", dir=path.parent) as scratch:
        (draft := Path(scratch, path.name)).write_bytes(content)
        put_in_place(draft, path)


def put_in_place(draft: Path, target: Path) -> None:
    """Rename a file or a folder, so that a power cut leaves all of it or none. Only its owner can read it."""
    for path in (*draft.rglob("*"), draft):
        path.chmod(0o700 if path.is_dir() else 0o600)
        _sync(path)
    draft.replace(target)
    _sync(target.parent)


@contextmanager
def full_disk(outcome: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cut_short = error.errno is None and "written" in str(error)  # as numpy and the vector index tell it
        if cut_short or error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise OutOfSpace(f"the disk is full, so {outcome}; free some space") from error
        raise


def _sync(path: Path) -> None:
    with _descriptor(path) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _descriptor(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
