import polars as pl

from shortlist_engine.store import Event, Item, Link, UserChanges, open_store
from shortlist_engine.store.blocks import SEGMENT


def test_fresh_gives_only_what_changed_for_that_user(store):
    store.record([Event("u", "old")])
    store.upsert("user", [("u", {"age": 1})])
    store.add_links("user", [Link("u", "v")])
    since = store.sequence()
    assert store.fresh("u", since) == UserChanges(since, [], False, None, None)

    store.record([Event("other", "a"), Event("u", "new", time=5.0)])
    assert store.fresh("u", since) == UserChanges(
        store.sequence(), [Event("u", "new", time=5.0)], False, None, None
    )
    store.patch("user", [("u", {"city": "x"})])
    store.add_links("user", [Link("u", "w", 0.1)])
    assert store.fresh("u", since)[3:5] == ({"age": 1, "city": "x"}, [Link("u", "v"), Link("u", "w", 0.1)])
    store.remove_links("user", [Link("u", "v"), Link("u", "w")])
    assert store.fresh("u", since).links == []


def test_changed_users_are_those_of_whom_fresh_tells_anything(store):
    names = ["still", "eventful", "patched", "linking", "deleted", "forgotten", "guest", "member", "nobody"]
    store.record([Event(user, "a") for user in names[:-1]])
    since = store.sequence()
    store.record([Event("eventful", "b")])
    store.patch("user", [("patched", {"age": 1})])
    store.add_links("user", [Link("linking", "still")])
    store.delete("user", ["deleted"])
    store.forget("forgotten")
    store.merge("guest", "member")
    told = {user for user in names if store.fresh(user, since) != store.fresh("nobody", since)}
    assert store.changed_users(names, since) == told == set(names[1:-1])


def test_a_write_shows_at_once_in_another_open_store(store, place):
    with open_store(*place) as other:
        for n in range(20):
            since = other.sequence()
            store.record([Event("u", str(n))])
            assert [event.item for event in other.fresh("u", since).events] == [str(n)]


def test_an_id_that_cannot_be_stored_has_no_changes(store):
    store.record([Event("u", "a")])
    assert [store.fresh(user, 0).events for user in ("", "u\0", "\ud800", None)] == [[]] * 4


def test_events_are_found_across_segments(store):
    store.record([Event("u", "first")])
    store.import_events(pl.select(user=pl.lit("filler"), item=pl.lit("a"), time=pl.int_range(2 * SEGMENT)))
    store.record([Event("u", "second")])
    assert [event.item for event in store.fresh("u", 0).events] == ["first", "second"]
    assert [event.item for event in store.fresh("u", 1).events] == ["second"]
    assert store.forget("u") == 2


def test_events_on_old_items_and_unchanged_rows_do_not_change_the_catalogue(store):
    store.upsert("item", [("old", {"x": 1})])
    snapshot = store.sequence()
    store.record([Event("u", "old")])
    store.upsert("item", [("old", {"x": 1})])
    assert store.catalogue_changes(snapshot, snapshot) == (store.sequence(), [], {"x": "number"}, {})


def test_each_changed_item_comes_once_as_it_now_stands(store):
    store.upsert("item", [("kept", {}), ("changed", {}), ("gone", {})])
    snapshot = store.sequence()
    store.patch("item", [("changed", {"x": 1})])
    store.patch("item", [("changed", {"x": 2})])
    store.delete("item", ["gone"])
    store.record([Event("u", "named"), Event("u", "changed")])
    changes = store.catalogue_changes(snapshot, snapshot)
    assert changes.items == [
        Item("changed", {"x": 2}),
        Item("gone", {}, True),
        Item("named", {}, described=False),
    ]
    assert changes.first_users == {"named": ["u"]}


def test_first_users_are_the_same_whether_followed_or_read_at_once(store, place):
    store.record([Event("u", "old")])
    since = snapshot = store.sequence()
    store.upsert("item", [("new", {}), ("quiet", {})])
    store.record([Event("u", "quiet")])
    since = store.catalogue_changes(snapshot, since).sequence
    users = [f"u{n}" for n in range(200)]
    for user in users[:5]:
        store.record([Event(user, "new")] * 2)
        changes = store.catalogue_changes(snapshot, since)
        assert changes.first_users == {"new": users[: users.index(user) + 1]}
        since = changes.sequence
    store.import_events(pl.DataFrame({"user": users * 60, "item": "new"}))
    assert store.catalogue_changes(snapshot, since).first_users == {"new": users[:50]}
    assert store.catalogue_changes(snapshot, store.sequence()).first_users == {}
    with open_store(*place) as other:
        assert other.catalogue_changes(snapshot, snapshot).first_users == {"new": users[:50], "quiet": ["u"]}
    assert store.catalogue_changes(since, since).first_users == {}


def test_a_forgotten_user_is_no_longer_a_first_user(store):
    store.record([Event("gone", "new"), Event("stays", "new")])
    assert store.catalogue_changes(0, 0).first_users == {"new": ["gone", "stays"]}
    store.forget("gone")
    assert store.catalogue_changes(0, 0).first_users == {"new": ["stays"]}


def test_fresh_names_the_items_of_recent_events_unless_that_would_not_be_the_whole_story(store):
    store.upsert("item", [("a", {}), ("b", {})])
    checked = store.sequence()
    assert store.fresh("u", 0, checked).named == []
    store.record([Event("u", "a"), Event("other", "b")])
    assert sorted(store.fresh("", 0, checked).named) == ["a", "b"]
    assert store.fresh("u", 0).named is None

    for write in (
        lambda: store.patch("item", [("a", {"hidden": True})]),
        lambda: store.record([Event("u", "first named")]),
        lambda: store.record([Event("u", "a")] * 101),
        lambda: store.import_events(pl.DataFrame({"user": ["v"] * 101, "item": "a"})),
    ):
        checked = store.sequence()
        write()
        changes = store.fresh("u", 0, checked)
        assert changes.named is None or changes.items_written
