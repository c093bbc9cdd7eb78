"""Calls that hang, crawl or are given up on hold up nobody else."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from shortlist import Client
from shortlist.rpcs import RPCS
from shortlist.v1 import recommender_pb2 as pb
from shortlist.v1.recommender_pb2_grpc import RecommenderStub
from shortlist_engine.pipeline.cancellation import slow_step
from shortlist_engine.transport import grpc_api
from shortlist_engine.transport.port import Port
from shortlist_engine.transport.server import Server
from tests.servers import eventually, health

REQUEST = pb.RankRequest(query={"user": "0"})


def test_others_are_served_beside_hung_calls_and_the_worker_is_unhealthy_while_they_hang(start, caplog):
    address, engine = start("[server]\nstuck_seconds = 0.5")
    hung, release = [], threading.Event()
    engine.observer = lambda *_: len(hung) < 2 and (hung.append(1), release.wait(120))
    with grpc.insecure_channel(address) as channel:
        rank = RecommenderStub(channel).Rank
        calls = [rank.future(REQUEST, timeout=120) for _ in range(2)]
        eventually(lambda: len(hung) == 2)
        assert all(rank(REQUEST, timeout=30).items for _ in range(5))
        eventually(lambda: health(address) == "NOT_SERVING")
        stuck = next(record.fields for record in caplog.records if record.msg == "worker stuck")
        assert stuck["rpc"] == "Rank" and any("test_stalls.py" in line for line in stuck["trace"])
        release.set()
        assert all(call.result().items for call in calls)
        eventually(lambda: health(address) == "SERVING")


def test_a_long_step_that_is_marked_as_such_is_not_taken_for_stuck(start, caplog):
    address, engine = start("[server]\nstuck_seconds = 1")
    engine.observer = slow_step()(lambda *_: time.sleep(1.5))
    with Client(address, timeout=60) as client:
        assert client.rank("0")
    traces = [record.fields["trace"] for record in caplog.records if record.msg == "worker stuck"]
    assert "test_stalls.py" not in str(traces)


def test_requests_whose_bodies_come_late_take_no_thread_and_no_place_in_the_queue(start, monkeypatch):
    address, _ = start("[server]\nthreads = 1\nqueue = 2\nwait_ms = 0")
    bodies = [queue.SimpleQueue() for _ in range(40)]
    with grpc.insecure_channel(address) as channel, Client(address, retries=0, timeout=30) as client:
        rank = channel.stream_unary(RPCS["Rank"].path)
        late = [rank.future(iter(body.get, None), timeout=120) for body in bodies]
        assert health(address) == "SERVING" and client.rank("0")
        bodies[0].put(REQUEST.SerializeToString())
        assert pb.RankResponse.FromString(late[0].result()).items
        monkeypatch.setattr(grpc_api, "BODY_SECONDS", 0)
        assert {call.details() for call in late[1:]} == {"the request took too long to arrive"}
        for body in bodies:
            body.put(None)


@pytest.mark.parametrize("ending", [StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED])
def test_a_batch_stops_at_its_deadline_or_a_cancel(start, caplog, ending):
    caplog.set_level("INFO", "shortlist_engine")
    address, engine = start("[server]\nlog_calls = true")
    answered = []
    engine.observer = lambda *_: (answered.append(1), time.sleep(0.02))
    batch = pb.BatchRankRequest(requests=[REQUEST] * 1000)
    with grpc.insecure_channel(address) as channel:
        call = RecommenderStub(channel).BatchRank.future(batch, 120 if ending is StatusCode.CANCELLED else 1)
        if ending is StatusCode.CANCELLED:
            eventually(lambda: answered)
            call.cancel()
        assert call.code() == ending
        eventually(lambda: any(record.msg == "call" for record in caplog.records))
    assert len(answered) < 500


def test_a_server_stops_promptly_with_a_health_watch_open_and_tells_it_so(engine):
    server = Server(engine)
    server.start(port := Port("127.0.0.1", 0))
    with grpc.insecure_channel(str(port)) as channel:
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        stopping = threading.Thread(target=server.stop, args=(600,), daemon=True)
        stopping.start()
        assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        stopping.join(60)
        assert not stopping.is_alive()


def test_others_are_served_over_http_beside_a_hung_call(start_http):
    server, hung, release = start_http(), [], threading.Event()
    server.engine.observer = lambda *_: hung or (hung.append(1), release.wait(120))
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(server.call, "Rank", {"query": {"user": "0"}})
        eventually(lambda: hung)
        assert server.call("Rank", {"query": {"user": "1"}})[0] == 200 and not first.done()
        release.set()
        assert first.result()[0] == 200
