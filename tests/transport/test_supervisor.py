import http.client
import json
import os
import queue
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from shortlist import AccessDenied, Client, InvalidArgument
from shortlist.v1 import data_pb2, data_pb2_grpc
from shortlist_engine.errors import InvalidInput
from shortlist_engine.transport.port import Port
from tests.servers import eventually, serve_command, server_process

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


def test_two_workers_share_a_port_metrics_and_a_log_and_a_dead_one_is_replaced(directory):
    (directory / "shortlist.toml").write_text("[server]\nlog_calls = true")
    with (
        server_process(directory, "--workers=2", "--metrics-port=0", SHORTLIST_WRITE_KEYS=KEY) as server,
        Client(server.address, api_key=KEY, channels=32) as client,
    ):
        url = server.stdout.readline().split()[-1]
        slates = [client.rank("0") for _ in range(32)]
        client.rank("ada@shop.example")
        led = {"user": "ada@shop.example", "item": "pan1", "recommendation_id": slates[0].recommendation_id}
        client.record([led, led | {"type": "impression"}, led | {"recommendation_id": "made-up:1"}])
        with pytest.raises(InvalidArgument):
            client.rank(filter={"ada@shop.example": 1})
        with pytest.raises(AccessDenied):
            client.status()

        workers = {line["process"] for line in lines(server, "call")}
        assert len(workers) == 2 and len({line["request_id"] for line in lines(server, "call")}) == 36
        assert KEY not in server.log() and "ada@" not in server.log()
        assert metric(url, "calls_total", rpc="Rank", code="OK") == metric(url, "answers_total") == 33
        assert metric(url, "calls_total", code="PERMISSION_DENIED") == metric(url, "fallbacks_total") == 1
        assert metric(url, "clicks_total", pipeline="default") == metric(url, "clicks_total") == 1
        assert metric(url, "stage_seconds_count", plugin="item_knn") >= 32
        assert metric(url, "snapshot_age_seconds") > 0

        if sys.platform == "linux":
            loaded = Path(f"/proc/{min(workers)}/maps").read_text()
            assert "numpy" in loaded and not any(name in loaded for name in ("polars", "sklearn", "pandas"))
        os.kill(min(workers), signal.SIGKILL)
        assert all(client.rank("0") == slates[0] for _ in range(32))
        eventually(lambda: len(lines(server, "snapshot loaded")) == 3)
        assert metric(url, "answers_total") == 65

        port = server.address.split(":")[1]
        second = subprocess.run(
            serve_command(directory, f"--port={port}"), capture_output=True, text=True, timeout=60
        )
        assert second.returncode == 1 and "is in use" in second.stderr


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
