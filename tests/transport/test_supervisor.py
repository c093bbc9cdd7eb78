import http.client
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from shortlist import AccessDenied, Client, DeadlineExceeded, InvalidArgument
from shortlist.v1 import data_pb2, data_pb2_grpc
from shortlist_engine.config import Config
from shortlist_engine.errors import InvalidInput
from shortlist_engine.transport import supervisor
from shortlist_engine.transport.port import Port
from shortlist_engine.transport.worker import HEARTBEAT_SECONDS, WorkerSettings
from tests.servers import eventually, health, serve_command, server_process

KEY = "secret-0123456789abcdef"


def lines(server, event):
    found = (json.loads(line) for line in server.log().splitlines() if line.startswith("{"))
    return [line for line in found if line["event"] == event]


def metric(url, name, **labels):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", "/metrics")
    families = text_string_to_metric_families(connection.getresponse().read().decode())
    connection.close()
    samples = (sample for family in families for sample in family.samples)
    return sum(
        s.value for s in samples if s.name == f"shortlist_{name}" and labels.items() <= s.labels.items()
    )


def listens(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def runs(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_two_workers_share_a_port_metrics_and_a_log_and_a_dead_one_is_replaced(directory):
    (directory / "shortlist.toml").write_text("[server]\nlog_calls = true\nconnection_seconds = 1")
    with (
        server_process(directory, "--workers=2", "--metrics-port=0", SHORTLIST_WRITE_KEYS=KEY) as server,
        Client(server.address, api_key=KEY, channels=32) as client,
    ):
        url = server.stdout.readline().split()[-1]
        slates = [client.rank("0") for _ in range(32)]
        client.rank("ada@shop.example")
        led = {"user": "ada@shop.example", "item": slates[0].ids[0]}
        led["recommendation_id"] = slates[0].recommendation_id
        client.record([led, led, led | {"type": "impression"}, led | {"recommendation_id": "made-up:1"}])
        with pytest.raises(InvalidArgument):
            client.rank(filter={"ada@shop.example": 1})
        with pytest.raises(AccessDenied):
            client.status()

        workers = {line["process"] for line in lines(server, "call")}
        assert len(workers) == 2 and len({line["request_id"] for line in lines(server, "call")}) == 36
        assert KEY not in server.log() and "ada@" not in server.log()
        assert metric(url, "calls_total", rpc="Rank", code="OK") == metric(url, "answers_total") == 33
        assert metric(url, "calls_total", code="PERMISSION_DENIED") == metric(url, "fallbacks_total") == 1
        eventually(lambda: metric(url, "unmatched_events_total") == 1)
        assert metric(url, "clicks_total", pipeline="default") == metric(url, "clicks_total") == 1
        assert metric(url, "stage_seconds_count", plugin="item_knn") >= 32
        assert metric(url, "snapshot_age_seconds") > 0

        if sys.platform == "linux":
            loaded = Path(f"/proc/{min(workers)}/maps").read_text()
            assert "numpy" in loaded and not any(name in loaded for name in ("polars", "sklearn", "pandas"))
            if len(cores := os.sched_getaffinity(0)) == 2:
                threads = [[*map(int, os.listdir(f"/proc/{pid}/task"))] for pid in workers]
                pinned = [min(map(os.sched_getaffinity, each), key=len) for each in threads]
                assert sorted(map(list, pinned)) == [[core] for core in sorted(cores)]
                assert os.sched_getaffinity(min(workers)) == cores
        os.kill(min(workers), signal.SIGKILL)
        assert all(client.rank("0") == slates[0] for _ in range(32))
        eventually(lambda: len(lines(server, "snapshot loaded")) == 3)
        assert metric(url, "answers_total") == 65

        def reaches_the_new_worker():
            client.rank("0")
            return lines(server, "call")[-1]["process"] not in workers

        eventually(reaches_the_new_worker)

        port = server.address.split(":")[1]
        second = subprocess.run(
            serve_command(directory, f"--port={port}"), capture_output=True, text=True, timeout=60
        )
        assert second.returncode == 1 and "is in use" in second.stderr


HANGING_PLUGIN = """
import threading
from shortlist_engine.api import Rule, hookimpl

class Hang(Rule):
    name = "hang"

    def apply(self, *_):
        if threading.current_thread().name in ("grpc", "recommender"):
            threading.Event().wait()

@hookimpl
def shortlist_rules():
    return [Hang]
"""


def test_a_worker_with_a_hung_call_is_replaced_and_no_other_call_fails(directory, tmp_path):
    (tmp_path / "hang.py").write_text(HANGING_PLUGIN)
    (tmp_path / "hang-1.dist-info").mkdir()
    (tmp_path / "hang-1.dist-info/METADATA").write_text("Name: hang\nVersion: 1")
    (tmp_path / "hang-1.dist-info/entry_points.txt").write_text("[shortlist]\nhang = hang")
    (directory / "shortlist.toml").write_text("server.stuck_seconds = 3\npipelines.default.rules = []")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    with server_process(directory, PYTHONPATH=path) as server, Client(server.address, timeout=60) as client:
        with pytest.raises(DeadlineExceeded):
            client.rank("0", rules=["hang"], timeout=1)
        stuck = eventually(lambda: client.rank("0") and lines(server, "worker stuck"))[0]
        assert any("hang.py" in line for line in stuck["trace"])
        eventually(lambda: client.rank("0") and not runs(stuck["process"]))
        assert lines(server, "replacing a worker")[0]["worker"] == stuck["process"]
        assert health(server.address) == "SERVING"


def test_a_replacement_starts_from_the_last_good_config(tmp_path):
    config, new = tmp_path / "shortlist.toml", KEY.replace("secret", "another")
    config.write_text(f'server.keys.admin = ["{KEY}"]')
    with server_process(tmp_path) as server, Client(server.address, api_key=new, retries=200) as client:
        config.write_text(f'server.keys.admin = ["{new}"]')
        worker = eventually(lambda: lines(server, "config loaded"))[0]["process"]
        config.write_text("[")
        eventually(lambda: "not valid TOML" in server.log())
        time.sleep(3 * HEARTBEAT_SECONDS)
        os.kill(worker, signal.SIGKILL)
        assert client.status().version


def test_a_frozen_worker_is_killed_and_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "_FROZEN_SECONDS", 0)
    port, exits = Port("127.0.0.1", 0), []
    with port.claimed():
        settings = WorkerSettings(tmp_path, Config(server={"stuck_seconds": 1}), port)
        watching = supervisor.Supervisor(settings, 1, exits.append)
        frozen = watching.workers[0]
        frozen.wait_until_listening()
        os.kill(frozen.process.pid, signal.SIGSTOP)
        eventually(lambda: watching.look() or exits)
        assert exits == [frozen.process.pid] and watching.workers[0].process.is_alive()
        watching.workers[0].process.kill()


def test_a_count_of_zero_starts_a_worker_for_each_core_of_the_quota(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # a limit that joblib treats as it does a container's
    assert supervisor._worker_count(0) == 1


def test_sigterm_lets_a_call_in_flight_finish(directory, engine):
    batch = data_pb2.StreamEventsRequest(events=[{"user": "a", "item": "b"}])
    batches = queue.SimpleQueue()
    with server_process(directory) as server, grpc.insecure_channel(server.address) as channel:
        call = data_pb2_grpc.DataStub(channel).StreamEvents.future(iter(batches.get, None), timeout=60)
        batches.put(batch)
        eventually(lambda: engine.workspace.store.counts()["events"] == 241)
        server.terminate()
        eventually(lambda: not listens(server.address))
        batches.put(batch)
        batches.put(None)
        assert call.result().stored == 2
        assert server.wait(60) == 0


def test_workers_end_with_a_killed_supervisor(tmp_path):
    with server_process(tmp_path / "empty") as server:
        assert listens(server.address)
        server.kill()
        eventually(lambda: not listens(server.address))


def test_a_port_stays_claimed_while_no_worker_is_up():
    port = Port("127.0.0.1", 0)
    with (
        port.claimed(),
        pytest.raises(InvalidInput, match="in use"),
        Port("127.0.0.1", port.number).claimed(),
    ):
        pass


def test_a_worker_that_cannot_start_gives_its_error_and_no_traceback(tmp_path):
    (tmp_path / "shortlist.toml").write_text('[server.tls]\ncertificate = "a.crt"\nkey = "a.key"')
    run = subprocess.run(serve_command(tmp_path, "--port=0"), capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (1, f"error: {tmp_path}/a.key: No such file or directory\n")
