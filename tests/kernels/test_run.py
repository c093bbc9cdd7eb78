import builtins
import io
import os

from shortlist_engine.kernels.run import cores


def test_a_containers_cpu_quota_limits_the_threads(monkeypatch):
    quota, exists, open_file = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(
        builtins,
        "open",
        lambda path, *rest: io.StringIO("300000 100000") if path == quota else open_file(path, *rest),
    )
    assert cores() == 3
