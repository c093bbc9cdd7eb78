import pytest

from shortlist import Client, InvalidArgument, NotFound, NotReady
from shortlist.v1.admin_pb2 import Training
from shortlist_engine.offline.training.train import train
from shortlist_engine.store import Event
from shortlist_engine.transport.trainer import Trainer
from tests.servers import COMPONENTS, eventually


def test_the_status_and_the_plugins_are_told(any_client):
    status = any_client.status()
    assert status.counts["events"] == 240 and set(status.snapshot.components) == set(COMPONENTS)
    wmf = next(plugin for plugin in any_client.plugins().plugins if plugin.name == "wmf")
    assert (wmf.kind, wmf.package) == ("generator", "shortlist")
    assert wmf.summary and "factors" in wmf.settings["properties"]


def test_snapshots_are_rolled_back_activated_and_pruned(any_client, engine):
    old = any_client.rank("0").snapshot_id
    new = train(engine.workspace, only=["popular"]).manifest.id
    assert [(each.id, each.active) for each in any_client.snapshots()] == [(new, True), (old, False)]
    assert any_client.roll_back().id == any_client.rank("0").snapshot_id == old
    assert any_client.activate(new).id == any_client.rank("0").snapshot_id == new
    with pytest.raises(InvalidArgument):
        any_client.prune(keep=0)
    assert any_client.prune(keep=1) == [old]
    with pytest.raises(NotFound):
        any_client.activate(old)


def test_one_training_runs_at_a_time_and_any_worker_can_tell_its_state(client, start):
    assert client.training().state == Training.STATE_UNSPECIFIED
    started = client.start_training(["popular"])
    with Client(start()[0]) as other:
        assert other.training() == started
        with pytest.raises(NotReady, match="already running"):
            other.start_training()
        eventually(lambda: other.training().state != Training.STATE_RUNNING)
        assert other.training().state == Training.STATE_SUCCEEDED, other.training().report
        assert other.rank("0").snapshot_id == other.snapshots()[0].id
        assert other.snapshots()[0].components == ["popular"]


def test_a_failed_training_says_why_and_serving_goes_on(client):
    with pytest.raises(NotReady, match=r"nonesuch.*valid: "):
        client.train(["nonesuch"])
    assert client.rank("0")


def test_a_training_whose_worker_died_is_reported_as_failed(client, directory):
    (directory / "training.json").write_text('{"id": "lost", "state": "STATE_RUNNING"}')
    assert client.training().state == Training.STATE_FAILED


def test_the_schedule_starts_a_training_only_after_a_write(start):
    address, engine = start("[training]\nevery_minutes = 1e-9")
    idle = Trainer(engine.workspace)
    idle.start_if_due()
    assert idle.latest().state == Training.STATE_UNSPECIFIED
    with Client(address) as client:
        client.record([{"user": "a", "item": "b"}])
        eventually(lambda: client.training().state == Training.STATE_RUNNING)


def test_a_server_deletes_events_that_have_passed_their_time(start, engine):
    engine.workspace.store.record([Event("old", "tent0", time=1e9), Event("recent", "tent0")])
    start("[storage]\nkeep_days = 30")
    eventually(lambda: "old" not in engine.workspace.store.user_ids())
    assert "recent" in engine.workspace.store.user_ids()
