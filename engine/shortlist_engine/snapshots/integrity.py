"""A snapshot's manifest and checksums. Reading them loads no kernels, so that commands start quickly."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shortlist_engine.errors import NotReady
from shortlist_engine.snapshots.manifest import FORMAT, Manifest

MANIFEST = "manifest.json"
SEAL = "manifest.sha256"  # the manifest holds the checksums of all other files
_READERS = 4


class Damaged(NotReady):
    """A snapshot's files are not as they were written."""


def seal(folder: Path, manifest: Manifest) -> None:
    """Write the manifest, with the checksums of the files that are there."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    checksums = {path.relative_to(folder).as_posix(): _checksum(path) for path in files}
    manifest = manifest.model_copy(update={"checksums": checksums})
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), "utf-8")
    (folder / SEAL).write_text(_checksum(folder / MANIFEST))


def read_manifest(folder: Path, id: str) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format"] > FORMAT:
            raise NotReady(f"snapshot {id} is from a newer Shortlist; upgrade, or run `shortlist train`")
        manifest = Manifest.model_validate(fields)
        sealed = (folder / SEAL).read_text() == _checksum(folder / MANIFEST)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise damaged(id, MANIFEST) from None
    inside = all(not name.startswith("/") and ".." not in name for name in manifest.checksums)
    if not (sealed and inside and manifest.id == id):
        raise damaged(id, MANIFEST)
    return manifest


def verify(folder: Path, id: str) -> Manifest:
    """Check every file against its checksum."""
    manifest = read_manifest(folder, id)

    def check(name: str) -> None:
        if not (folder / name).is_file() or _checksum(folder / name) != manifest.checksums[name]:
            raise damaged(id, name)

    with ThreadPoolExecutor(_READERS) as pool:
        list(pool.map(check, manifest.checksums))
    return manifest


def damaged(id: str, part: str) -> Damaged:
    return Damaged(f"snapshot {id} is damaged ({part} is not as written); run `shortlist train`")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
