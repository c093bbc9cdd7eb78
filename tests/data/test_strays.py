"""Whatever five events are added to the demo's shop, everyone else gets what they got."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.api import Eligible, Query, Run
from shortlist_engine.cli.demo_shop import generate_shop
from shortlist_engine.config import EventsConfig
from shortlist_engine.data.build import build_dataset
from shortlist_engine.store import open_store
from shortlist_plugins.generators.popular import Popular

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
def tables(tmp_path_factory):
    with open_store(tmp_path_factory.mktemp("shop")) as store:
        SHOP.import_into(store)
        return store.read()


def outcome(tables):
    """The dislike line, and the fallback's top ten with each half-life that training may choose."""
    data = build_dataset(tables, EventsConfig(ordered=True))
    offered, tops = Eligible(data.catalogue.select({"hidden": False})), []
    for days in Popular.choices(data, Popular.Config())["half_life_days"]:
        config = Popular.Config(half_life_days=days)
        scores = Popular(Popular.fit(data, config, Run()), config).score(Query(), config)
        tops.append(set(data.catalogue.ids.take(scores.top(10, offered)[0])))
    return data.meaning.dislike_below, tops


@pytest.fixture(scope="module")
def usual(tables):
    return outcome(tables)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(added=st.lists(strays, min_size=1, max_size=5) | st.lists(strays, min_size=5, max_size=5))
def test_five_arbitrary_events_change_neither_the_dislike_line_nor_much_of_the_top_ten(tables, usual, added):
    events = pl.concat([tables.events, pl.DataFrame(added, tables.events.schema)])
    line, tops = outcome(replace(tables, events=events))
    assert line == usual[0] == 3
    assert np.max([len(top - before) for top, before in zip(tops, usual[1], strict=True)]) <= 2
