import gc
import time
import weakref
from datetime import UTC, datetime

import pytest

from shortlist_engine.serving.allowance import Allowance
from shortlist_engine.serving.engine import Engine
from shortlist_engine.transport import local_client
from shortlist_engine.workspace import Workspace
from tests.servers import eventually

PERSONAL = ["item_knn", "user_knn", "wmf", "content", "association", "two_tower"]


@pytest.fixture
def client(serve, shop_copy):
    return serve(shop_copy)


def took(client, user, items):
    client.record([{"user": user, "item": item, "type": "purchase"} for item in items])


def test_the_call_after_a_write_uses_it_in_every_generator(client, shop):
    pets = shop.tastes["pets"]
    took(client, "newcomer", pets[:4])
    for generator in PERSONAL:
        slate = client.generate("newcomer", generators=[generator], k=5)
        assert not slate.fallback and len(set(slate.ids) & set(pets[4:])) >= 4, generator


def test_a_new_user_and_a_guest_with_the_same_history_get_the_same_answer(client, shop):
    history = shop.tastes["music"][:3]
    took(client, "newcomer", history)
    choice = {"generators": ["wmf", "item_knn"], "rankers": []}  # Live signals count only stored events.
    inline = [{"item": item, "type": "purchase"} for item in history]
    assert client.rank("newcomer", **choice) == client.rank(history=inline, **choice)


def test_a_known_users_new_events_join_their_old_ones(client, shop):
    user, cause, effect = shop.showcase
    took(client, user, [effect])
    assert [why.absence for why in client.explain(user, [cause, effect])] == ["seen", "seen"]


def test_a_hidden_or_deleted_item_leaves_every_path_at_once(served):
    client = served("u:A u:B u:C v:A v:B w:A x:D")
    paths = [{}, {"pipeline": "home"}, {"generators": ["popular"]}, {"candidates": list("ABC")}]
    assert client.rank(k=2).ids == ["A", "B"]
    client.upsert_items([{"item": "A", "hidden": True}])
    client.delete_items(["D"])
    for options in paths:
        assert client.rank(k=2, **options).ids == ["B", "C"]
        assert "A" not in client.rank(history=["B"], **options).ids
    assert client.generate().ids == ["B", "C"]
    client.patch_items([{"item": "A", "hidden": False}])
    assert client.rank(k=1).ids == ["A"]


def test_a_filter_sees_each_patch_whichever_attribute_it_changes(served):
    client = served("u:A u:B v:A")
    client.upsert_items([{"item": item, "price": 5, "stock": 1} for item in "AB"])
    cheap, stocked = {"not": {"or": [{"price": {"gt": 9}}]}}, {"stock": {"gt": 0}}
    for patch, expected in [
        ({"price": 5}, ["AB", "AB"]),
        ({"price": 10}, ["B", "AB"]),
        ({"stock": 0}, ["B", "B"]),
        ({"price": 1}, ["AB", "B"]),
        ({"hidden": True}, ["B", "B"]),
    ]:
        client.patch_items([{"item": "A", **patch}])
        assert ["".join(sorted(client.rank(filter=each).ids)) for each in (cheap, stocked)] == expected


def test_in_a_flood_of_patches_filters_follow_at_once_and_scores_soon(serve, shop_copy, shop, monkeypatch):
    monkeypatch.setattr(Allowance, "is_left", lambda _: False)
    client, anchor, other = serve(shop_copy), shop.tastes["pets"][0], shop.tastes["music"][0]
    alike = {"history": [anchor], "generators": ["content"], "k": 5}
    assert other not in client.generate(**alike).ids
    client.upsert_items([client.get_items([anchor])[anchor] | {"item": other, "marked": True}])
    assert client.rank(filter={"marked": True}).ids == [other]
    eventually(lambda: other in client.generate(**alike).ids)


def test_availability_dates_take_effect_as_they_pass(served):
    client = served("u:leaving u:coming", only=["popular"])
    now = datetime.now(UTC).timestamp()
    client.upsert_items([{"item": "leaving", "available_until": datetime.fromtimestamp(now + 1e6, UTC)}])
    client.rank()  # Kernels load before the clock starts.
    moment = datetime.fromtimestamp(time.time() + 2, UTC)
    client.upsert_items(
        [{"item": "leaving", "available_until": moment}, {"item": "coming", "available_from": moment}]
    )
    assert client.rank().ids == ["leaving"] or time.time() >= moment.timestamp()
    time.sleep(max(moment.timestamp() - time.time(), 0) + 0.05)
    assert client.rank().ids == ["coming"]


def test_a_new_item_has_neighbours_at_once(client, shop):
    twin = shop.items.filter(category="coffee").row(0, named=True)
    client.upsert_items([{**twin, "item": "new"}])
    assert twin["item"] in client.rank(history=["new"], pipeline="similar_items").ids
    assert "new" in client.generate(history=[twin["item"]], generators=["content"], k=3).ids
    assert "new" in client.generate(history=[twin["item"]], generators=["wmf"], k=40).ids
    assert client.rank(history=["new"], filter={"category": "coffee"}).warnings == []


@pytest.mark.parametrize("generator", ["content", "two_tower"])
def test_a_patch_moves_an_item_only_if_the_generator_reads_the_attribute(client, shop, generator):
    item = shop.tastes["coffee"][0]

    def score():
        others = shop.tastes["coffee"][1:3]
        return client.rank(history=others, candidates=[item], generators=[generator], rankers=[])[0].score

    before = score()
    client.patch_items([{"item": item, "shelf_number": 7}])
    assert score() == before
    client.patch_items([{"item": item, "category": next(name for name in shop.tastes if name != "coffee")}])
    assert score() < before


def test_wmf_places_a_new_item_by_its_first_users(client, shop):
    fans = [user for user, tastes in shop.user_tastes.items() if tastes[0] == "cycling"][:30]
    client.upsert_items([{"item": "unheard-of"}])
    client.record([{"user": user, "item": "unheard-of"} for user in fans])
    assert "unheard-of" in client.generate(history=shop.tastes["cycling"][:3], generators=["wmf"], k=30).ids


def test_a_merged_guest_brings_their_history_along(client, shop):
    took(client, "guest", shop.tastes["baking"][:3])
    before = client.rank("guest")
    client.merge("guest", "member")
    assert client.rank("member") == before
    assert client.rank("guest").fallback


def test_a_forgotten_user_is_gone_from_answers(client, shop):
    user = shop.showcase.user
    history = shop.events.filter(user=user)["item"].to_list()
    assert user in client.similar_users(history=history, k=5).ids
    client.forget(user)
    assert client.rank(user).fallback
    others = client.similar_users(history=history, k=5).ids
    assert user not in others and len(others) == 5


def test_a_restarted_server_gives_the_same_answers(client, serve, shop, shop_copy):
    client.upsert_items([{"item": "new", "category": "coffee", "title": "Coffee Scoop"}])
    took(client, "shopper-5", ["new", shop.tastes["coffee"][1]])
    assert serve(shop_copy).rank("shopper-5", k=30) == client.rank("shopper-5", k=30)


def test_a_long_history_that_is_kept_between_calls_is_never_stale(shop_copy, shop, serve):
    client, items = serve(shop_copy), shop.items["item"].to_list()
    long = [{"user": "busy", "item": items[n % 40], "time": 2e9 + n} for n in range(600)]
    steps = [
        lambda: client.record(long),
        lambda: client.record([{"user": "busy", "item": items[90], "type": "unheard of", "time": 1e9}]),
        lambda: client.upsert_users([{"user": "busy", "age": 20}]),
        lambda: client.merge("shopper-1", "busy"),
        lambda: (client.delete_users(["busy"]), client.record(long[::-1][:550])),
        lambda: client.record([{"user": "busy", "item": "new", "type": "dislike"}]),
        lambda: client.forget("busy"),
    ]
    for step in steps:
        step()
        restarted = serve(shop_copy)
        ours, theirs = (each.generate("busy", k=300, generators=["item_knn"]) for each in (client, restarted))
        assert [(i.id, i.score) for i in ours if "item_knn" in i.sources] == [
            (i.id, i.score) for i in theirs if "item_knn" in i.sources
        ]
        assert sorted(ours.ids) == sorted(theirs.ids)


def test_a_new_item_keeps_its_place_when_it_is_written_again(served):
    client = served("u:A u:B v:A v:B w:C w:D x:C x:D", only=["wmf"])
    client.record([{"user": "u", "item": "N"}])
    before = client.rank("v", candidates=["N"])[0].score
    client.patch_items([{"item": "N", "price": 3}])
    assert client.rank("v", candidates=["N"])[0].score == before > 0


def test_a_flood_of_events_on_new_items_comes_to_what_a_restart_gives(served, tmp_path):
    client = served([(f"u{n}", f"i{(n + step) % 9}") for n in range(40) for step in range(3)], only=["wmf"])
    client.record([{"user": f"u{n}", "item": f"new{item}"} for item in range(150) for n in range(item % 40)])
    with Workspace(tmp_path) as workspace, local_client(Engine(workspace)) as restarted:
        expected = {item.id: item.score for item in restarted.rank("u1", k=200)}
    eventually(lambda: {item.id: item.score for item in client.rank("u1", k=200)} == pytest.approx(expected))


def test_a_replaced_catalogue_is_freed_with_no_collection(served, tmp_path):
    served("u:A u:B v:A v:C", only=["item_knn", "wmf", "content", "popular"], items={"A": {"kind": "tent"}})
    with Workspace(tmp_path) as workspace, local_client(engine := Engine(workspace)) as client:
        client.patch_items([{"item": "new", "price": 1}])
        client.rank("u", pipeline="home", filter={"kind": "tent"})
        replaced = weakref.ref(engine.live.read("").model.catalogue)
        gc.disable()
        try:
            client.patch_items([{"item": "new", "price": 2}])
            client.rank("u")
            assert replaced() is None
        finally:
            gc.enable()
