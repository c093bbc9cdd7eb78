import subprocess
import sys

import pandas as pd
import polars as pl
import pytest

import shortlist
from shortlist_engine import Shortlist
from shortlist_engine.api import DenseScores, Generator, Settings

EVENTS = {"user": [1, 1, 2, 2, 3, 3, 4, 5], "item": ["A", "B", "A", "B", "C", "D", "A", "C"]}


class Rarest(Generator):
    name = "rarest"

    class Config(Settings):
        scale: float = 1

    @classmethod
    def fit(cls, data, config, run):
        return {"scores": config.scale / data.catalogue.popularity}

    def score(self, query, params):
        return DenseScores(self.state["scores"])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_becomes_recommendations_and_leaves_nothing_behind(frame):
    with Shortlist() as engine:
        engine.import_events(frame(EVENTS))
        engine.train(["item_knn"])
        assert engine.rank(4, k=1).to_pandas()["id"].tolist() == ["B"]
    assert not engine.directory.exists()


def test_it_answers_as_a_server_does(trained_shop, shop_client, shop):
    user = shop.showcase.user
    with Shortlist(trained_shop) as engine:
        assert engine.rank(user) == shop_client.rank(user)
        assert engine.explain(user) == shop_client.explain(user)
    assert trained_shop.exists()


def test_items_users_and_links_import_and_writes_count_at_once():
    with Shortlist() as engine:
        engine.import_events(pl.DataFrame(EVENTS).rename({"user": "who"}), map={"user": "who"})
        engine.import_items(pl.DataFrame({"item": ["B", "D"], "price": [5, 50]}))
        engine.import_users(pl.DataFrame({"user": [1], "age": [30]}))
        assert engine.import_links(pl.DataFrame({"source": [1], "target": [2]})).stored == 1
        engine.train(["item_knn"])
        engine.record([{"user": "new", "item": "C"}])
        assert engine.rank("new", k=1).ids == ["D"]
        assert engine.rank("new", filter={"price": {"lt": 10}}).ids == ["B"]
        assert engine.get_users([1]) == {"1": {"age": 30}}


def test_a_class_from_the_notebook_trains_serves_and_is_evaluated():
    with Shortlist(plugins=[Rarest]) as engine:
        engine.import_events(pl.DataFrame(EVENTS))
        assert "rarest" in engine.train().components
        assert engine.rank(4, k=1, generators=["rarest"], rankers=[]).ids == ["D"]
        result = engine.evaluate(pl.DataFrame({"user": [4], "item": ["D"]}), k=1, only=["rarest"])
        assert (result["rarest"]["recall"].value, result["popularity"]["recall"].value) == (1, 0)
        with pytest.raises(shortlist.NotReady, match="call `train`"):
            engine.start_training()


def test_a_config_is_a_dict():
    with Shortlist(config={"generators": {"rarest": {"scale": 7}}}, plugins=[Rarest]) as engine:
        engine.import_events(pl.DataFrame(EVENTS))
        assert engine.train(["rarest"]).components["rarest"].settings == {"scale": 7}


def test_errors_are_the_sdks():
    with pytest.raises(shortlist.InvalidArgument, match="unknown name 'trainin'"):
        Shortlist(config={"trainin": {}})
    with pytest.raises(shortlist.InvalidArgument, match="does not implement"):
        Shortlist(plugins=[type("Half", (Generator,), {"name": "half"})])
    with Shortlist() as engine:
        with pytest.raises(shortlist.NotReady):
            engine.train()
        with pytest.raises(shortlist.InvalidArgument, match="item"):
            engine.import_events(pl.DataFrame({"user": [1], "colour": ["red"]}))


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, shortlist_engine; sys.exit('numpy' in sys.modules or 'grpc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
