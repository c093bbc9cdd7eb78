import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from benchmarks.ray_training import difference
from shortlist_engine.errors import PluginFailed, Unavailable
from shortlist_engine.offline import export
from shortlist_engine.offline.training.train import train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.store import Event
from shortlist_engine.testing.data import fill
from shortlist_engine.testing.world import World
from shortlist_plugins.generators.popular import Popular
from shortlist_plugins.generators.wmf import WMF
from tests.repositories import configured

ray = pytest.importorskip("ray", reason="the extra `ray` is not installed")

ROUNDING = 1e-4


@pytest.fixture
def places(provided, tmp_path):
    """Gives one data directory as two workspaces: one that works here, and one that works on Ray."""
    address = provided("RAY")

    def make(**sections):
        here = configured(tmp_path, **sections, training={"search": False})
        fill(here.store, **vars(World.planted()))
        return here, configured(tmp_path, **sections, training={"search": False, "ray": address})

    return make


def states(workspace, only, plugins=()):
    return workspace.snapshots.load(train(workspace, PluginRegistry(plugins), only).manifest.id).states


def die_once(marker):
    if ray.is_initialized() and ray.get_runtime_context().get_task_id() and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)


class Mortal(WMF):
    """WMF, whose worker is killed halfway through the sweeps, and another while it holds a block."""

    name = "mortal"

    class Config(WMF.Config):
        markers: Path

    @classmethod
    def fit(cls, data, config, run):
        def progress(done):
            if done >= 0.5:
                die_once(config.markers / "fit")

        def fatal(function):
            return lambda *arguments: die_once(config.markers / "block") or function(*arguments)

        spread, run = run.map, replace(run, progress=progress)
        run.map = lambda function, *rest: spread(fatal(function), *rest)
        return super().fit(data, config, run)


class Surveyor(Popular):
    """A third party's generator, which notes where its blocks went."""

    name = "surveyor"

    class Config(Popular.Config):
        markers: Path

    @classmethod
    def fit(cls, data, config, run):
        def survey(block, scale):
            (config.markers / f"node-{ray.get_runtime_context().get_node_id()}").touch()
            time.sleep(0 if len(list(config.markers.glob("node-*"))) > 1 else 3)  # long enough to need help
            return block.nnz * scale

        run.notes["sizes"] = run.map(survey, ((data.likes[rows],) for rows in run.blocks(data.likes)), 2)
        return super().fit(data, config, run)


class Faulty(Popular):
    name = "faulty"

    @classmethod
    def fit(cls, data, config, run):
        return run.map(divmod, [(1,), (2,)], 0)


class Doomed(Popular):
    name = "doomed"

    @classmethod
    def fit(cls, data, config, run):
        os.kill(os.getpid(), signal.SIGKILL)


def test_models_trained_on_ray_match_local_ones(places):
    only = ["wmf", "item_knn", "user_knn", "association", "content", "popular", "logistic"]
    here, there = (states(place, only) for place in places(generators={"wmf": {"factors": 16}}))
    assert list(there) == only
    assert {name: gap for name in only if (gap := difference(here[name], there[name])) > ROUNDING} == {}
    assert difference(here["wmf"]["index"].vectors, np.flip(here["wmf"]["index"].vectors)) > ROUNDING


def test_killed_workers_change_nothing(places, tmp_path):
    # So many factors make several blocks of so few events.
    both = places(generators={"mortal": {"factors": 512, "iterations": 2, "markers": str(tmp_path)}})
    here, there = (states(place, ["mortal"], [Mortal]) for place in both)
    assert (tmp_path / "fit").exists() and (tmp_path / "block").exists()
    assert difference(here, there) <= ROUNDING


def test_a_third_partys_blocks_go_to_both_nodes_a_share_at_a_time(places, tmp_path):
    _, there = places(generators={"surveyor": {"markers": str(tmp_path)}})
    notes = train(there, PluginRegistry([Surveyor]), ["surveyor"]).manifest.components["surveyor"].notes
    assert len(list(tmp_path.glob("node-*"))) == 2
    assert sum(notes["sizes"]) == 2 * 2400 and max(notes["sizes"]) < sum(notes["sizes"]) / 10


@pytest.mark.parametrize(
    ("plugin", "error", "words"),
    [
        (Faulty, PluginFailed, "faulty failed to train: ZeroDivisionError"),
        (Doomed, Unavailable, "on Ray failed"),
    ],
)
def test_a_failure_on_a_worker_is_told_and_publishes_nothing(places, plugin, error, words):
    _, there = places()
    with pytest.raises(error, match=words):
        train(there, PluginRegistry([plugin]), [plugin.name])
    assert there.snapshots.ids() == []


def test_an_export_on_ray_is_the_local_one_with_the_latest_writes(places, monkeypatch):
    monkeypatch.setattr(export, "_BLOCK", 50)
    here, there = places(generators={"wmf": {"factors": 16}})
    train(here, only=["wmf", "item_knn", "popular"])
    here.store.upsert("item", [("novelty", {"category": "new"})])
    here.store.record([Event("newcomer", "item-001"), *(Event(f"user-00{n}", "novelty") for n in range(9))])
    here.store.patch("item", [("item-002", {"hidden": True})])
    here.store.forget("user-100")
    local, spread = (list(export.recommendations(each, 20, "default", None, None)) for each in (here, there))
    assert len(spread) == 5 and (table := pl.concat(spread)).equals(pl.concat(local))
    assert "newcomer" in table["user"] and "user-100" not in table["user"]
    assert "novelty" in table["item"] and "item-002" not in table["item"]


def test_a_cluster_that_is_down_is_told_at_once(tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with configured(tmp_path, training={"ray": f"127.0.0.1:{unanswered.getsockname()[1]}"}) as workspace:
            fill(workspace.store, "u:A")
        command = [sys.executable, "-m", "shortlist_engine.cli", "train", f"--dir={tmp_path}"]
        ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 1 and "start it, or remove `ray`" in ended.stderr
