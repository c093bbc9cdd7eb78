import random

import polars as pl
import pytest

from shortlist_engine.errors import InvalidInput
from shortlist_engine.store import AmbiguousOverlap, Event, Written, spool


def pairs(*rows):
    return pl.DataFrame([row.split() for row in rows], ["user", "item"], orient="row")


def undated(first, last):
    rows = pl.int_range(first, last)
    return pl.select(user=(rows % 17).cast(pl.String), item=rows.cast(pl.String))


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(spool, "PART_ROWS", 40)


def test_an_import_in_many_parts_is_stored_as_one_that_fits_in_memory(store, small_parts):
    chance = random.Random(0)
    users = ["busy"] * 30 + [f"u{n}" for n in range(40)]
    rows = [
        Event(chance.choice(users), str(chance.randrange(9)), time=chance.choice([1.0, 2.0]))
        for _ in range(600)
    ]
    rows[-1] = Event("u1", "a", "late column", time=3.0, event_id="1")
    whole = pl.DataFrame(rows, infer_schema_length=None)
    assert store.import_events(whole.head(400).iter_slices(70)) == Written(400, 0, 0, 1)
    assert store.import_events(whole.iter_slices(33)) == Written(200, 400, 0, 2)
    assert store.export_events().rows() == rows
    assert store.counts()["users"] == whole["user"].n_unique()


def test_a_late_failure_stores_nothing_and_leaves_no_file(store, place, refused, small_parts):
    def frames(last):
        yield undated(0, 100)
        yield last()

    with refused(InvalidInput, "row 102: item is empty"):
        store.import_events(frames(lambda: pl.DataFrame({"user": ["u", "u"], "item": ["a", ""]})))
    with refused(ZeroDivisionError, "zero"):
        store.import_events(frames(lambda: 1 / 0))
    assert all(path.name.startswith("store.db") for path in place[0].glob("*"))


def test_live_writes_go_on_while_a_file_is_read(store):
    def frames():
        yield pairs("u imported")
        store.record([Event("u", "live")])

    store.import_events(frames())
    assert store.export_events()["item"].to_list() == ["live", "imported"]


@pytest.mark.parametrize("tuesday", [pairs("b milk", "b bread"), pairs("c jam", "b milk", "b bread")])
def test_rows_that_cannot_be_told_from_a_repeat_are_asked_about(store, refused, tuesday):
    store.import_events(pairs("b milk", "b bread"), "monday.csv", "ask")
    with refused(AmbiguousOverlap, "holds 2 events.*--overlap new.*--overlap repeat"):
        store.import_events(tuesday, "tuesday.csv", "ask")
    assert store.import_events(tuesday, "tuesday.csv", "new").stored == tuesday.height
    assert store.import_events(tuesday, "tuesday.csv", "ask") == Written(0, tuesday.height)


def test_a_file_that_is_part_of_an_earlier_one_is_asked_about(store, refused):
    store.import_events(undated(0, 600), "views.csv", "ask")
    with refused(AmbiguousOverlap, "holds 200 events"):
        store.import_events(undated(0, 600).gather_every(3), "purchases.csv", "ask")


@pytest.mark.parametrize("parts", [40, 10_000])
def test_a_plain_repeat_is_not_asked_about(store, monkeypatch, parts):
    monkeypatch.setattr(spool, "PART_ROWS", parts)
    store.import_events(undated(0, 5), "log.csv", "ask")
    assert store.import_events(undated(0, 300), "log.csv", "ask")[:2] == (295, 5)
    assert store.import_events(undated(0, 300), "renamed.csv", "ask")[:2] == (0, 300)
    assert store.import_events(undated(200, 400), "next window.csv", "ask")[:2] == (100, 100)


def test_rows_with_a_time_or_a_rating_are_never_in_doubt(store):
    rows = pl.DataFrame([Event("u", "a", time=5.0), Event("u", "b", rating=4.0)])
    store.import_events(rows, "one.csv", "ask")
    assert (
        store.import_events(rows, "two.csv", "ask") == store.import_events(rows, "", "new") == Written(0, 2)
    )


def test_a_file_does_not_double_when_its_price_is_read_the_second_time(store):
    rows = pl.DataFrame({"user": "u", "item": ["a", "a"], "time": 5.0, "price": [2.0, 3.0]})
    store.import_events(rows.drop("price"))
    assert store.import_events(rows) == Written(0, 2)


def test_a_watermark_is_kept_for_each_source(store):
    store.set_watermark("orders", "1")
    store.set_watermark("orders", "2")
    assert (store.watermark("orders"), store.watermark("items")) == ("2", None)


NOON = 20_000 * 86_400 + 43_200.0
LIVE = Event("u", "a", "purchase", time=NOON, group="1001", event_id="from the SDK")


@pytest.mark.parametrize(
    ("row", "stored"),
    [
        (Event("u", "a", value=1.0, time=NOON - 7_200, group="1001"), 0),
        (Event("u", "a", "Order Completed", time=NOON + 3, group="1001", event_id="line 7"), 0),
        (Event("u", "a", "purchase", time=NOON + 30, group="#1001"), 0),
        (Event("u", "a", "purchase", time=NOON - 43_200), 0),
        (Event("u", "a", "purchase", time=NOON + 7_200, group="1002"), 1),
        (Event("u", "b", "purchase", time=NOON, group="1001"), 1),
        (Event("u", "a", "view", time=NOON, group="1001"), 1),
        (Event("u", "a", value=-1.0, time=NOON + 9, group="1001"), 1),
        (Event("u", "a", time=NOON + 9), 1),
    ],
)
def test_an_order_that_was_recorded_live_counts_once(store, row, stored):
    store.record([LIVE])
    assert [store.import_events(pl.DataFrame([row])).stored for _ in range(2)] == [stored, 0]


@pytest.mark.parametrize("group", ["1001", None])
def test_each_live_purchase_stands_for_only_one_line(store, group):
    store.record([LIVE, LIVE._replace(event_id="again")])
    lines = pl.DataFrame([Event("u", "a", "purchase", time=NOON + 5, group=group)] * 3)
    assert [store.import_events(lines).stored for _ in range(2)] == [1, 0]
    assert store.import_events(pl.DataFrame([LIVE, *[LIVE._replace(event_id=n) for n in "xy"]])).stored == 1


def test_a_second_file_for_a_day_is_asked_about_but_one_that_repeats_the_day_is_not(store, refused):
    def day(number, *rows):
        return pairs(*rows).with_columns(time=number * 86_400.0)

    morning = day(1, "u a", "v b")
    store.import_events(morning, "morning.csv", "ask")
    with refused(AmbiguousOverlap, "holds 1 event "):
        store.import_events(day(1, "w c", "u a", "x d"), "evening.csv", "ask")
    both = pl.concat([morning, day(2, "u a", "u b", "v c")]).sort("user")
    assert store.import_events(both, "both days.csv", "ask")[:2] == (3, 2)


def test_a_file_whose_name_is_not_unicode_is_imported(store):
    store.import_events(pairs("u a"), "caf\udce9.csv")
    assert store.imports()[0].source == r"caf\udce9.csv"


def test_files_that_each_number_their_rows_from_1_are_asked_about(store):
    def numbered(user):
        return pl.DataFrame([Event(user, item, event_id=str(n)) for n, item in enumerate("abc", 1)])

    assert store.import_events(numbered("u")).stored == 3
    assert store.import_events(numbered("u"), overlap="ask").duplicates == 3
    with pytest.raises(AmbiguousOverlap, match="--map event_id=_"):
        store.import_events(numbered("v"), overlap="ask")
    assert store.import_events(numbered("v"), overlap="repeat").duplicates == 3
