import json
import re
import threading

import grpc
import pytest
from grpc import StatusCode
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from shortlist import Client, InternalError, InvalidArgument, NotReady, ResourceExhausted
from shortlist.v1 import data_pb2, data_pb2_grpc, recommender_pb2, recommender_pb2_grpc
from shortlist_engine.offline.training.train import train
from shortlist_engine.transport import queues
from shortlist_engine.transport.logs import _Json
from tests.servers import eventually, health

REQUEST = recommender_pb2.RankRequest(query={"user": "0"})


def test_health_turns_to_serving_once_a_model_is_warm(start, tmp_path):
    address, engine = start(directory=tmp_path / "empty")
    assert (health(address), health(address, "shortlist.v1.Data")) == ("NOT_SERVING", "SERVING")
    with Client(address) as client:
        with pytest.raises(NotReady, match="shortlist train"):
            client.rank("a")
        client.record({"user": user, "item": item} for user, item in ("ax", "bx", "by"))
        train(engine.workspace, only=["popular"])
        eventually(lambda: health(address) == "SERVING")
        assert client.rank("a").ids == ["y"]


def test_a_worker_whose_default_pipeline_cannot_answer_is_not_serving_until_that_is_mended(start, caplog):
    address, engine = start('[pipelines.default]\ngenerators = ["wmf"]')
    assert health(address) == "NOT_SERVING"
    assert "untrained generator 'wmf'" in "".join(map(_Json().format, caplog.records))
    (engine.workspace.directory / "shortlist.toml").write_text("")
    eventually(lambda: health(address) == "SERVING")


def test_reflection_lists_the_services(address):
    with grpc.insecure_channel(address) as channel:
        services = set(ProtoReflectionDescriptorDatabase(channel).get_services())
    assert {f"shortlist.v1.{name}" for name in ("Recommender", "Data", "Admin")} < services


def test_a_bug_reaches_the_client_as_a_reference_and_the_log_without_users_data(client, engine, caplog):
    engine.observer = lambda *_, user="ada@shop.example": {}[user]
    with pytest.raises(InternalError) as failure:
        client.rank("0")
    reference = re.fullmatch(r"internal error; reference (\w+)", str(failure.value))[1]
    line = _Json().format(caplog.records[-1])
    assert json.loads(line)["request_id"] == reference and json.loads(line)["trace"][-1] == "KeyError"
    assert "ada@" not in line


def test_a_long_message_still_arrives_as_the_error_that_it_is(client):
    client.upsert_items([{"item": "wide"} | {"語" * 50 + str(n): 1 for n in range(300)}])
    with pytest.raises(InvalidArgument, match="nonesuch"):
        client.rank("0", filter={"nonesuch": 1})


def test_a_request_nested_past_what_protobuf_reads_is_invalid(client):
    nested = {"price": 1}
    for _ in range(50):
        nested = {"not": nested}
    with pytest.raises(InvalidArgument, match="nested too deeply"):
        client.rank("0", filter=nested)


def test_a_batch_past_the_limit_is_refused(address):
    request = data_pb2.RecordEventsRequest(events=[{"user": "a", "item": "b"}] * 10_001)
    with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError, match="limit of 10,000"):
        data_pb2_grpc.DataStub(channel).RecordEvents(request, timeout=30)


@pytest.fixture
def stalled(start, request, monkeypatch):
    """A server with one thread and room for three calls, whose answers wait to be released."""
    monkeypatch.setattr(queues, "_SPARE_THREADS", 0)
    address, engine = start(f"[server]\nthreads = 1\nqueue = 3\nwait_ms = {getattr(request, 'param', 0)}")
    started, release = [], threading.Event()
    engine.observer = lambda *_: (started.append(1), release.wait(60))
    with grpc.insecure_channel(address) as channel:
        yield address, recommender_pb2_grpc.RecommenderStub(channel).Rank, started, release
        release.set()


def test_overload_is_refused_at_once_while_health_and_writes_answer_and_then_it_recovers(stalled):
    address, rank, _, release = stalled
    calls = [rank.future(REQUEST, timeout=60) for _ in range(20)]
    eventually(lambda: sum(call.done() for call in calls) == 17)
    assert {call.code() for call in calls if call.done()} == {StatusCode.RESOURCE_EXHAUSTED}
    assert health(address) == "SERVING"
    with Client(address, retries=1) as client:
        assert client.record([{"user": "a", "item": "b"}]).stored == 1
        with pytest.raises(ResourceExhausted, match="overloaded"):
            client.rank("0")
    release.set()
    assert [call.code() for call in calls].count(StatusCode.OK) == 3
    assert rank(REQUEST, timeout=60).items


@pytest.mark.parametrize("stalled", [1], indirect=True)
@pytest.mark.parametrize(("more", "answered"), [(5, 3), (150, 1)])
def test_calls_that_have_waited_long_are_refused_in_a_flood_but_not_in_a_burst(stalled, more, answered):
    _, rank, started, release = stalled
    calls = [rank.future(REQUEST, timeout=60)]
    eventually(lambda: started)
    calls += [rank.future(REQUEST, timeout=60) for _ in range(more)]
    eventually(lambda: sum(call.done() for call in calls) == more - 2)
    threading.Timer(0.01, release.set).start()
    codes = [call.code() for call in calls]
    assert codes.count(StatusCode.RESOURCE_EXHAUSTED) == len(calls) - answered
    assert codes.count(StatusCode.OK) == len(started) == answered


def test_a_call_whose_deadline_passes_in_the_queue_does_no_work(stalled):
    _, rank, started, release = stalled
    first = rank.future(REQUEST, timeout=60)
    eventually(lambda: started)
    assert rank.future(REQUEST, timeout=0.1).code() == StatusCode.DEADLINE_EXCEEDED
    last = rank.future(REQUEST, timeout=60)
    threading.Timer(0.1, release.set).start()
    assert first.result() and last.result() and len(started) == 2
