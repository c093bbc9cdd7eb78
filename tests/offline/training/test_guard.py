import json
import zipfile

import numpy as np
import pytest

from shortlist_engine.api import NO_SCORES, Generator, Strings
from shortlist_engine.errors import PluginFailed
from shortlist_engine.offline.backup import backup, restore
from shortlist_engine.offline.training.train import train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.store import Event
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace
from tests.repositories import configured, storage, stored_files

__all__ = ["storage"]

ONLY = ["item_knn", "popular"]
WEEK = 7 * 86_400


def week(number, shoppers=300, tastes=10, shelf=""):
    """Each shopper takes six items of their own taste."""
    random = np.random.default_rng(number)
    return [
        Event(f"u{user}", f"{shelf}t{user % tastes}-{item}", time=number * WEEK + step)
        for user in random.permutation(500)[:shoppers]
        for step, item in enumerate(random.permutation(30)[:6])
    ]


def scrambled(events):
    items = np.random.default_rng(0).permutation([event.item for event in events]).tolist()
    return [event._replace(item=item) for event, item in zip(events, items, strict=True)]


def only_these(*names):
    """The config of a full training with just these components."""
    others = {name: plugin.role for name, plugin in PluginRegistry().plugins.items() if name not in names}
    return {
        f"{role}s": {name: {"enabled": False} for name in others if others[name] == role}
        for role in ("generator", "ranker")
    }


@pytest.fixture
def shop(tmp_path):
    with Workspace(tmp_path / "shop") as workspace:
        fill(workspace.store, week(1))
        train(workspace, only=ONLY)
        yield workspace


class Nosy(Generator):
    """Keeps every user's id and attributes in its state."""

    name = "nosy"
    broken_above = None

    @classmethod
    def fit(cls, data, config, run):
        if cls.broken_above and len(data.events.items) > cls.broken_above:
            raise RuntimeError("too many events")
        people = [data.user_attributes.row(user) for user in range(data.n_users)]
        return {"ids": Strings.of(data.user_ids), "people": json.dumps(people).encode()}

    def score(self, query, params):
        return NO_SCORES


@pytest.mark.parametrize("feed", [scrambled(week(2)), [e._replace(time=None) for e in scrambled(week(2))]])
def test_a_scrambled_feed_stays_held_back_through_erasures_and_ordinary_traffic(shop, feed):
    trusted = shop.snapshots.latest().sequence
    fill(shop.store, feed)
    for run in range(3):
        manifest, held_back = train(shop, only=ONLY)
        assert "scrambled" in held_back and f"snapshots activate {manifest.id}" in held_back
        assert shop.snapshots.load(shop.snapshots.active()).manifest.sequence == trusted
        shop.store.forget(f"u{run}")
        shop.store.record(week(3 + run, shoppers=5))


def test_ordinary_weeks_a_new_range_and_one_bot_all_go_live(shop):
    bot = [event._replace(user="bot") for event in scrambled(week(9))]
    for events in (week(2), week(3, shoppers=40), bot, week(4, shelf="spring-"), week(5, tastes=7)):
        fill(shop.store, events)
        assert train(shop, only=ONLY).held_back is None


def test_a_shop_that_began_with_a_catalogue_alone_goes_on_training(tmp_path):
    with Workspace(tmp_path) as workspace:
        fill(workspace.store, [], {f"t0-{number}": {"kind": "tent"} for number in range(30)})
        for events in ([], [], week(1, tastes=1)):
            fill(workspace.store, events)
            assert train(workspace, only=["content", "popular"]).held_back is None


def test_training_goes_live_again_once_real_events_outweigh_a_bad_feed(shop):
    fill(shop.store, scrambled(week(2, shoppers=100)))
    assert train(shop, only=ONLY).held_back
    fill(shop.store, week(3) + week(4))
    assert train(shop, only=ONLY).held_back is None


def test_a_model_that_is_a_third_worse_is_held_back_unless_the_config_allows_it(tmp_path):
    knn = PluginRegistry().plugins["item_knn"].cls

    class Patchy(knn):
        name, patchy = "patchy", False

        @classmethod
        def fit(cls, data, config, run):
            return {"knn": knn.fit(data, config, run), "patchy": cls.patchy}

        def __init__(self, state, config):
            super().__init__(state["knn"], config)
            self.gives_up = state["patchy"]

        def score(self, query, params):
            return NO_SCORES if self.gives_up and query.user % 5 < 2 else super().score(query, params)

    with Workspace(tmp_path) as workspace:
        fill(workspace.store, week(1, shoppers=500))
        train(workspace, PluginRegistry([Patchy]), ["patchy"])
        Patchy.patchy = True
        held_back = train(workspace, PluginRegistry([Patchy]), ["patchy"]).held_back
    assert 25 < int(held_back.removeprefix("it is ").partition("%")[0]) < 50
    with configured(tmp_path, training={"worst_drop": 0.5}) as lenient:
        assert train(lenient, PluginRegistry([Patchy]), ["patchy"]).held_back is None


def test_only_never_narrows_a_full_model_unasked(tmp_path, shortlist):
    with configured(tmp_path, **only_these(*ONLY)) as workspace:
        fill(workspace.store, "u:A u:B v:A v:C")
        assert train(workspace, only=["popular"]).held_back is None
        assert train(workspace, only=["item_knn"]).held_back is None
        full = train(workspace).manifest.id
        code, printed = shortlist("train", "--only", "popular", "--dir", tmp_path)
        assert code == 0 and "lacks item_knn" in printed and workspace.snapshots.active() == full
        assert "lacks item_knn" in shortlist("status", "--dir", tmp_path)[1]
        workspace.snapshots.activate(workspace.snapshots.latest().id)
        assert "Problem" not in shortlist("status", "--dir", tmp_path)[1]


@pytest.mark.parametrize("outcome", ["held back", "failed"])
def test_an_erased_user_is_in_no_file_after_the_next_training_nor_in_a_later_backup(
    storage, tmp_path, monkeypatch, outcome
):
    def traces():
        files, root = stored_files(workspace)
        contents = [path.read_bytes() for path in workspace.directory.rglob("*") if path.is_file()]
        return [each for each in (*contents, *map(files.cat_file, files.find(root))) if b"private" in each]

    registry, only = PluginRegistry([Nosy]), [*ONLY, "nosy"]
    with configured(tmp_path / "data", storage=storage, training={"warm": True, "keep": 1}) as workspace:
        events = [*week(1), Event("private-person", "t0-0")]
        fill(workspace.store, events, users={"private-person": {"email": "private@example.com"}})
        train(workspace, registry, only)
        fill(workspace.store, scrambled(week(2)))
        workspace.store.forget("private-person")
        assert traces()

        backup(workspace, tmp_path / "backup.zip")
        with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
            assert not [name for name in archive.namelist() if b"private" in archive.read(name)]

        if outcome == "failed":
            monkeypatch.setattr(Nosy, "broken_above", len(events))
            with pytest.raises(PluginFailed):
                train(workspace, registry, only)
        else:
            manifest, held_back = train(workspace, registry, only)
            assert held_back and manifest.id in workspace.snapshots.ids()
        active = workspace.snapshots.load(workspace.snapshots.active()).manifest
        assert active.counts["events"] == len(week(1)) and not traces()


def test_a_backup_made_after_an_erasure_restores_the_model_that_was_serving(shop, tmp_path):
    fill(shop.store, scrambled(week(2)))
    shop.store.forget("nobody")
    backup(shop, tmp_path / "backup.zip")
    with Workspace(tmp_path / "new") as new:
        restored = restore(new, tmp_path / "backup.zip").snapshot
        manifest = new.snapshots.load(new.snapshots.active()).manifest
    assert (manifest.id, list(manifest.components)) == (restored, ONLY)
    assert manifest.counts["events"] == len(week(1))
