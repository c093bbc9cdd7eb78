import itertools
import shlex
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from shortlist import Client, NotReady, Unavailable
from shortlist_engine.offline.training.train import train
from shortlist_engine.serving.engine import Engine
from shortlist_engine.testing.data import fill
from shortlist_engine.testing.world import World
from shortlist_engine.transport import serve_in_thread
from shortlist_engine.workspace import Workspace
from tests.repositories import EVENTS, configured, in_bucket, trained
from tests.servers import eventually, server_process

pytest.importorskip("psycopg", reason="the extra `postgres` is not installed")

from benchmarks.replicas import new_database, stale_answers

ITEMS = [f"item-{number:03}" for number in range(4)]


@pytest.fixture
def url(provided):
    with new_database(provided("POSTGRES")) as url:
        yield url


@pytest.fixture
def site(url, tmp_path):
    """A machine that trains, and two replicas. They share only the database and the bucket."""
    storage = {"store": url, **in_bucket()}
    with ExitStack() as stack:
        trainer, *replicas = (stack.enter_context(configured(tmp_path / n, storage=storage)) for n in "tab")
        fill(trainer.store, **vars(World.planted(users=60)))
        trained(trainer)
        addresses = [stack.enter_context(serve_in_thread(Engine(replica))) for replica in replicas]
        clients = [stack.enter_context(Client(address, timeout=120, retries=0)) for address in addresses]
        yield SimpleNamespace(trainer=trainer, addresses=addresses, clients=clients)


@pytest.fixture
def crash(provided):
    """PostgreSQL is down within this context, and had no time to save anything."""
    control = shlex.split(provided("PG_CTL"))

    @contextmanager
    def down():
        subprocess.run([*control, "stop", "--mode=immediate"], check=True, cwd="/")
        try:
            yield
        finally:
            subprocess.run([*control, "start"], check=True, cwd="/")

    return down


@contextmanager
def repeating(call, callers=3):
    """Calls with rising numbers until the context ends. Gives a function that waits for 30 more to return."""
    numbers, returned, stop = itertools.count(), [], threading.Event()

    def repeat():
        while not stop.is_set():
            returned.append(call(next(numbers)))

    def more():
        enough = len(returned) + 30
        eventually(lambda: len(returned) >= enough or any(loop.done() for loop in loops))

    with ThreadPoolExecutor(callers) as pool:
        loops = [pool.submit(repeat) for _ in range(callers)]
        try:
            yield more
        finally:
            stop.set()
    for loop in loops:
        loop.result()


def test_a_write_to_one_replica_shows_in_the_next_call_to_the_other(site):
    assert dict(stale_answers(*site.clients, ITEMS, rounds=100)) == {
        "event": 0,
        "erasure": 0,
        "hidden item": 0,
    }


def test_a_trend_reaches_both_replicas(site):
    snapshot = train(site.trainer, only=["item_knn", "trending"]).manifest.id
    for client in site.clients:
        eventually(lambda client=client: client.rank().snapshot_id == snapshot)
    quiet = site.clients[0].rank(pipeline="trending", k=1000).ids[-1]
    site.clients[0].record([{"user": f"fan-{number}", "item": quiet} for number in range(200)])
    for client in site.clients:
        eventually(lambda client=client: client.rank(pipeline="trending").ids[0] == quiet)


def test_replicas_follow_the_active_snapshot_and_train_one_at_a_time(site):
    one, other = site.clients
    first, second = site.trainer.snapshots.active(), trained(site.trainer)
    eventually(lambda: one.rank().snapshot_id == other.rank().snapshot_id == second)
    one.roll_back()
    eventually(lambda: other.rank().snapshot_id == first)
    one.start_training(["popular"])
    with pytest.raises(NotReady, match="already running"):
        other.start_training(["popular"])


def test_killing_a_replica_fails_no_call(site):
    users = set()
    with (
        server_process(site.trainer.directory) as doomed,
        Client([doomed.address, site.addresses[0]], timeout=120) as client,
    ):

        def write_and_read(number):
            client.record([{"user": f"new-{number}", "item": ITEMS[0]}])
            users.add(f"new-{number}")
            assert ITEMS[0] not in client.rank(f"new-{number}", k=1000).ids

        with repeating(write_and_read) as more:
            more()
            doomed.kill()
            more()
    stored = [user for user in site.trainer.store.export_events()["user"] if user.startswith("new-")]
    assert sorted(stored) == sorted(users)


def test_a_crash_of_postgresql_loses_no_acknowledged_event(site, crash):
    acknowledged, refused = set(), threading.Event()

    def write(number):
        try:
            site.clients[number % 2].record([{"user": "writer", "item": str(number)}])
            acknowledged.add(str(number))
        except Unavailable:
            refused.set()
            time.sleep(0.05)

    with repeating(write) as more:
        more()
        with crash():
            assert refused.wait(60)
            before = len(acknowledged)
        eventually(lambda: len(acknowledged) > before + 30)
    stored = [event.item for event in site.trainer.store.fresh("writer", 0).events]
    assert acknowledged <= set(stored) and len(stored) == len(set(stored))


def test_without_postgresql_writes_are_refused_and_reads_say_that_they_may_be_stale(site, crash):
    client = site.clients[0]
    client.patch_items([{"item": client.rank("user-001").ids[0], "hidden": True}])
    before = client.rank("user-001")
    with crash():
        with pytest.raises(Unavailable, match="PostgreSQL"):
            client.record([{"user": "user-001", "item": before.ids[0]}])
        during = client.rank("user-001")
    assert during.ids == before.ids and "may be stale" in during.warnings[0]
    eventually(lambda: not client.rank("user-001").warnings)
    client.record([{"user": "user-001", "item": before.ids[0]}])
    assert before.ids[0] not in client.rank("user-001").ids


def test_a_bucket_that_cannot_be_used_is_named_without_its_keys(shortlist, tmp_path):
    storage = in_bucket()
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        for wrong in (
            {"secret": "mistyped"},
            {"endpoint_url": f"http://127.0.0.1:{unanswered.getsockname()[1]}"},
        ):
            configured(tmp_path, storage=storage | {"options": storage["options"] | wrong})
            code, printed = shortlist("snapshots", "--dir", tmp_path)
            assert code == 1 and "cannot be reached" in printed
            assert "mistyped" not in printed and "test-secret" not in printed


def test_a_moved_store_keeps_its_snapshots_and_its_backups(url, shortlist, tmp_path):
    def recommended():
        return shortlist("recommend", "ann", "--dir", tmp_path)

    with Workspace(tmp_path) as workspace:
        fill(workspace.store, EVENTS)
        trained(workspace)
    before = recommended()
    assert "Copied 8 events" in shortlist("move-store", url, "--dir", tmp_path)[1]
    assert "already holds data" in shortlist("move-store", url, "--dir", tmp_path)[1]
    (tmp_path / "store.db").unlink()
    with configured(tmp_path, storage={"store": url}) as moved:
        assert recommended() == before and "stove" in before[1]
        shortlist("backup", tmp_path / "backup.zip", "--dir", tmp_path)
        fill(moved.store, "ann:stove")
    assert recommended() != before
    assert shortlist("restore", tmp_path / "backup.zip", "--dir", tmp_path)[0] == 0
    assert recommended() == before
