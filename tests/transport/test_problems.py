"""Each problem is told in the log, by a metric, by GetStatus and by `shortlist status`."""

import json
import logging
import shutil
from contextlib import ExitStack

import pytest

from shortlist import Client, NotReady
from shortlist_engine.api import NO_SCORES, Generator
from shortlist_engine.offline.training.train import train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.serving.engine import Engine
from shortlist_engine.transport.metrics import Metrics
from shortlist_engine.transport.port import Port
from shortlist_engine.transport.server import Server
from shortlist_engine.workspace import Workspace
from tests.offline.training.test_guard import only_these
from tests.repositories import configured
from tests.servers import eventually


class Stubborn(Generator):
    name = "stubborn"

    @classmethod
    def fit(cls, data, config, run):
        return {}

    def score(self, query, params):
        return NO_SCORES

    def update(self, change):
        raise KeyError("no")


@pytest.fixture
def watched(directory, caplog, shortlist):
    """Starts a server with metrics. Gives a client, and a function that waits for a problem to be told."""
    caplog.set_level(logging.INFO, "shortlist_engine")
    with ExitStack() as stack:

        def start(plugins=()):
            engine = Engine(stack.enter_context(Workspace(directory)), PluginRegistry(plugins))
            server = Server(engine, metrics := Metrics())
            server.start(port := Port("127.0.0.1", 0))
            stack.callback(server.stop)
            client = stack.enter_context(Client(str(port), timeout=120))

            def told(kind, words, lasts=True):
                labels = {"kind": kind}
                eventually(lambda: metrics.registry.get_sample_value("shortlist_problem", labels) == lasts)
                status = json.loads(shortlist("status", "--json", "--dir", directory)[1])
                lines = [getattr(record, "fields", {}) for record in caplog.records]
                assert any(line.get("kind") == kind and words in line.get("cause", "") for line in lines)
                for problems in (status["problems"], client.status().problems):
                    assert (words in problems.get(kind, "")) == lasts

            return client, told

        yield start


def test_a_snapshot_that_is_held_back(watched, directory):
    with configured(directory, **only_these("item_knn", "popular"), training={"worst_drop": 1}) as workspace:
        train(workspace)
    client, told = watched()
    with pytest.warns(UserWarning, match="lacks item_knn"):
        assert "lacks item_knn" in client.train(["popular"]).held_back
    told("held_back", "lacks item_knn")
    client.activate(client.snapshots()[0].id)
    told("held_back", "lacks item_knn", lasts=False)


def test_a_failed_training(watched):
    client, told = watched()
    with pytest.raises(NotReady):
        client.train(["nonesuch"])
    told("training", "nonesuch")


def test_a_plugin_whose_update_fails(watched, directory):
    with Workspace(directory) as workspace:
        train(workspace, PluginRegistry([Stubborn]), ["stubborn", "popular"])
    client, told = watched([Stubborn])
    client.upsert_items([{"item": "new"}])
    told("plugin stubborn", "KeyError")


def test_lost_snapshot_storage(watched, directory):
    client, told = watched()
    shutil.rmtree(directory / "snapshots")
    told("snapshots", "storage is lost")
    assert client.rank("0")


def test_an_invalid_config(watched, directory):
    client, _ = watched()
    (directory / "shortlist.toml").write_text("[pipelines.mine]\ngenerator = []")
    eventually(lambda: "generator" in client.status().problems.get("applying the config", ""))
    assert client.rank("0")
