import csv
from random import Random

import pytest

from shortlist import InvalidArgument


def test_an_audience_has_the_items_taste(shop_client, shop):
    for taste in ("coffee", "pets"):
        audience = shop_client.audience(shop.tastes[taste][4], k=50)
        assert sum(taste in shop.user_tastes[user] for user in audience.ids) >= 45
        scores = [user.score for user in audience]
        assert len(scores) == 50 and scores == sorted(scores, reverse=True) and scores[-1] > 1


@pytest.mark.parametrize("come_back", [True, False])
def test_past_takers_lead_only_where_people_come_back(served, come_back):
    random, events = Random(0), []
    for user in range(200):
        items = random.sample(range(30), 12)
        items = items[:4] * 3 if come_back else items
        events += [
            {"user": f"u{user}", "item": f"i{item}", "time": 1e9 + day * 86_400}
            for day, item in enumerate(items)
        ]
    client = served(events, only=["popular"])
    past = {event["user"] for event in events if event["item"] == "i0"}
    assert len(past.intersection(client.audience("i0", 15, allow_repeats=True).ids)) == (
        15 if come_back else 0
    )
    assert past.isdisjoint(client.audience("i0", 200).ids)


def test_nobody_who_has_gone_or_disliked_or_just_bought_it_is_in_it(serve, shop_copy, shop):
    client, item = serve(shop_copy), shop.tastes["music"][4]
    forgotten, deleted, merged, critic, buyer, *rest = client.audience(item, k=20).ids
    client.forget(forgotten)
    client.delete_users([deleted])
    client.merge(merged, "member")
    client.record([{"user": critic, "item": item, "type": "dislike"}])
    client.record([{"user": buyer, "item": item, "type": "purchase"}])
    assert client.audience(item, k=15).ids == rest
    everyone = set(client.audience(item, k=10_000, allow_repeats=True).ids)
    assert buyer in everyone and everyone.isdisjoint([forgotten, deleted, merged, critic])


def test_the_guests_of_an_import_are_in_no_audience(shortlist, serve, tmp_path):
    (tmp_path / "orders.csv").write_text("order_id,user,item\n1,ann,A\n1,ann,B\n2,,A\n3,bob,A\n")
    shortlist("import", "events", tmp_path / "orders.csv", "--dir", tmp_path)
    shortlist("train", "--only", "popular", "--dir", tmp_path)
    client = serve(tmp_path)
    assert client.rank("guest-2").ids == ["B"]
    assert client.audience("B").ids == ["bob"]


def test_a_new_item_gets_the_audience_of_items_like_it(serve, shop_copy, shop):
    client = serve(shop_copy)
    client.upsert_items([{"item": "tarp", "title": "Ridgeline Tarp", "category": "camping", "hidden": True}])
    assert sum("camping" in shop.user_tastes[user] for user in client.audience("tarp", k=50).ids) >= 45


def test_an_unknown_item_has_an_empty_audience_and_none_is_an_error(shop_client):
    audience = shop_client.audience("no-such-item")
    assert (audience.ids, audience.unknown_items) == ([], ["no-such-item"])
    with pytest.raises(InvalidArgument, match="give the item"):
        shop_client.audience("")


def test_the_export_holds_what_the_call_gives(shortlist, trained_shop, shop_client, shop, tmp_path):
    first, second = shop.pairs[0]
    command = "export", "audience", tmp_path / "out.csv", "--dir", trained_shop, "-k", 5, "--item", first
    assert shortlist(*command, "--item", second)[0] == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["user"] for row in rows] == shop_client.audience(first, 5).ids + shop_client.audience(
        second, 5
    ).ids
    code, printed = shortlist(*command, "--item", "nope")
    assert code and "unknown item 'nope'" in printed
