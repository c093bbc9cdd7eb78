"""What it learns from data whose answer is planted."""

import subprocess
import sys

import numpy as np
import pytest

from shortlist import InvalidArgument
from shortlist_engine.api import Eligible, InvalidInput, Previous, Query, Run
from shortlist_engine.config import EventsConfig
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.two_tower import TwoTower

ONLY = ["two_tower"]
KINDS = {f"{kind}{n}": {"kind": kind} for kind in ("tea", "ink", "gum") for n in range(12)}


def walks(first=0):
    """Each user walks a stretch of a ring of 50 items."""
    return [(f"u{u}", f"i{(u + step) % 50 + first:02}") for u in range(400) for step in range(8)]


def fans():
    random = np.random.default_rng(0)
    kinds = ("tea", "ink", "gum") * 60
    events = [(f"u{u}", f"{kind}{n}") for u, kind in enumerate(kinds) for n in random.permutation(12)[:5]]
    return events, {f"u{u}": {"club": kind} for u, kind in enumerate(kinds)}


def fitted(data, previous=None, **options):
    rules = {name: values[0] for name, values in TwoTower.choices(data, TwoTower.Config()).items()}
    config, run = TwoTower.Config(**rules | options), Run(previous=previous)
    return TwoTower(TwoTower.fit(data, config, run), config), run.notes


def next_item(model, data, *history):
    items = data.catalogue.ids.rows(history)
    scores = model.score(Query(items, np.ones(len(items), np.float32)), model.config)
    values = scores.at(np.arange(data.n_items, dtype=np.int32))
    values[items] = -np.inf
    return data.catalogue.ids[int(values.argmax())]


def test_the_latest_item_decides_what_comes_next():
    data = dataset(walks(), EventsConfig(ordered=True))
    model, _ = fitted(data)
    assert next_item(model, data, "i10", "i11", "i12") == "i13"
    assert next_item(model, data, "i10", "i11", "i30") == "i31"
    assert next_item(model, data, "i30", "i10", "i11") == "i12"


def test_a_warm_start_keeps_what_was_learned_though_rows_and_features_have_moved():
    items = {f"i{n:02}": {"tag": f"t{n % 9}"} for n in range(50)}
    old = dataset(walks(), EventsConfig(ordered=True), items=items)
    new = dataset([*walks(), ("u0", "a")], EventsConfig(ordered=True), items=items | {"a": {"tag": "a"}})
    before, cold = fitted(old)
    rows = old.catalogue.ids.rows(list(new.catalogue.ids))
    previous, table = Previous(before.state, rows, np.arange(400)), before.state["table"].copy()
    after, warm = fitted(new, previous, learning_rate=1e-9, embedding_rate=1e-9)
    assert np.allclose(after.state["index"].vectors[1:], before.state["index"].vectors, atol=1e-5)
    assert warm["epochs"] < cold["epochs"] / 2
    assert fitted(new, previous, epochs=3)[1]["epochs"] == 3
    assert (before.state["table"] == table).all()


def test_a_new_item_goes_through_the_item_tower_and_a_new_user_is_known_by_attributes(served):
    events, users = fans()
    client = served(events, items=KINDS, users=users, only=ONLY)
    client.upsert_items([{"item": "tea-new", "kind": "tea"}, {"item": "blank"}])
    assert "tea-new" in [item.id for item in client.rank(history=["tea0"], k=12)]
    for slate in (client.rank(history=["tea-new"], k=5), client.rank(user_attributes={"club": "tea"}, k=5)):
        assert [(item.id[:3], *item.sources) for item in slate] == [("tea", "two_tower")] * 5
    assert client.rank(history=["blank"], user_attributes={"club": 7}).fallback


def test_items_that_nobody_has_taken_do_not_crowd_out_the_rest():
    random = np.random.default_rng(0)
    events = [(f"u{u}", f"i{u % 4 + 4 * n}") for u in range(400) for n in random.permutation(50)[:8]]
    items = {f"{age}{n}": {"kind": f"k{n % 4}"} for age in ("i", "new") for n in range(200)}
    model, _ = fitted(data := dataset(events, items=items))
    everything = Eligible(np.ones(400, bool))
    slates = np.array([model.score(data.query(u), model.config).top(10, everything)[0] for u in range(400)])
    assert (data.catalogue.popularity[slates] == 0).mean() < 0.25


def test_with_no_attributes_named_the_item_tower_has_only_ids():
    data = dataset(fans()[0], items=KINDS | {"cold": {"kind": "tea"}})
    model, _ = fitted(data, item_attributes=[])
    assert len(model.state["table"]) == data.n_items
    assert next_item(model, data, "ink1", "ink2").startswith("ink")
    assert not model.state["index"].take(data.catalogue.ids.rows(["cold"])).any()


def test_the_blend_steers_between_what_is_clicked_and_what_is_bought(served):
    random = np.random.default_rng(0)
    acts = [(f"bait{n}", "click") for n in range(10)] + [(f"good{n}", "purchase") for n in range(10)]
    client = served(
        [(f"u{u}", *acts[at]) for u in range(200) for at in random.permutation(20)[:6]], only=ONLY
    )

    def best(**blend):
        slate = client.rank(history=["bait0", "good0"], k=5, params={"two_tower": {"blend": blend}})
        return {item.id[:4] for item in slate}

    assert (best(click=1), best(Purchase=1), best()) == ({"bait"}, {"good"}, {"good"})
    with pytest.raises(InvalidArgument, match=r"no head 'buy'.*click.*purchase"):
        best(buy=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": ["buy"]}, "'buy' is no event type"),
        ({"blend": {"buy": 1}}, "no head 'buy'"),
        ({"item_attributes": ["colour"]}, "'colour'; valid: kind"),
    ],
)
def test_a_name_that_the_data_lacks_is_refused(options, message):
    with pytest.raises(InvalidInput, match=message):
        fitted(dataset(fans()[0], items=KINDS), **options)


def test_serving_loads_no_training_library(served, tmp_path):
    served(fans()[0], items=KINDS, only=["two_tower", "content"])
    code = f"""
import sys, pathlib
from shortlist_engine.serving.engine import Engine
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.workspace import Workspace
Engine(Workspace(pathlib.Path({str(tmp_path)!r})), PluginRegistry()).refresh(warm=False)
print(sorted({{"onnxruntime", "onnx", "sklearn", "torch"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
