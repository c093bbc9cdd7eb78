"""What callers see when the store goes away, or comes back as an older copy, under running servers."""

import shutil
from contextlib import ExitStack

import pytest

from shortlist import Client, Unavailable
from shortlist_engine.serving.engine import Engine
from shortlist_engine.testing.data import fill
from shortlist_engine.transport import local_client, serve_in_thread
from shortlist_engine.workspace import Workspace
from tests.repositories import EVENTS, configured, trained
from tests.servers import eventually


@pytest.fixture
def start(tmp_path):
    """Starts a server, with a connection of its own to the store."""
    with ExitStack() as stack:

        def start():
            engine = Engine(stack.enter_context(Workspace(tmp_path)))
            address = stack.enter_context(serve_in_thread(engine))
            return stack.enter_context(Client(address, timeout=120, retries=0))

        yield start


@pytest.fixture
def workspace(tmp_path):
    with Workspace(tmp_path) as workspace:
        fill(workspace.store, EVENTS)
        trained(workspace)
        yield workspace


def knows(client, user):
    return not client.rank(user).fallback


@pytest.mark.parametrize("served", [True, False], ids=["server", "in process"])
def test_an_erasure_holds_through_an_outage_that_follows_at_once(workspace, start, tmp_path, served):
    with start() if served else local_client(Engine(workspace)) as client:
        assert "tent" in str(client.explain("ann", items=["stove"])[0])
        client.forget("ann")
        (tmp_path / "store.db").rename(tmp_path / "away.db")
        assert "may be stale" in client.rank("ann").warnings[0]
        assert not knows(client, "ann") and knows(client, "dan")
        assert "tent" not in str(client.explain("ann", items=["stove"])[0])


def test_the_documented_recovery_loses_no_acknowledged_event(workspace, start, shortlist, tmp_path):
    client = start()
    assert shortlist("backup", tmp_path / "saved.zip", "--dir", tmp_path)[0] == 0
    (tmp_path / "away").mkdir()
    for path in tmp_path.glob("store.db*"):
        shutil.move(path, tmp_path / "away")
    with pytest.raises(Unavailable, match="moved away"):
        client.record([{"user": "dan", "item": "rope"}])
    assert shortlist("restore", tmp_path / "saved.zip", "--dir", tmp_path)[0] == 0
    client.record([{"user": "dan", "item": "lid"}])
    assert "lid" not in client.rank("dan").ids
    with Workspace(tmp_path) as reopened:
        assert [event.item for event in reopened.store.user_data("dan").events] == ["pan", "lid"]


def test_after_a_fail_over_a_snapshot_that_is_ahead_gives_way_and_erasures_count(
    postgres_url, start, tmp_path
):
    import psycopg

    name = f"{psycopg.conninfo.conninfo_to_dict(postgres_url)['dbname']}_served"
    storage = {"store": psycopg.conninfo.make_conninfo(postgres_url, dbname=name)}
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        with configured(tmp_path, storage=storage) as workspace:
            fill(workspace.store, EVENTS)
            earlier = trained(workspace)
        admin.execute(f"CREATE DATABASE {name}_standby TEMPLATE {name}")
        with Workspace(tmp_path) as workspace:
            fill(workspace.store, "eve:tent eve:pan eve:lid eve:rope")
            ahead = trained(workspace)
        client = start()
        assert client.rank("ann").snapshot_id == ahead

        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
        admin.execute(f"ALTER DATABASE {name}_standby RENAME TO {name}")
        eventually(lambda: not client.rank("ann").warnings)
        client.forget("ann")
        assert not knows(client, "ann")
        eventually(lambda: client.rank("dan").snapshot_id == earlier)
        assert not knows(client, "ann")
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
