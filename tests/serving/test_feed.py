"""The live signals, through a real server."""

import time

import pytest

from shortlist import NotReady
from shortlist_engine.api import NO_SCORES, DenseScores, Generator
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace

DAY = 86_400


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def client(serve, shop_copy):
    return serve(shop_copy)


def quiet_items(client, count):
    return client.rank(pipeline="trending", k=1000)[-count:]


def crowd(item, people, **rest):
    return [{"user": f"fan-{item}-{n}", "item": item, **rest} for n in range(people)]


def settled(client):
    """Wait until the server has followed all that was written so far."""
    client.upsert_items([{"item": "marker"}])
    client.record(crowd("marker", 40))
    soon(lambda: "marker" in client.rank(pipeline="trending").ids)


def test_what_a_crowd_takes_trends_on_every_server_and_within_a_filter(client, serve, shop_copy, shop):
    other, [item] = serve(shop_copy), quiet_items(client, 1)
    client.record(crowd(item.id, 200))
    for each in (client, other, serve(shop_copy)):
        soon(lambda each=each: each.rank(pipeline="trending").ids[0] == item.id)
    slate = client.rank(
        pipeline="trending", filter={"category": shop.items.filter(item=item.id)["category"][0]}
    )
    assert slate.ids[0] == item.id and not slate.fallback
    assert client.explain(pipeline="trending")[0].sentence == "Popular right now."
    assert client.rank().fallback and item.id in client.rank().ids


def test_a_bot_old_history_and_strays_make_no_trend(client, shop_copy, shop):
    bot, old, undated, stray = (item.id for item in quiet_items(client, 4))
    client.record([{"user": "bot", "item": bot} for _ in range(3000)])
    client.record([{"user": "bot", "item": item} for item in shop.items["item"]])
    client.record(crowd(stray, 1, time=4.1e9))
    with Workspace(shop_copy) as workspace:
        fill(
            workspace.store,
            crowd(old, 300, time=shop.events["time"].min() - 900.0 * DAY) + crowd(undated, 300),
        )
    settled(client)
    assert not {bot, old, undated, stray} & set(client.rank(pipeline="trending").ids)


def test_a_new_item_has_neighbours_from_its_first_events(client, shop):
    known = shop.tastes["pets"][0]
    client.upsert_items([{"item": "new"}])
    client.record([{"user": f"fan-{n}", "item": item} for n in range(20) for item in (known, "new")])
    choice = {"generators": ["covisits"], "rankers": [], "k": 1}
    soon(lambda: client.rank(history=[known], **choice).ids == ["new"])
    assert client.rank(history=["new"], **choice).ids == [known]
    assert client.rank(pipeline="new_in", k=1).ids == ["new"]


class Latest(Generator):
    """The item that anyone took last."""

    name = "latest"
    personal = False
    item = None

    @classmethod
    def fit(cls, data, config, run):
        return {}

    def follow(self, events):
        self.item = int(events.items[-1])

    def score(self, query, params):
        return NO_SCORES if self.item is None else DenseScores([0] * self.item + [1], floor=0)


def test_a_third_partys_generator_follows_the_feed_and_hears_of_new_items(served):
    client = served("u:A u:B v:A", only=["latest"], plugins=[Latest])
    client.record([{"user": "w", "item": "N"}, {"user": "w", "item": "B", "type": "dislike"}])
    soon(lambda: client.rank(k=1).ids == ["N"])
    with pytest.raises(NotReady, match="needs the generator repeats"):
        client.rank("u", pipeline="buy_again")
