import numpy as np
import pytest

from shortlist_engine.api import NO_SCORES, Generator
from shortlist_engine.errors import InvalidInput, NotReady, PluginFailed
from shortlist_engine.offline.training.train import train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace

DEFAULTS = {
    "item_knn",
    "user_knn",
    "wmf",
    "content",
    "association",
    "two_tower",
    "popular",
    "trending",
    "covisits",
    "repeats",
    "substitutes",
    "complements",
    "logistic",
    "hinge",
    "pagerank",
}


def trained(directory, config="", only=None, plugins=(), events="u:A u:B v:A v:C"):
    directory.mkdir(exist_ok=True)
    (directory / "shortlist.toml").write_text(config)
    with Workspace(directory) as workspace:
        fill(workspace.store, events)
        return train(workspace, PluginRegistry(plugins), only)


def test_the_default_fits_every_default_and_beats_each_generator(trained_shop):
    [manifest] = Workspace(trained_shop).snapshots.manifests()
    assert set(manifest.components) == DEFAULTS
    generators = [name for name, fitted in manifest.components.items() if fitted.role == "generator"]
    assert manifest.validation["default"] >= max(
        manifest.validation[name] for name in generators if name in manifest.validation
    )


def test_three_users_with_one_item_each_train_and_serve(served):
    client = served("u:A v:B w:C")
    for rankers in (None, ["logistic"], ["hinge", "pagerank"]):
        assert sorted(client.rank("u", rankers=rankers).ids) == ["B", "C"]
    assert len(client.explain("u")) == 2


def test_what_the_data_cannot_train_is_left_out_with_the_reason(tmp_path):
    assert "attribute" in trained(tmp_path).manifest.left_out["content"]


def test_given_settings_are_used_as_given_and_only_fits_once(tmp_path):
    manifest, _ = trained(tmp_path, "[generators.wmf]\nfactors = 3\niterations = 70", ["wmf"])
    assert list(manifest.components) == ["wmf"] and not manifest.validation
    assert (manifest.components["wmf"].settings["factors"], manifest.components["wmf"].notes["sweeps"]) == (
        3,
        70,
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[generators.wmf]\nfactors = 0", r"\[generators.wmf\]: factors"),
        ("[generators.wmf]\nfactor = 8", "'factor'; valid: .*factors"),
        ("[generators.wmf.index]\nspeed = 8", "'index.speed'; valid: .*method"),
        ("[generators.magic]", "'magic'; valid: .*wmf"),
        ("[generators.'../x']\nplugin = 'wmf'", "cannot name"),
        ("[rankers.wmf]\nplugin = 'hinge'", "two components"),
        ("[training]\nsead = 1", "valid: seed"),
        ("[pipelines.mine]\ngenerator = []", "valid: generators"),
        ("[events", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(tmp_path, config, message):
    with pytest.raises(InvalidInput, match=message):
        trained(tmp_path, config)


def test_with_no_likes_the_error_says_what_to_run(tmp_path):
    with pytest.raises(NotReady, match="shortlist import events"):
        trained(tmp_path, events=[])


@pytest.mark.parametrize(
    "state", [{"x": np.array([np.nan])}, {"x": {"y": float("inf")}}, {"x": {1, 2}}, None]
)
def test_a_state_that_is_not_finite_or_not_plain_is_never_published(tmp_path, state):
    class Broken(Generator):
        name = "broken"

        @classmethod
        def fit(cls, data, config, run):
            return state

        def score(self, query, params):
            return NO_SCORES

    with pytest.raises(PluginFailed, match="broken was not published"):
        trained(tmp_path, only=["broken"], plugins=[Broken])
    assert Workspace(tmp_path).snapshots.ids() == []


def test_one_seed_gives_the_same_files_on_any_number_of_threads(tmp_path, shop):
    events = shop.events.head(4000)
    one, two = (
        trained(tmp_path / str(n), f"[training]\nthreads = {n}", events=events).manifest for n in (1, 2)
    )
    assert one.checksums == two.checksums


def test_a_far_worse_snapshot_is_not_activated_by_itself(shop_copy):
    off = "".join(
        f"[generators.{name}]\nenabled = false\n"
        for name in DEFAULTS - {"popular", "logistic", "hinge", "pagerank"}
    )
    before = Workspace(shop_copy).snapshots.active()
    manifest, held_back = trained(shop_copy, off, events=[])
    assert f"snapshots activate {manifest.id}" in held_back
    assert Workspace(shop_copy).snapshots.active() == before
