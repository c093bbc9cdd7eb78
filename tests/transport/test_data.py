import json
from contextlib import suppress
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist import InvalidArgument

ids = st.sampled_from(["0", "pan1", "new", "", "\0", "x" * 513, "語"])
names = st.sampled_from(["price", "kind", "hidden", "available_from", "fresh", "", "\0"])
scalars = (
    st.none() | st.booleans() | st.floats() | st.text(max_size=4) | st.sampled_from([date.min, date.max])
)
attributes = st.dictionaries(names, scalars | st.lists(scalars, max_size=2) | st.just({"a": {}}), max_size=2)
events = st.fixed_dictionaries(
    {"user": ids, "item": ids},
    optional={"type": ids} | dict.fromkeys(("rating", "value", "time"), st.floats()),
)


def test_any_write_is_stored_and_served_or_refused_as_invalid(client):
    @settings(max_examples=60)
    @given(ids, ids, attributes, events, st.floats())
    def write(one, other, values, event, weight):
        for call, *arguments in [
            (client.record, [event]),
            (client.patch_items, [{"item": one, **values}]),
            (client.upsert_users, [{"user": one, **values}]),
            (client.get_items, [one]),
            (client.get_users, [one]),
            (client.add_links, "user", [(one, other, weight)]),
            (client.merge, one, other),
        ]:
            with suppress(InvalidArgument):
                call(*arguments)
        assert client.rank("0", attributes=["*"]).warnings == []

    write()


def test_a_long_history_is_read_whole_and_can_be_written_as_json(client):
    events = [
        {"user": "new", "item": "pan1", "time": n, "price": 4.5, "group": "語" * 500} for n in range(3_000)
    ]
    client.record(events[:1])
    client.record_stream(events[1:])
    client.upsert_users([{"user": "new", "city": "Oslo"}])
    held = json.loads(json.dumps(client.user_data("new")))
    assert [{name: event[name] for name in events[0]} for event in held["events"]] == events
    assert (held["attributes"], held["forgotten"]) == ({"city": "Oslo"}, False)


def test_deleted_events_leave_the_next_answer(client):
    def offered():
        return client.rank("0", k=24).ids

    assert not {"tent0", "tent1"} & {*offered()}
    assert client.delete_events(0, item="tent0", dry_run=True) == client.delete_events(0, item="tent0") == 1
    assert {"tent0", "tent1"} & {*offered()} == {"tent0"}
    assert client.delete_events(all_users=True, type="view", until="2020-01-01") == 0
    with pytest.raises(InvalidArgument, match="say whose"):
        client.delete_events(item="tent1")


def test_an_import_is_undone_under_a_running_server(client, engine):
    before = client.rank("0", k=30).ids
    engine.workspace.store.import_events(
        pl.DataFrame({"user": ["0", "1"], "item": ["pan3", "junk"]}), "x.csv"
    )
    assert client.rank("0", k=30).ids != before
    newest = client.imports()[-1]
    assert (newest.source, newest.stored, client.undo_import(newest.id)) == ("x.csv", 2, 2)
    assert {*client.rank("0", k=30).ids} == {*before}
