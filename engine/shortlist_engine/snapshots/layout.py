"""A snapshot as a folder: manifest.json and its checksum, data/, and components/NAME/."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from shortlist_engine.api import Attributes, Catalogue, Column, Dataset, Events, History, Run, State
from shortlist_engine.data.dataset import Meaning, Recency
from shortlist_engine.errors import NotReady
from shortlist_engine.snapshots import state
from shortlist_engine.snapshots.manifest import FORMAT, Manifest, Snapshot

MANIFEST = "manifest.json"
SEAL = "manifest.sha256"  # the manifest holds the checksums of all other files
_AS_THEY_ARE = ("user_ids", "starts", "user_links", "item_links", "ordered")


class Damaged(NotReady):
    """A snapshot's files are not as they were written."""


def write_snapshot(snapshot: Snapshot, folder: Path) -> None:
    state.write(_data_to_state(snapshot.data), folder / "data")
    for name, fitted in snapshot.states.items():
        state.write(fitted, folder / "components" / name)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    checksums = {path.relative_to(folder).as_posix(): _checksum(path) for path in files}
    manifest = snapshot.manifest.model_copy(update={"checksums": checksums})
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

    Run().map(check, zip(manifest.checksums))
    return manifest


def read_snapshot(folder: Path, manifest: Manifest) -> Snapshot:
    states = {name: state.read(folder / "components" / name) for name in manifest.components}
    return Snapshot(manifest, _data_from_state(state.read(folder / "data")), states)


def damaged(id: str, part: str) -> Damaged:
    return Damaged(f"snapshot {id} is damaged ({part} is not as written); run `shortlist train`")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _data_to_state(data: Dataset) -> State:
    catalogue = data.catalogue
    return {
        **{name: getattr(data, name) for name in _AS_THEY_ARE},
        "item_ids": catalogue.ids,
        "item_attributes": {name: vars(column) for name, column in catalogue.attributes.items()},
        "popularity": catalogue.popularity,
        "ages": catalogue.ages,
        "user_attributes": {name: vars(column) for name, column in data.user_attributes.items()},
        "events": data.events._asdict(),
        "histories": data.histories._asdict(),
        "types": data.types,
        "meaning": asdict(data.meaning),
        "recency": asdict(data.recency),
    }


def _data_from_state(saved: State) -> Dataset:
    def attributes(side: str) -> Attributes:
        columns = {name: Column(**column) for name, column in saved[f"{side}_attributes"].items()}
        return Attributes(len(saved[f"{side}_ids"]), columns)

    return Dataset(
        **{name: saved[name] for name in _AS_THEY_ARE},
        catalogue=Catalogue(saved["item_ids"], attributes("item"), saved["popularity"], saved["ages"]),
        user_attributes=attributes("user"),
        events=Events(**saved["events"]),
        histories=History(**saved["histories"]),
        types=tuple(saved["types"]),
        meaning=Meaning(**saved["meaning"]),
        recency=Recency(**saved["recency"]),
    )
