import json
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from shortlist_engine.errors import NotFound, NotReady
from shortlist_engine.pipeline.request import Request
from shortlist_engine.serving.engine import Engine
from shortlist_engine.snapshots import Damaged
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace
from tests.repositories import EVENTS, configured, stored_files, trained


def change(workspace, id, name, edit):
    """Edit a stored file, or remove it if `edit` is None, behind the back of every cache."""
    files, root = stored_files(workspace)
    path = f"{root}/{id}/{name}"
    files.pipe_file(path, edit(files.cat_file(path))) if edit else files.rm_file(path)
    shutil.rmtree(workspace.directory / "cache", ignore_errors=True)


def serving(workspace):
    engine = Engine(workspace)
    engine.refresh(warm=False)
    return engine.live.snapshot.manifest.id


def flipped(content):
    return content[:-1] + bytes([content[-1] ^ 1])


def test_rollbacks_retrace_the_activations(workspace):
    repository, (first, second, third) = workspace.snapshots, [trained(workspace) for _ in range(3)]
    repository.activate(first)
    assert (repository.ids(), serving(workspace)) == ([first, second, third], first)
    assert [repository.rollback(), repository.rollback()] == [third, second]
    with pytest.raises(NotReady, match="no earlier snapshot"):
        repository.rollback()
    with pytest.raises(NotFound, match="no snapshot"):
        repository.activate("..")
    assert serving(workspace) == second


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("components/item_knn/0.npy", flipped),
        ("data/0.npy", None),
        ("manifest.json", lambda content: content[:100]),
        ("manifest.json", lambda content: content.replace(b'"sequence": ', b'"sequence": 1')),
    ],
)
def test_damage_is_found_and_the_last_good_snapshot_serves(workspace, name, edit):
    good, bad = trained(workspace), trained(workspace)
    change(workspace, bad, name, edit)
    with pytest.raises(Damaged, match=f"{bad} is damaged"):
        workspace.snapshots.activate(bad)
    assert workspace.snapshots.prune(keep=1) == []
    assert serving(workspace) == good


@pytest.mark.parametrize("storage", ["local"], indirect=True)
def test_damage_to_a_loaded_snapshot_is_noticed(workspace):
    id = trained(workspace)
    assert workspace.snapshots.fault(id) is None
    change(workspace, id, "data/0.npy", flipped)
    assert "data/0.npy is not as written" in workspace.snapshots.fault(id)


def test_a_rollback_passes_over_a_damaged_snapshot(workspace):
    good, bad, _ = [trained(workspace) for _ in range(3)]
    change(workspace, bad, "data/0.npy", flipped)
    assert workspace.snapshots.rollback() == good


def test_a_newer_format_is_refused(workspace):
    id = trained(workspace)
    change(workspace, id, "manifest.json", lambda _: json.dumps({"format": 2}).encode())
    with pytest.raises(NotReady, match="newer Shortlist; upgrade"):
        serving(workspace)


def test_the_snapshot_of_another_store_is_not_activated(workspace, tmp_path):
    own = trained(workspace)
    with configured(tmp_path / "other") as other:
        fill(other.store, EVENTS)
        foreign = other.snapshots.load(trained(other))
    workspace.snapshots.publish(foreign)
    with pytest.raises(NotReady, match="another store"):
        workspace.snapshots.activate(foreign.manifest.id)
    assert workspace.snapshots.active() == own


def test_what_a_killed_training_left_is_never_active_and_goes_with_the_next(workspace, storage):
    whole, half = trained(workspace), "20990101-000000-000abcd"
    files, root = stored_files(workspace)
    left = f"{root}/{half}" if storage else f"{root}/.draft-{half}"
    files.makedirs(f"{left}/data", exist_ok=True)
    files.pipe_file(f"{left}/data/0.npy", files.cat_file(f"{root}/{whole}/data/0.npy"))
    assert files.exists(left) and workspace.snapshots.ids() == [whole]
    with pytest.raises(NotFound):
        workspace.snapshots.activate(half)
    trained(workspace)
    assert not files.exists(f"{left}/data/0.npy")


def test_no_activation_is_lost_among_others_at_once(workspace):
    ids = [trained(workspace) for _ in range(4)]
    for _ in ids[1:]:
        workspace.snapshots.rollback()

    def activate(id):
        with Workspace(workspace.directory) as own:
            own.snapshots.activate(id)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(activate, ids))
    assert sorted(workspace.snapshots.activated()) == ids


def test_a_server_goes_on_with_a_snapshot_that_was_pruned_under_it(workspace):
    old = trained(workspace)
    engine = Engine(workspace)
    engine.refresh(warm=False)
    trained(workspace)
    assert workspace.snapshots.prune(keep=1) == [old]
    assert not list(workspace.directory.rglob(f"*{old}"))
    answer = engine.rank(Request("ann"))
    assert (answer.provenance.snapshot_id, answer.ids[0]) == (old, "stove")


def test_the_commands_list_activate_roll_back_and_prune(workspace, shortlist):
    def run(*arguments):
        return shortlist("snapshots", *arguments, "--dir", workspace.directory)

    assert "no snapshots" in run()[1]
    first, second, third = [trained(workspace) for _ in range(3)]
    assert run("activate", first) == (0, f"Snapshot {first} is active.\n")
    listed = [(each["id"], each["active"]) for each in json.loads(run("list", "--json")[1])]
    assert listed == [(third, False), (second, False), (first, True)]
    assert (
        shortlist("snapshots", "--dir", workspace.directory, "rollback")[1]
        == f"Snapshot {third} is active.\n"
    )
    assert run("prune", "--keep", 2) == (0, f"Removed {first}.\n")
    assert run("activate", first)[0] == 1

    workspace.store.forget("ann")
    printed = run("prune")[1]
    assert f"Removed {second}." in printed and f"{third} is in use and may hold a forgotten user" in printed
    change(workspace, third, "data/0.npy", flipped)
    assert "the active snapshot is damaged" in run()[1]


@pytest.mark.parametrize("storage", ["shared", "s3"], indirect=True)
def test_a_replica_mends_its_cache_and_empties_it_of_what_was_pruned(workspace, storage, tmp_path):
    old = trained(workspace)
    replica = configured(tmp_path / "replica", storage=storage)
    replica.snapshots.load(replica.snapshots.active())
    cached = replica.directory / "cache" / old / "data/0.npy"
    sound = cached.read_bytes()
    cached.write_bytes(flipped(sound))
    assert replica.snapshots.load(old) and cached.read_bytes() == sound

    workspace.store.forget("ann")
    assert trained(workspace) == replica.snapshots.active()
    assert not cached.exists()


@pytest.mark.parametrize("storage", ["shared", "s3"], indirect=True)
def test_other_files_in_shared_storage_are_left_alone(workspace):
    trained(workspace)
    files, root = stored_files(workspace)
    files.makedirs(f"{root}/2026", exist_ok=True)
    files.pipe_file(f"{root}/2026/accounts.csv", b"mine")
    trained(workspace)
    workspace.snapshots.prune(keep=1)
    assert files.cat_file(f"{root}/2026/accounts.csv") == b"mine"


@pytest.mark.parametrize("storage", ["local", "shared"], indirect=True)
def test_only_the_owner_can_read_snapshots_and_their_cache(workspace, storage, tmp_path):
    usual = os.umask(0o022)
    try:
        trained(workspace)
    finally:
        os.umask(usual)
    folder = workspace.directory / ("cache" if storage else "snapshots")
    for path in (folder, *folder.rglob("*"), *tmp_path.glob("shared")):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
