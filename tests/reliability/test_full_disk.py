import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from benchmarks.reliability.shop import stock
from shortlist import Client, ResourceExhausted
from shortlist_engine import cli
from tests.servers import server_process

ONLY = ["item_knn", "popular"]
BATCH = [{"user": f"u{n}", "item": f"i{n % 7}"} for n in range(2000)]


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small file system cannot be mounted here")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk, but):
    with (disk / "ballast").open("wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - but)
    yield
    (disk / "ballast").unlink()


def test_a_full_disk_is_a_clear_error_that_loses_nothing_and_serving_goes_on(disk, tmp_path, capsys):
    def command(*arguments):
        with pytest.raises(SystemExit) as end:
            cli.main([*arguments, f"--dir={disk}"])
        return end.value.code, capsys.readouterr().err

    def state():
        status = client.status()
        return dict(status.counts), status.snapshot.id, client.rank("shopper-1").ids

    stock(disk, ONLY)
    (file := tmp_path / "events.csv").write_text("user,item\n" + "".join(f"v{n},j\n" for n in range(5000)))
    commands = [("import", "events", str(file)), ("train", f"--only={','.join(ONLY)}")]
    with server_process(disk) as server, Client(server.address, retries=0, timeout=120) as client:
        before = state()
        for room in (0, 8192, 40_960):
            with filled(disk, but=room):
                with pytest.raises(ResourceExhausted, match=r"is full.*free some space"):
                    client.record(BATCH)
                for arguments in commands:
                    code, complaint = command(*arguments)
                    assert code == 1 and "is full" in complaint and "free some space" in complaint
                assert state() == before
        assert client.record(BATCH).stored == len(BATCH)
        assert [command(*arguments)[0] for arguments in commands] == [0, 0]
        assert client.status().counts["events"] == before[0]["events"] + len(BATCH) + 5000
