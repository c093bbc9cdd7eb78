"""Whatever five events are added to the demo's shop, everyone else gets what they got."""

import shutil
from dataclasses import replace
from tempfile import TemporaryDirectory

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.api import Query, Run
from shortlist_engine.cli.demo_shop import generate_shop
from shortlist_engine.config import EventsConfig
from shortlist_engine.data.build import build_dataset
from shortlist_engine.pipeline.model import Model
from shortlist_engine.serving.engine import Engine
from shortlist_engine.snapshots import Defaults
from shortlist_engine.transport import local_client
from shortlist_engine.workspace import Workspace
from shortlist_plugins.generators.trending import Trending

SHOP = generate_shop()
TYPES = ["view", "purchase", "rating", "dislike", "refund", "unlike", "impression"]
numbers = st.none() | st.floats(-1e15, 1e15) | st.integers(-10, 100).map(float)
strays = st.fixed_dictionaries(
    {
        "user": st.sampled_from(list(SHOP.user_tastes)) | st.text("abc", min_size=1),
        "item": st.sampled_from(SHOP.items["item"].to_list()) | st.text("abc", min_size=1),
        "type": st.none() | st.sampled_from(TYPES) | st.text("abc", min_size=1),
        "rating": numbers,
        "value": numbers,
        "time": st.none() | st.floats(0, 2.5e11) | st.floats(1.70e9, 1.73e9) | st.floats(1.7e9, 1.9e9),
        "group": st.none(),
    }
)


@pytest.fixture(scope="module")
def tables(trained_shop):
    with Workspace(trained_shop) as workspace:
        return workspace.store.read()


@pytest.fixture(scope="module")
def config(trained_shop):
    """The fallback's settings, as a default training chooses them."""
    with Workspace(trained_shop) as workspace:
        [manifest] = workspace.snapshots.manifests()
    return Trending.Config(**manifest.components["trending"].settings)


def fitted(tables, config):
    data = build_dataset(tables, EventsConfig(ordered=True))
    fallback = Trending(Trending.fit(data, config, Run()), config)
    return Model.of(data, {"trending": fallback}, Defaults(candidates={}, fast="trending"))


def top_ten(model):
    stage = model.generators["trending"]
    items, _ = stage.component.score(Query(), stage.component.config).top(10, model.availability.passing())
    return set(model.catalogue.ids.take(items))


@pytest.fixture(scope="module")
def usual(tables, config):
    return fitted(tables, config)


@settings(max_examples=60)
@given(added=st.lists(strays, min_size=1, max_size=5) | st.lists(strays, min_size=5, max_size=5))
def test_five_arbitrary_events_change_neither_the_dislike_line_nor_much_of_the_top_ten(
    tables, config, usual, added
):
    events = pl.concat([tables.events, pl.DataFrame(added, tables.events.schema)])
    model = fitted(replace(tables, events=events), config)
    assert model.histories.meaning.dislike_below == usual.histories.meaning.dislike_below == 3
    assert len(top_ten(model) & top_ten(usual)) >= 8


@settings(max_examples=8)
@given(added=st.lists(strays, min_size=5, max_size=5))
def test_nor_do_they_when_they_are_recorded_after_the_training(trained_shop, added):
    with (
        TemporaryDirectory() as folder,
        Workspace(shutil.copytree(trained_shop, f"{folder}/shop")) as workspace,
    ):
        engine = Engine(workspace)
        with local_client(engine) as client:
            before = set(client.rank().ids)
            client.record(added)
            engine.live.catch_up()
            assert len(before & set(client.rank().ids)) >= 8


def test_ids_that_the_catalogue_lacks_are_never_served(served):
    known = {f"i{n}": {"title": str(n)} for n in range(8)}
    events = [(f"u{user}", f"i{(user + n) % 8}") for user in range(20) for n in range(4)]
    events += [(f"u{user}", "SKU:i1") for user in range(15)] + [("u0", "undefined", "dislike")]
    client = served(events, only=["item_knn", "trending"], items=known)
    client.record([{"user": f"u{user}", "item": "SKU:live"} for user in range(10)])
    for rules in ([], ["exploration"]):
        assert set(client.rank("u19", k=20, allow_repeats=True, rules=rules).ids) == set(known)
    client.upsert_items([{"item": "SKU:i1"}])
    assert "SKU:i1" in client.rank("u19", k=20).ids
