import contextvars
import time

import pytest

from shortlist_engine.offline.training.train import train
from shortlist_engine.serving.engine import Engine
from shortlist_engine.serving.live import arrival
from shortlist_engine.store import Event
from shortlist_engine.testing.data import fill
from shortlist_engine.transport import local_client
from shortlist_engine.workspace import Workspace


@pytest.mark.parametrize("others", [0, 3, 150])
def test_a_new_item_moves_with_each_of_its_users_among_events_on_old_items(tmp_path, others):
    """No server catches up here, so each call has only what it reads itself."""

    def scores(client):
        return {item.id: item.score for item in client.rank("v", candidates=["N", "C"])}

    with Workspace(tmp_path) as workspace, local_client(Engine(workspace)) as client:
        fill(workspace.store, "u:A u:B v:A v:B w:C w:D x:C x:D")
        train(workspace, only=["wmf"])
        client.upsert_items([{"item": "N"}])
        places = set()
        for user in "wux":
            client.record([{"user": "other", "item": "A"}])
            scores(client)
            client.record([{"user": user, "item": "N"}, *[{"user": "other", "item": "B"}] * others])
            with Workspace(tmp_path) as again, local_client(Engine(again)) as restarted:
                assert scores(client) == pytest.approx(scores(restarted))
            places.add(scores(client)["N"])
        assert len(places) == 3


def test_a_call_that_waited_sees_the_items_written_before_it_came_and_all_that_its_user_took(tmp_path):
    with Workspace(tmp_path) as workspace:
        fill(store := workspace.store, "u:A u:B v:A")
        train(workspace, only=["wmf"])
        (engine := Engine(workspace)).refresh(warm=False)

        def items(user, came):
            context = contextvars.copy_context()
            context.run(arrival.set, came)
            return set(context.run(engine.live.read, user).model.catalogue.ids) - {"A", "B"}

        store.upsert("item", [("before", {})])
        came = time.monotonic()
        assert items("u", came) == {"before"}
        store.record([Event("v", "after")])
        assert items("v", came) == {"before", "after"}
        store.upsert("item", [("last", {})])
        assert "last" in items("u", time.monotonic())
