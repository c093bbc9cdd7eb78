import math
import time
from collections import Counter

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shortlist_engine.errors import InvalidInput
from shortlist_engine.store import Event, Written, open_store

SCHEMA = {
    name: pl.Float64 if name in ("rating", "value", "time", "price") else pl.String for name in Event._fields
}
SEEDED = settings(
    derandomize=True,
    max_examples=12,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
AWKWARD = [
    "007",
    "1e5",
    "NA",
    "null",
    " a ",
    '"',
    '""',
    "a,b",
    "a\rb",
    "a\r",
    "\n",
    "\r\n",
    "\ufeff",
    "#",
    "\\",
    "😀",
]
names = st.sampled_from(AWKWARD) | st.text(st.characters(min_codepoint=1, codec="utf-8"), min_size=1)
numbers = st.floats(-1e11, 1e11)
maybe = st.none()
events = st.builds(
    Event,
    names,
    names,
    maybe | names,
    maybe | numbers,
    maybe | numbers,
    numbers,
    maybe | names,
    maybe,
    maybe | names,
    maybe | numbers,
)


def frame(rows):
    return pl.DataFrame([tuple(row) for row in rows], SCHEMA, orient="row")


@SEEDED
@given(rows=st.lists(events, min_size=1, max_size=12), live=st.booleans())
def test_any_event_comes_back_as_it_went_in(new_place, rows, live):
    rows = rows + [Event(name, name, name, time=1.0, recommendation_id=name) for name in AWKWARD]
    with open_store(*new_place()) as store:
        assert (store.record(rows) if live else store.import_events(frame(rows)))[:3] == (len(rows), 0, 0)
        assert store.export_events().rows() == rows
        assert store.read().events.rows() == [row[:7] for row in rows]
        for user in {row.user for row in rows}:
            assert store.fresh(user, 0).events == [row for row in rows if row.user == user]
        assert store.import_events(store.export_events()) == Written(0, len(rows))


few = st.sampled_from([Event("u", "a"), Event("u", "a", rating=4.0), Event("u", "b"), Event("v", "a")])


@SEEDED
@given(files=st.lists(st.lists(few, max_size=12), min_size=2, max_size=4))
def test_overlapping_files_leave_as_many_copies_of_a_row_as_any_one_file_has(new_place, files):
    expected = Counter()
    with open_store(*new_place()) as store:
        for rows in files:
            new = (Counter(rows) - expected).total()
            assert store.import_events(frame(rows))[:2] == (new, len(rows) - new)
            expected |= Counter(rows)
        assert Counter(store.export_events().rows()) == expected


def test_empty_columns_do_not_change_what_a_row_is(store):
    store.import_events(pl.DataFrame({"user": ["u"], "item": ["a"], "value": [2]}))
    again = pl.DataFrame({"value": [2.0], "item": ["a"], "user": ["u"], "type": [""], "time": [None]})
    assert store.import_events(again) == Written(0, 1)


def test_an_event_id_is_stored_once_however_it_arrives(store):
    first = Event("u", "a", time=1.0, event_id="1")
    assert store.record([first, first._replace(item="b")]) == Written(1, 1)
    rows = [first._replace(user="v"), Event("u", "c", event_id="2"), Event("u", "d", event_id="2")]
    assert store.import_events(frame(rows)) == Written(1, 2, import_id=1)
    assert store.record([Event("u", "e", event_id="2")]) == Written(0, 1)
    assert store.export_events()["item"].to_list() == ["a", "c"]


def test_live_events_without_ids_are_all_stored_and_happen_now(store):
    before = time.time()
    assert store.record([Event("u", "a")] * 2) == store.record([Event("u", "a")] * 2) == Written(2)
    exported = store.export_events()
    assert exported["time"].is_between(before - 0.001, time.time() + 0.001).all()
    assert store.import_events(exported) == Written(0, 4)


def test_a_write_that_stores_nothing_leaves_the_sequence_number(store):
    store.record([Event("u", "a", event_id="1")])
    before = store.counts()
    store.record([Event("u", "a", event_id="1")])
    store.record([])
    store.import_events(frame([]))
    assert store.counts() == before == {"events": 1, "users": 1, "items": 1, "links": 0, "sequence": 1}


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (Event("", "a"), "user is empty"),
        (Event("u", None), "item is empty"),
        (Event("u" * 513, "a"), "user .*limit of 512"),
        (Event("u", "a", group="\0"), "group holds a NUL"),
        (Event("u", "a", rating=math.nan), "rating is not a finite"),
        (Event("u", "a", time=-math.inf), "time is not a finite"),
        (Event("u", "a", time=1.7e12), "time .*give seconds, not milliseconds"),
        (Event("u", "a", value=-1e300), "value is beyond"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(store, refused, live, bad, words):
    rows = [Event("u", "a"), bad]
    with refused(InvalidInput, f"row 2: {words}"):
        store.record(rows) if live else store.import_events(frame(rows))


@pytest.mark.parametrize(
    "bad", [Event(7, "a"), Event("\ud800", "a"), Event("u", "a", rating=True), Event("u", "a", value=10**400)]
)
def test_a_live_value_of_the_wrong_type_is_refused(store, refused, bad):
    with refused(InvalidInput, "row 1"):
        store.record([bad])


def test_a_user_with_more_events_than_a_block_holds_keeps_their_order(store):
    items = [str(n) for n in range(10_000)]
    store.import_events(pl.DataFrame({"user": ["u", "v"] * 5_000, "item": items}))
    assert [event.item for event in store.fresh("v", 0).events] == items[1::2]
    assert store.read().events["item"].to_list() == items
