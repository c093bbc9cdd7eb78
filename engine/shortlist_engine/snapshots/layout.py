"""A snapshot as a folder: manifest.json and its checksum, data/, and components/NAME/."""

from dataclasses import asdict
from pathlib import Path

from shortlist_engine.api import Attributes, Catalogue, Column, Dataset, Events, History, State
from shortlist_engine.data.dataset import Meaning, Recency
from shortlist_engine.snapshots import state
from shortlist_engine.snapshots.integrity import seal
from shortlist_engine.snapshots.manifest import Manifest, Snapshot

_AS_THEY_ARE = ("user_ids", "starts", "user_links", "item_links", "ordered")


def write_snapshot(snapshot: Snapshot, folder: Path) -> None:
    state.write(_data_to_state(snapshot.data), folder / "data")
    for name, fitted in snapshot.states.items():
        state.write(fitted, folder / "components" / name)
    seal(folder, snapshot.manifest)


def read_snapshot(folder: Path, manifest: Manifest) -> Snapshot:
    states = {name: state.read(folder / "components" / name) for name in manifest.components}
    return Snapshot(manifest, _data_from_state(state.read(folder / "data")), states)


def _data_to_state(data: Dataset) -> State:
    catalogue = data.catalogue
    return {
        **{name: getattr(data, name) for name in _AS_THEY_ARE},
        "item_ids": catalogue.ids,
        "item_attributes": _columns(catalogue.attributes),
        "popularity": catalogue.popularity,
        "ages": catalogue.ages,
        "user_attributes": _columns(data.user_attributes),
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


def _columns(attributes: Attributes) -> State:
    return {
        name: {"kind": each.kind, "values": each.values, "labels": each.labels}
        for name, each in attributes.items()
    }
