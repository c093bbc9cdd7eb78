"""A data directory in one zip file, and back. See "Backup" in docs/snapshots.md."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import tomlkit
from pydantic import BaseModel

from shortlist_engine import config
from shortlist_engine.errors import InvalidInput, NotFound, NotReady, ShortlistError
from shortlist_engine.offline.training.reporter import Reporter
from shortlist_engine.offline.training.train import refit, training_lock
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.snapshots import Damaged, Recipe, Snapshot, check_origin
from shortlist_engine.snapshots.folder import Folder, full_disk, put_in_place
from shortlist_engine.snapshots.layout import write_snapshot
from shortlist_engine.workspace import Workspace

FORMAT = 1

_LABEL = "backup.json"
_STORE = "store.db"
_SNAPSHOTS = "snapshots"


class Label(BaseModel):
    format: int = FORMAT
    store: str  # its identity
    snapshot: str | None
    recipe: Recipe | None = None  # in place of a snapshot that may hold an erased user


class Restored(NamedTuple):
    snapshot: str | None  # the one that is active now
    config: Path | None  # where the backup's config was put, unless the same was there


def backup(workspace: Workspace, path: Path) -> Label:
    """The file appears whole or not at all, and only its owner can read it."""
    store, repository = workspace.store, workspace.snapshots
    if not store.sequence():
        raise NotReady(f"nothing is stored for {workspace.directory}; name the data directory with --dir")
    if path.exists() and not (path.is_file() and _is_backup(path)):
        raise InvalidInput(f"{path} exists and is not a backup; give another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    with full_disk("no backup was made"), _scratch(path.parent) as scratch:
        content = scratch / "content"
        # The snapshot is taken first, so that it is never ahead of the store.
        label = Label(store=store.identity, snapshot=None)
        if snapshot := repository.first_good(repository.activated()):
            if snapshot.manifest.predates(store.last_erasure()):
                label.recipe = snapshot.manifest.recipe()
            else:
                label.snapshot = snapshot.manifest.id
                write_snapshot(snapshot, content / _SNAPSHOTS / label.snapshot)
        store.backup(content / _STORE)
        if (workspace.directory / config.FILE).exists():
            shutil.copy(workspace.directory / config.FILE, content)
        (draft := scratch / "draft").touch(0o600)
        with zipfile.ZipFile(
            draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive:
            archive.writestr(_LABEL, label.model_dump_json())
            for file in sorted(content.rglob("*")):
                archive.write(file, file.relative_to(content))
        put_in_place(draft, path)
    return label


def restore(
    workspace: Workspace, path: Path, replace: bool = False, reporter: Reporter | None = None
) -> Restored:
    """Everything is checked first. Then one transaction in the store decides between all and nothing.

    `replace` allows the backup of another store to take the place of this one's data.
    """
    if not path.is_file():
        raise NotFound(f"there is no backup at {path}")
    workspace.directory.mkdir(0o700, parents=True, exist_ok=True)
    with full_disk("the restore did not finish"), _scratch(workspace.directory) as content:
        label, snapshot = _unpack(path, content)
        store = workspace.store
        if label.store != store.identity and store.sequence() and not replace:
            raise InvalidInput(
                f"{path} is the backup of another store; restore it with an empty --dir, "
                f"or add --replace to give up what {workspace.directory} holds"
            )
        with training_lock(workspace):
            _switch(workspace, content / _STORE, snapshot)
            placed = _place_config(content / config.FILE, workspace.directory / config.FILE)
            outdated = snapshot and snapshot.manifest.predates(store.last_erasure())
            if recipe := snapshot.manifest.recipe() if snapshot and outdated else label.recipe:
                return Restored(_refit(workspace, recipe, reporter or Reporter()), placed)
    return Restored(label.snapshot, placed)


def _refit(workspace: Workspace, recipe: Recipe, reporter: Reporter) -> str:
    try:
        return refit(workspace, recipe, PluginRegistry(), reporter).id
    except ShortlistError as error:
        raise NotReady(f"the store is restored, but {error}") from error


def _switch(workspace: Workspace, store_file: Path, snapshot: Snapshot | None) -> None:
    """Servers leave a snapshot the moment that the store disowns it, so the backup's is there before."""
    store, repository = workspace.store, workspace.snapshots
    known = repository.ids()
    newest = max((manifest.newest_write for manifest in repository.manifests()), default=0)
    try:
        if snapshot:
            _stand_by(workspace, snapshot)
        store.restore(store_file, after=newest)
    except InvalidInput:  # after any other failure, the transaction may have gone through
        repository.remove(set(repository.ids()) - set(known))
        raise
    if snapshot:
        repository.activate(snapshot.manifest.id)
    for manifest in repository.manifests():
        try:
            check_origin(manifest, store)
        except NotReady:
            repository.remove([manifest.id])


def _stand_by(workspace: Workspace, snapshot: Snapshot) -> None:
    repository, id = workspace.snapshots, snapshot.manifest.id
    try:
        repository.load(id)
    except (NotFound, Damaged):
        repository.remove([id])
        repository.publish(snapshot)
    repository.stand_by(id)


def _unpack(path: Path, folder: Path) -> tuple[Label, Snapshot | None]:
    try:
        with zipfile.ZipFile(path) as archive:
            label = Label.model_validate_json(archive.read(_LABEL))
            if label.format > FORMAT:
                raise InvalidInput(f"{path} is from a newer Shortlist; upgrade")
            archive.getinfo(_STORE)
            archive.extractall(folder)  # which checks each file's CRC, and keeps within the folder
        config.load_config(folder)
        snapshots = Folder(folder / _SNAPSHOTS)
        if snapshots.ids() != ([label.snapshot] if label.snapshot else []):
            raise KeyError(label.snapshot)
        return label, snapshots.load(label.snapshot) if label.snapshot else None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError, ValueError, Damaged):
        raise InvalidInput(
            f"{path} is damaged, or was not made by `shortlist backup`; nothing was changed"
        ) from None


def _place_config(saved: Path, present: Path) -> Path | None:
    """A config that is there stays, since its keys may have been changed for a reason."""
    if not saved.exists() or (present.exists() and present.read_bytes() == saved.read_bytes()):
        return None
    document = tomlkit.parse(saved.read_text("utf-8-sig"))
    # With its [storage], a restored copy would write to the original's database and bucket.
    if not present.exists() and document.pop("storage", None) is not None:
        saved.write_text(tomlkit.dumps(document), "utf-8")
    target = present.with_suffix(".toml.restored") if present.exists() else present
    put_in_place(saved, target)
    return target


def _is_backup(path: Path) -> bool:
    """Or an empty file, such as mktemp makes."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _LABEL in archive.namelist()
    except zipfile.BadZipFile:
        return path.stat().st_size == 0


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """A private folder on the disk where its files will end up."""
    with tempfile.TemporaryDirectory(prefix=".shortlist-backup-", dir=parent) as folder:
        yield Path(folder)
