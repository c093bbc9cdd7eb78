import random
import time

import polars as pl
import pytest

from shortlist_engine.config import Config
from shortlist_engine.errors import InvalidInput, NotFound
from shortlist_engine.store import Event, EventSelection, Link, open_store

DAY = 86_400
EVENTS = [
    Event("u", "a", "View", time=1.0, event_id="first"),
    Event("u", "b", "purchase", time=2.0, group="order"),
    Event("u", "c", "view", time=3.0),
    Event("v", "a", "view", time=4.0),
]


def left(store):
    return " ".join(user + item for user, item in store.export_events().select("user", "item").rows())


@pytest.mark.parametrize(
    ("selection", "remaining"),
    [
        (EventSelection("u"), "va"),
        (EventSelection("u", item="a"), "ub uc va"),
        (EventSelection("u", type="VIEW"), "ub va"),
        (EventSelection("u", group="order"), "ua uc va"),
        (EventSelection("u", since=2, until=3), "ua uc va"),
        (EventSelection("nobody"), "ua ub uc va"),
        (EventSelection(all_users=True, event_id="first"), "ub uc va"),
        (EventSelection(all_users=True, item="a", since=2), "ua ub uc"),
        (EventSelection(all_users=True, until=3), "uc va"),
    ],
)
def test_the_events_that_meet_every_condition_are_deleted(store, selection, remaining):
    store.record(EVENTS)
    expected = len(EVENTS) - len(remaining.split())
    assert store.delete_events(selection, dry_run=True) == expected == store.delete_events(selection)
    assert left(store) == remaining


@pytest.mark.parametrize(
    ("selection", "words"),
    [
        (EventSelection(item="a"), "say whose"),
        (EventSelection("u", all_users=True), "say whose"),
        (EventSelection(all_users=True), "every event"),
        (EventSelection("u", item=""), "item is empty"),
        (EventSelection("u", until=1.7e12), "not milliseconds"),
    ],
)
def test_a_selection_with_a_slip_in_it_deletes_nothing(store, refused, selection, words):
    store.record(EVENTS)
    with refused(InvalidInput, words):
        store.delete_events(selection)


def test_a_server_is_given_all_that_is_left_of_a_user_who_lost_events(store):
    store.record(EVENTS)
    store.upsert("user", [("u", {"age": 1})])
    store.add_links("user", [Link("u", "v")])
    snapshot = store.sequence()
    store.delete_events(EventSelection("u", item="a"))
    assert store.fresh("u", snapshot)[1:5] == (EVENTS[1:3], True, {"age": 1}, [Link("u", "v")])
    assert store.changed_users(["u", "v"], snapshot) == {"u"}
    assert "u" in store.removals_after(snapshot) and store.removed(["u"], snapshot) == set()
    assert store.record(EVENTS[:1]).stored == 1


def test_undoing_an_import_takes_its_events_and_the_items_that_only_they_named(store, refused):
    store.record(EVENTS[:1])
    wrong = pl.DataFrame({"user": ["u", "guest", "w", "w"], "item": ["a", "junk", "taken up", "listed"]})
    import_id = store.import_events(wrong, "wrong.csv").import_id
    store.set_watermark("wrong.csv", "9")
    store.merge("guest", "u")
    store.record([Event("v", "taken up")])
    store.upsert("item", [("listed", {})])
    snapshot, restores = store.sequence(), store.restores()

    assert [store.undo_import(import_id), store.undo_import(import_id)] == [4, 0]
    assert (left(store), store.user_ids()) == ("ua vtaken up", ["u", "v"])
    assert store.read().items["id"].to_list() == ["a", "listed", "taken up"]
    assert [(i.id, i.deleted) for i in store.catalogue_changes(snapshot, snapshot).items] == [("junk", True)]
    assert store.fresh("w", snapshot).reset and store.restores() != restores
    assert store.imports()[0].undone and store.watermark("wrong.csv") is None
    with refused(NotFound, "no import 7"):
        store.undo_import(7)
    assert store.import_events(wrong, "wrong.csv", "ask").stored == 4
    assert "junk" in store.read().items["id"]


def test_only_the_last_days_are_kept_if_the_config_says_so(place):
    now = time.time()
    ages = {"old": now - 32 * DAY, "recent": now - 29 * DAY, "undated": None}
    rows = [Event("u", item, time=at) for item, at in ages.items()] + [Event("<lapsed>", "old", time=1.0)]
    with open_store(*place) as store:
        store.import_events(pl.DataFrame(rows))
        assert store.expire() == 0
    with open_store(*place, Config(storage={"keep_days": 30})) as store:
        assert store.expire() == 2
        assert (left(store), store.user_ids()) == ("urecent uundated", ["u"])
        assert store.read().items["id"].to_list() == ["recent", "undated"]
        again = store.import_events(pl.DataFrame(rows))
        assert (again.stored, again.duplicates, again.expired) == (0, 2, 2)
        assert not any(b"<lapsed>" in path.read_bytes() for path in place[0].glob("*"))


def test_all_that_is_held_on_a_user_can_be_read(store):
    store.forget("u")
    events = [Event("u", "a", time=4e9), Event("guest", "b", time=5.0, price=2.5)]
    store.record(events)
    store.merge("guest", "u")
    store.upsert("user", [("u", {"born": "1990-01-02"})])
    store.add_links("user", [Link("u", "v"), Link("w", "u"), Link("v", "w")])
    assert store.user_data("u")._asdict() == {
        "events": [events[0], events[1]._replace(user="u")],
        "attributes": {"born": "1990-01-02T00:00:00+00:00"},
        "links": [Link("u", "v"), Link("w", "u")],
        "guests": ["guest"],
        "merged_into": [],
        "forgotten": True,
        "slates": [],
        "experiments": [],
    }
    assert store.user_data("guest").merged_into == ["u"]


@pytest.mark.parametrize("seed", range(3))
def test_the_totals_equal_a_recount_after_any_writes(store, seed):
    chance = random.Random(seed)

    def name():
        return chance.choice("abcdef")

    def events():
        return [Event(name(), name(), time=4e9 + chance.random()) for _ in range(3)]

    def rows():
        return [(name(), {name(): chance.choice([1, None])}) for _ in range(2)]

    def side():
        return chance.choice(["item", "user"])

    writes = [
        lambda: store.record(events()),
        lambda: store.import_events(pl.DataFrame(events())),
        lambda: store.upsert(side(), rows()),
        lambda: store.patch(side(), rows()),
        lambda: store.replace_catalogue(rows(), force=True),
        lambda: store.delete(side(), [name(), name()]),
        lambda: store.add_links(side(), [Link(name(), name())]),
        lambda: store.remove_links(side(), [Link(name(), name())]),
        lambda: store.merge(*chance.sample("abcdef", 2)),
        lambda: store.forget("a"),
        lambda: store.delete_events(EventSelection(all_users=True, item=name())),
        lambda: [store.undo_import(each.id) for each in store.imports()[-1:]],
    ]
    for write in chance.choices(writes, k=80):
        write()
        tables, counts = store.read(), store.counts()
        del counts["sequence"]
        assert counts == {
            "events": tables.events.height,
            "users": len({*tables.events["user"], *tables.users["id"]}),
            "items": (~tables.items["deleted"]).sum(),
            "links": sum(map(len, tables.links.values())),
        }
        for each in ("item", "user"):
            assert {*store.kinds(each)} == set().union(*store.get(each, "abcdef").values())
