import shutil
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from shortlist import Client, NotReady
from shortlist_engine.offline.backup import backup, restore
from shortlist_engine.serving.engine import Engine
from shortlist_engine.store import Event
from shortlist_engine.testing.data import fill
from shortlist_engine.transport import local_client, serve_in_thread
from shortlist_engine.workspace import Workspace
from tests.repositories import configured, trained
from tests.servers import eventually

only_local = pytest.mark.parametrize("storage", ["local"], indirect=True)


@pytest.fixture
def archive(workspace, tmp_path):
    trained(workspace)
    workspace.store.record([Event("dan", "lid")])
    backup(workspace, tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def answers(workspace):
    with local_client(Engine(workspace)) as client:
        return [list(client.rank(user)) for user in ("ann", "bob", "dan")]


def test_a_backup_serves_the_same_answers_from_a_new_directory(workspace, archive, shortlist, tmp_path):
    code, printed = shortlist("restore", archive, "--dir", tmp_path / "new")
    assert code == 0 and "9 events" in printed
    with Workspace(tmp_path / "new") as new:
        assert answers(new) == answers(workspace)
        assert new.config.storage.snapshots is None
    for path in (archive, new.directory, new.directory / "shortlist.toml"):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077


@pytest.mark.parametrize("retrained", [False, True])
def test_a_running_server_forgets_what_a_restore_undid_and_fails_no_call(workspace, archive, retrained):
    before, saved = answers(workspace), workspace.snapshots.active()
    with (
        Workspace(workspace.directory) as served,
        serve_in_thread(Engine(served)) as address,
        Client(address, retries=0, timeout=120) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        client.record([{"user": "bob", "item": "later"}])
        if retrained:
            trained(workspace)
            workspace.snapshots.prune(keep=1)
            eventually(lambda: client.rank("ann").snapshot_id != saved)
        assert "later" in client.rank("ann").ids
        restoring = pool.submit(restore, workspace, archive)
        eventually(lambda: "later" not in client.rank("ann").ids and restoring.done())
        assert restoring.result().snapshot == saved and workspace.snapshots.ids() == [saved]
        assert [list(client.rank(user)) for user in ("ann", "bob", "dan")] == before


@only_local
def test_no_snapshot_outlives_a_restore_of_the_store_alone(workspace, tmp_path):
    workspace.store.backup(tmp_path / "store.db")
    workspace.store.record([Event("bob", "later")])
    trained(workspace)
    engine = Engine(workspace)
    with local_client(engine) as client:
        client.rank("ann")
        workspace.store.restore(tmp_path / "store.db")
        engine.refresh()
        with pytest.raises(NotReady, match="a restore undid"):
            client.rank("ann")


@only_local
def test_a_restore_brings_no_forgotten_user_back(workspace, shortlist, tmp_path):
    workspace.store.record([Event("private-person", "pan")])
    trained(workspace)
    assert shortlist("backup", tmp_path / "b", "--dir", workspace.directory)[0] == 0
    workspace.store.forget("private-person")
    trained(workspace)

    assert shortlist("restore", tmp_path / "b", "--dir", workspace.directory)[0] == 0
    with local_client(Engine(workspace)) as client:
        assert "pan" in client.rank("private-person").ids
    files = [path for path in workspace.directory.rglob("*") if path.is_file()]
    assert not [path for path in files if b"private-person" in path.read_bytes()]


@only_local
def test_a_backup_mends_a_lost_store_and_a_damaged_snapshot(workspace, archive):
    before, saved = answers(workspace), workspace.snapshots.active()
    workspace.store.record([Event("bob", "later")])
    trained(workspace)
    workspace.close()
    (workspace.directory / "store.db").unlink()
    shutil.rmtree(workspace.directory / "snapshots" / saved / "data")
    with Workspace(workspace.directory) as mended:
        restore(mended, archive)
        assert (answers(mended), mended.snapshots.ids()) == (before, [saved])


@only_local
def test_a_damaged_or_foreign_file_changes_nothing(workspace, archive, shortlist, tmp_path):
    def rezipped(name, content):
        with zipfile.ZipFile(archive) as old, zipfile.ZipFile(tmp_path / "other.zip", "w") as new:
            for each in old.namelist():
                if not each.endswith(name) or content:
                    new.writestr(each, content if each.endswith(name) else old.read(each))
        return (tmp_path / "other.zip").read_bytes()

    workspace.store.record([Event("bob", "later")])
    trained(workspace)
    workspace.snapshots.prune(keep=1)
    good, before = archive.read_bytes(), (workspace.store.counts(), workspace.snapshots.activated())
    for bad, words in [
        (b"", "damaged"),
        (b"user,item\n", "not made by"),
        (good[: len(good) // 2], "damaged"),
        (good[:500] + bytes(500) + good[1000:], "damaged"),
        (rezipped("backup.json", None), "not made by"),
        (rezipped("backup.json", '{"format": 2, "store": "", "snapshot": null}'), "newer Shortlist"),
        (rezipped("data/0.npy", "x"), "damaged"),
        (rezipped("store.db", "x" * 200), "not a usable backup"),
    ]:
        (tmp_path / "bad").write_bytes(bad)
        code, printed = shortlist("restore", tmp_path / "bad", "--dir", workspace.directory)
        assert code == 1 and words in printed
        assert (workspace.store.counts(), workspace.snapshots.activated()) == before
    assert not list(workspace.directory.glob(".*"))


@only_local
def test_another_stores_data_and_config_are_kept_unless_told(workspace, archive, shortlist, tmp_path):
    with configured(tmp_path / "other", training={"keep": 2}) as other:
        fill(other.store, "eve:kite")
        trained(other)
        code, printed = shortlist("restore", archive, "--dir", other.directory)
        assert code == 1 and "--replace" in printed and other.store.user_ids() == ["eve"]
        assert (
            "shortlist.toml.restored"
            in shortlist("restore", archive, "--replace", "--dir", other.directory)[1]
        )
        assert answers(other) == answers(workspace) and other.snapshots.ids() == workspace.snapshots.ids()
    assert Workspace(other.directory).config.training.keep == 2


@only_local
def test_a_backup_overwrites_only_a_backup_and_never_with_nothing(workspace, archive, shortlist, tmp_path):
    assert (
        "not a backup"
        in shortlist("backup", workspace.directory / "store.db", "--dir", workspace.directory)[1]
    )
    assert "nothing is stored" in shortlist("backup", archive, "--dir", tmp_path / "misspelt")[1]
    assert shortlist("backup", archive, "--dir", workspace.directory)[0] == 0
