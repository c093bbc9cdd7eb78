"""Snapshots in object storage or a shared folder, with a cache on this machine to map them from."""

import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import fsspec

from shortlist_engine.errors import InvalidInput, NotReady, ShortlistError, Unavailable
from shortlist_engine.snapshots.folder import ACTIVE, Folder, Writer, full_disk
from shortlist_engine.snapshots.integrity import MANIFEST, SEAL, Damaged, damaged, read_manifest
from shortlist_engine.snapshots.manifest import ID, Manifest, Snapshot

_OPTIONS: dict[str, dict[str, object]] = {  # by protocol; the config may override them
    "file": {"auto_mkdir": True},
    # botocore retries a 500 or a 503, which s3fs does not.
    "s3": {"config_kwargs": {"retries": {"mode": "standard", "total_max_attempts": 4}}},
}


class Remote:
    """Object storage cannot rename a folder. So the manifest comes last and goes first, and a folder
    without one is no snapshot."""

    def __init__(self, url: str, options: Mapping[str, object], cache: Folder) -> None:
        options = {**_OPTIONS.get(url.partition("://")[0], {}), **options, "use_listings_cache": False}
        try:
            self._files, root = fsspec.url_to_fs(url, **options)
        except (ValueError, TypeError) as error:
            raise InvalidInput(f"check `snapshots` and `options` under [storage]: {error}") from None
        if hasattr(self._files, "retries"):
            self._files.retries = 2  # s3fs's attempts multiply botocore's, and an outage should be told soon
        self._root, self._cache = root.rstrip("/"), cache
        self._active: bytes | None = None

    def ids(self) -> list[str]:
        return sorted(id for id, names in self._listing().items() if MANIFEST in names)

    def manifest(self, id: str) -> Manifest:
        with tempfile.TemporaryDirectory() as scratch:
            return self._fetch_manifest(id, Path(scratch, id))

    def load(self, id: str) -> Snapshot:
        if id in self._cache.ids():
            try:
                return self._cache.load(id)
            except Damaged:
                self._cache.remove(id)
        self._cache.add(id, partial(self._fetch, id))
        return self._cache.load(id)

    def fault(self, id: str) -> str | None:
        """Of the stored manifest, and of this machine's copy if there is one."""
        try:
            self.manifest(id)
        except NotReady as error:
            return str(error)
        return self._cache.fault(id) if id in self._cache.ids() else None

    def read_active(self) -> bytes:
        """One small request, unless something has changed."""
        content = b""
        with self._reaching(), suppress(FileNotFoundError):
            content = self._files.cat_file(f"{self._root}/{ACTIVE}")
        if content and content != self._active:
            self._evict()
            self._active = content
        return content

    def write_active(self, content: bytes) -> None:
        draft = f"{self._root}/.draft-{uuid.uuid4().hex}"
        with self._reaching():
            self._files.pipe_file(draft, content)
            self._files.mv(draft, f"{self._root}/{ACTIVE}")

    def add(self, id: str, write: Writer) -> None:
        """The cache gets no copy, so that activating it checks what was really stored."""
        if "file" in self._files.protocol:
            with self._reaching():  # An operator who shares it among accounts makes the folder beforehand.
                Path(self._root).mkdir(0o700, parents=True, exist_ok=True)
        self.tidy()
        with self._cache.draft(id) as draft:
            write(draft)
            names = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
            for batch in ([name for name in names if name != MANIFEST], [MANIFEST]):
                with self._reaching():
                    self._files.put([str(draft / name) for name in batch], self._paths(id, batch))

    def remove(self, id: str) -> None:
        with self._reaching(), suppress(FileNotFoundError):
            self._files.rm_file(f"{self._root}/{id}/{MANIFEST}")
        self.tidy()

    def tidy(self) -> None:
        for id, names in self._listing().items():
            if MANIFEST not in names:
                with self._reaching(), suppress(FileNotFoundError):
                    self._files.rm(f"{self._root}/{id}", recursive=True)
        self._evict()

    def _listing(self) -> dict[str, set[str]]:
        """The files of each snapshot, whole or not. Anything else that is kept there is left alone."""
        found: dict[str, set[str]] = {}
        with self._reaching():
            for path in self._files.find(self._root):
                id, _, name = path.removeprefix(f"{self._root}/").partition("/")
                if ID.fullmatch(id):
                    found.setdefault(id, set()).add(name)
        return found

    def _evict(self) -> None:
        """What was pruned leaves this replica's disk too, since it may hold forgotten users."""
        for id in set(self._cache.ids()) - set(self.ids()):
            self._cache.remove(id)

    def _fetch(self, id: str, folder: Path) -> None:
        self._get(id, list(self._fetch_manifest(id, folder).checksums), folder)

    def _fetch_manifest(self, id: str, folder: Path) -> Manifest:
        self._get(id, [MANIFEST, SEAL], folder)
        return read_manifest(folder, id)

    def _get(self, id: str, names: Sequence[str], folder: Path) -> None:
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with self._reaching():
            try:
                self._files.get(self._paths(id, names), [str(folder / name) for name in names])
            except FileNotFoundError:
                raise damaged(id, "the list of its files") from None

    def _paths(self, id: str, names: Sequence[str]) -> list[str]:
        return [f"{self._root}/{id}/{name}" for name in names]

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """Each file system has exceptions of its own."""
        try:
            with full_disk("the snapshot was not copied"):
                yield
        except ShortlistError:
            raise
        except Exception as error:
            raise Unavailable(
                f"the snapshots at {self._root} cannot be reached ({type(error).__name__}: {error}); "
                "check that storage, and `snapshots` and `options` under [storage]"
            ) from error
