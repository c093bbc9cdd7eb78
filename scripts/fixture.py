"""Makes tests/fixtures/VERSION, a small data directory that every later version must open.

    python scripts/fixture.py

Run it for each release. Never change the fixture of an earlier one.
"""

import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import tomlkit

from shortlist_engine.offline.training.train import train
from shortlist_engine.registry.plugins import OWN_PACKAGE, PluginRegistry
from shortlist_engine.store import Event
from shortlist_engine.testing.data import fill
from shortlist_engine.testing.world import World
from shortlist_engine.workspace import Workspace

MOST_BYTES = 300_000
SMALL = {
    "wmf": {"factors": 6},
    "svd": {"factors": 6},
    "rating_mf": {"factors": 4},
    "clusters": {"factors": 6, "clusters": 3},
    "item_knn": {"neighbours": 8},
    "two_tower": {"dimensions": 4, "layers": [8], "epochs": 2},
}


def main() -> None:
    directory = Path(__file__).parents[1] / "tests/fixtures" / version("shortlist")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    registry = PluginRegistry()
    config = {
        f"{role}s": {
            name: SMALL.get(name, {}) for name, one in registry.of(role).items() if one.package == OWN_PACKAGE
        }
        for role in ("generator", "ranker")
    }
    (directory / "shortlist.toml").write_text(tomlkit.dumps(config))

    world = World.planted(users=24)
    items = dict(list(world.items.items())[:48])
    events = [event for event in world.events if event["item"] in items]
    with Workspace(directory) as workspace:
        store = workspace.store
        fill(store, events, items, world.users, world.links)
        if left_out := train(workspace, registry).manifest.left_out:
            sys.exit(f"Not trained: {left_out}")
        # One of each sort of write that a server has to lay over the snapshot.
        store.record([Event("guest", "item-000", event_id="first"), Event("user-001", "item-new")])
        store.merge("guest", "newcomer")
        store.patch("item", [("item-001", {"hidden": True})])
        store.forget("user-000")
    for lock in directory.glob("*.lock"):
        lock.unlink()
    size = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
    print(f"Wrote {size:,} bytes to {directory}.")
    sys.exit(f"That is over {MOST_BYTES:,}." if size > MOST_BYTES else 0)


if __name__ == "__main__":
    main()
