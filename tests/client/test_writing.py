from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from google.protobuf.struct_pb2 import Struct
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist import InvalidArgument
from shortlist.values import fill, to_dict


def events(count, user="new"):
    return [{"user": user, "item": f"pan{n % 3}"} for n in range(count)]


def test_an_event_counts_in_the_next_call(any_client):
    assert any_client.record([{"user": "new", "item": "pan1", "type": "purchase"}]) == (1, 0)
    slate = any_client.rank("new", k=1)
    assert not slate.fallback and slate[0].id.startswith("pan")


def test_an_event_with_a_known_id_is_skipped_and_one_with_none_is_not(any_client):
    batch = [{"user": "new", "item": "pan1", "event_id": "once"}, {"user": "new", "item": "pan1"}]
    assert [any_client.record(batch), any_client.record(batch)] == [(2, 0), (1, 1)]


def test_every_field_of_an_event_is_stored(client, engine):
    moment = datetime(2024, 5, 1, tzinfo=UTC)
    event = {
        "user": 7,
        "item": np.int64(8),
        "type": "view",
        "rating": 0,
        "value": 2,
        "group": 9,
        "event_id": "e",
    }
    times = (moment, "2024-05-01", date(2024, 5, 1), moment.timestamp())
    client.record(
        {**event, "event_id": str(n), "time": time, "recommendation_id": "r"} for n, time in enumerate(times)
    )
    stored = engine.workspace.store.fresh("7", engine.snapshot.manifest.sequence).events
    assert [tuple(each[:7]) for each in stored] == [("7", "8", "view", 0, 2, moment.timestamp(), "9")] * 4


@pytest.mark.parametrize("method", ["record", "record_stream"])
def test_more_events_than_fit_a_call_are_all_stored(any_client, method):
    assert getattr(any_client, method)(iter(events(10_500))) == (10_500, 0)


def test_rows_too_large_for_one_message_are_split(client):
    client.upsert_items({"item": f"book{n}", "text": "x" * 60_000} for n in range(600))
    assert len(client.get_items(["book0", "book599"])) == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"user": "a", "item": "b"}, "events must be a list, not dict"),
        (pd.DataFrame(events(1)), "not a data frame"),
        ([*events(1), ("a", "b")], "row 2: an event must be a dict"),
        ([*events(1), {"user": "a", "product": "b"}], "row 2: unknown field 'product'"),
        ([*events(1), {"user": "a", "item": "b", "time": "noon"}], "row 2: time cannot be 'noon'"),
        ([*events(1), {"user": "a"}], "row 2: item is empty"),
        ([*events(1), {"user": "a", "item": "b", "value": float("nan")}], "row 2: value is not a finite"),
        ([*events(10_001), {"user": 1.5, "item": "b"}], "row 10002: user must be a string"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(any_client, rows, message):
    before = any_client.status().counts["events"]
    with pytest.raises(InvalidArgument, match=message):
        any_client.record(rows)
    assert any_client.status().counts["events"] == before


@pytest.mark.parametrize("bad", [{"user": "a"}, {"user": 1.5}])
def test_a_stream_that_breaks_says_how_much_is_stored(any_client, bad):
    before = any_client.status().counts["events"]
    with pytest.raises(InvalidArgument, match="first 10,000 events"):
        any_client.record_stream([*events(10_000), bad])
    assert any_client.status().counts["events"] == before + 10_000


@pytest.mark.parametrize("side", ["item", "user"])
def test_an_upsert_replaces_a_patch_merges_and_a_delete_removes(any_client, side):
    upsert, patch, delete, get = (
        getattr(any_client, f"{verb}_{side}s") for verb in ("upsert", "patch", "delete", "get")
    )
    upsert([{side: "007", "old": 1}, {side: "007", "size": np.float32(2), "tags": ("a", "b"), "new": True}])
    patch([{side: "007", "new": None, "since": date(1960, 5, 1)}])
    assert get(["007", "7x"]) == {
        "007": {"size": 2, "tags": ["a", "b"], "since": "1960-05-01T00:00:00+00:00"}
    }
    delete(["007"])
    assert get(["007"]) == {}


def test_a_number_that_would_lose_digits_is_refused(any_client):
    with pytest.raises(InvalidArgument, match=r"row 1: item\['barcode'\] .* send it as a string"):
        any_client.upsert_items([{"item": "a", "barcode": 2**53 + 1}])


def test_links_are_added_and_removed(any_client):
    any_client.add_links("user", [("0", "1"), (0, 2, 0.5), {"source": "1", "target": "2"}])
    any_client.remove_links("user", [("0", "1")])
    any_client.remove_links("item", [("0", "2")])
    assert any_client.status().counts["links"] == 2
    with pytest.raises(InvalidArgument, match="side must be"):
        any_client.add_links("users", [])


def test_a_guest_is_merged_and_a_user_forgotten(any_client):
    any_client.record(events(2, "guest"))
    any_client.merge("guest", "member")
    assert any_client.rank("guest").fallback and not any_client.rank("member").fallback
    any_client.forget("member")
    assert any_client.rank("member").fallback


plain = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.dictionaries(st.text(), plain, max_size=4))
def test_plain_values_survive_a_struct(values):
    struct = Struct()
    fill(struct, values, "values")
    assert to_dict(Struct.FromString(struct.SerializeToString())) == values
