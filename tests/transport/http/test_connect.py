import gzip
import http.client
import json
import re
import shutil
import socket
import threading
import time

import grpc
import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist.rpcs import RPCS
from shortlist_engine.errors import InvalidInput
from shortlist_engine.transport.http import connect
from shortlist_engine.transport.http.json_form import as_json, from_json
from tests.servers import eventually

KEY = "read-0123456789abcdef"
RANK = {"query": {"user": "0"}, "k": 3}
RANK_PATH = RPCS["Rank"].path
ROWS = [{"id": "naïve", "attributes": {"price": 2.5, "tags": ["a", "b"], "sale": True}}]
LINKS = {"side": "SIDE_USER", "links": [{"source": "0", "target": "2"}]}
# Every RPC also gets an empty request, so a new one is compared before it has a sample here.
SAMPLES = {
    "Generate": RANK,
    "Rank": RANK | {"returnAttributes": ["*"], "eligibility": {"filter": {"price": {"lt": 9}}}},
    "Explain": {"request": RANK, "items": ["tent0", "tent7", "nothing"]},
    "BatchRank": {"requests": [RANK, {}]},
    "Page": {"query": {"user": "0"}, "rows": [{"k": 2}, {"by": "kind"}]},
    "FindAudience": {"item": "tent1", "k": 3},
    "PredictRatings": {"query": {"user": "0"}, "items": ["pan1"]},
    "FindSimilarUsers": RANK,
    "RecordEvents": {"events": [{"user": "1", "item": "pan9", "time": 1e9}]},
    "UpsertItems": {"items": ROWS},
    "PatchItems": {"items": ROWS},
    "DeleteItems": {"ids": ["pan2"]},
    "GetItems": {"ids": ["naïve", "pan1"]},
    "UpsertUsers": {"users": ROWS},
    "PatchUsers": {"users": ROWS},
    "DeleteUsers": {"ids": ["3"]},
    "GetUsers": {"ids": ["naïve"]},
    "AddLinks": LINKS,
    "RemoveLinks": LINKS,
    "MergeGuest": {"guest": "5", "user": "7"},
    "ForgetUser": {"user": "9"},
    "StartTraining": {"only": [""]},
    "ActivateSnapshot": {"id": "20000101-000000-0000000"},
    "PruneSnapshots": {"keep": 0},
}


def over_grpc(server, rpc, request):
    with grpc.insecure_channel(server.address) as channel:
        try:
            return rpc.response.FromString(channel.unary_unary(rpc.path)(request.SerializeToString(), 60))
        except grpc.RpcError as error:
            return {"code": error.code().name.lower(), "message": error.details()}


def over_json(server, rpc, request):
    status, answer = server.call(rpc.name, json_format.MessageToDict(request))
    return json_format.ParseDict(answer, rpc.response()) if status == 200 else answer


def over_binary(server, rpc, request):
    response = server.request(
        "POST", rpc.path, request.SerializeToString(), {"content-type": "application/proto"}
    )
    return rpc.response.FromString(response.body) if response.status == 200 else json.loads(response.body)


def comparable(answer):
    """Without what differs from one call to the next."""
    return re.sub(r"(recommendation_id|seconds|nanos|_time): \S+", "", str(answer))


def test_every_unary_rpc_gives_the_same_answers_and_errors_over_grpc_json_and_binary(start_http, directory):
    ways = (over_grpc, over_json, over_binary)
    servers = [start_http("", shutil.copytree(directory, directory.parent / way.__name__)) for way in ways]
    kinds = set()
    for rpc in (rpc for rpc in RPCS.values() if not rpc.streams):
        requests = [] if rpc.name == "StartTraining" else [{}]
        for fields in [*requests, *([SAMPLES[rpc.name]] if rpc.name in SAMPLES else [])]:
            request = json_format.ParseDict(fields, rpc.request())
            answers = [way(server, rpc, request) for way, server in zip(ways, servers, strict=True)]
            assert len(set(map(comparable, answers))) == 1, (rpc.name, answers)
            kinds.add(answers[0]["code"] if isinstance(answers[0], dict) else "ok")
    assert {"ok", "invalid_argument", "not_found"} <= kinds and "internal" not in kinds


@pytest.mark.parametrize("rpc", RPCS.values(), ids=RPCS)
def test_every_field_of_every_response_is_written_as_protobuf_writes_it(rpc):
    def filled(message, depth=0):
        for field in message.DESCRIPTOR.fields if depth < 5 else ():
            target, inner = getattr(message, field.name), field.message_type
            if inner and inner.GetOptions().map_entry:
                value = inner.fields_by_name["value"]
                filled(target["key"], depth + 1) if value.message_type else target.update(key=scalar(value))
            elif inner and inner.name == "Struct":
                (target.add() if field.is_repeated else target).update({"a": [1.5, "é", None, {"b": True}]})
            elif inner:
                filled(target.add() if field.is_repeated else target, depth + 1)
            elif field.is_repeated:
                target.append(scalar(field))
            else:
                setattr(message, field.name, scalar(field))
        return message

    def scalar(field):
        samples = {field.TYPE_STRING: '"語\n', field.TYPE_BOOL: True, field.TYPE_DOUBLE: 0.1 + 0.2}
        return field.enum_type.values[-1].number if field.enum_type else samples.get(field.type, 7)

    message = filled(rpc.response())
    assert json.loads(as_json(message)) == json_format.MessageToDict(message)


def test_a_number_that_is_not_finite_is_written_as_text():
    response = RPCS["Rank"].response(items=[{"score": float("nan"), "probability": float("-inf")}])
    assert json.loads(as_json(response)) == json_format.MessageToDict(response)


NAMES = st.sampled_from(
    ["query", "user", "k", "history", "rating", "eligibility", "filter", "allow", "values", "[x]"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
)


@settings(max_examples=300)
@given(st.dictionaries(NAMES, JSON, max_size=2) | JSON)
def test_any_json_is_a_request_or_invalid_input(value):
    try:
        assert isinstance(from_json(json.dumps(value).encode(), RPCS["Rank"].request), RPCS["Rank"].request)
    except InvalidInput as error:
        assert "not a valid RankRequest" in str(error)


def test_bad_requests_get_the_protocols_errors(start_http):
    server, bomb = start_http(), gzip.compress(b" " * (33 << 20))
    for body, headers, status, code, words in [
        (b'{"k": ', {}, 400, "invalid_argument", "line 1 column 7"),
        (b"[]", {}, 400, "invalid_argument", "JSON object"),
        (b'{"query": {"user": "\xff"}}', {}, 400, "invalid_argument", "utf-8"),
        (b'{"k":' * 100_000, {}, 400, "invalid_argument", "recursion"),
        ({"kk": 1}, {}, 400, "invalid_argument", 'no field named "kk"'),
        ({"query": {"user": 42}}, {}, 400, "invalid_argument", "user field: expected string"),
        ({"query": {"history": [{}] * 600_000}}, {}, 400, "invalid_argument", "over the limit"),
        (b"\xff", {"content_type": "application/proto"}, 400, "invalid_argument", "not a valid RankRequest"),
        (RANK, {"content_type": "text/plain"}, 415, "unimplemented", "application/json"),
        (RANK, {"connect_timeout_ms": "soon"}, 400, "invalid_argument", "whole number"),
        (RANK, {"content_encoding": "br"}, 501, "unimplemented", "gzip"),
        (RANK, {"content_encoding": "gzip"}, 400, "invalid_argument", "gzip"),
        (bomb, {"content_encoding": "gzip"}, 429, "resource_exhausted", "33,554,432 bytes"),
        (b"", {"content_length": str(1 << 30)}, 429, "resource_exhausted", "33,554,432 bytes"),
        (iter([b" " * (1 << 20)] * 33), {}, 429, "resource_exhausted", "33,554,432 bytes"),
    ]:
        got, error = server.call("Rank", body, **headers)
        assert (got, error["code"]) == (status, code) and words in error["message"], error
    assert server.call("Rank", gzip.compress(json.dumps(RANK).encode()), content_encoding="gzip")[0] == 200
    assert server.request("GET", RANK_PATH).status == 405
    assert server.call("StreamEvents", {})[0] == server.request("POST", "/Rank").status == 404


def test_keys_hold_over_http_and_the_probes_and_description_need_none(start_http, tmp_path):
    server = start_http(f'server.keys.read = ["{KEY}"]')
    assert [server.call("Rank", RANK, key)[0] for key in (None, KEY[:-1], KEY)] == [401, 401, 200]
    assert server.call("ForgetUser", {"user": "0"}, KEY)[0] == 403
    assert [server.request("GET", path).status for path in ("/healthz", "/readyz")] == [200, 200]
    (tmp_path / "empty").mkdir()
    untrained = start_http("", tmp_path / "empty")
    assert [untrained.request("GET", path).status for path in ("/healthz", "/readyz")] == [200, 503]

    text = server.request("GET", "/openapi.json").body.decode()
    document = json.loads(text)
    schemas = document["components"]["schemas"]
    assert set(document["paths"]) == {rpc.path for rpc in RPCS.values() if not rpc.streams}
    assert set(re.findall(r'"#/components/schemas/(\w+)"', text)) == set(schemas)
    assert "whole pipeline" in document["paths"][RANK_PATH]["post"]["description"]
    assert all(field["description"] for field in schemas["RankRequest"]["properties"].values())


def begin_request(server, length):
    connection = socket.create_connection((server.http.host, server.http.number), timeout=60)
    head = f"POST {RANK_PATH} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    connection.sendall(f"{head}content-length: {length}\r\n\r\n{{".encode())
    return connection


def test_slow_senders_hold_up_nobody_and_get_an_error(start_http, monkeypatch):
    server = start_http("[server]\nthreads = 1\nqueue = 2")
    monkeypatch.setattr(connect, "_PAUSE_SECONDS", 1)
    slow = [begin_request(server, 100) for _ in range(20)]
    assert server.call("Rank", RANK)[0] == 200
    for connection in slow:
        with connection:
            assert connection.recv(100).startswith(b"HTTP/1.1 504")


def test_a_deadline_is_kept_and_overload_is_refused_with_a_time_to_retry(start_http):
    server, release = start_http("[server]\nqueue = 1\nwait_ms = 0"), threading.Event()
    started = []
    server.engine.observer = lambda *_: (started.append(1), release.wait(60))
    while not started:
        assert server.call("Rank", RANK, connect_timeout_ms="200")[1]["code"] == "deadline_exceeded"
    refused = server.request("POST", RANK_PATH, "{}", {"content-type": "application/json"})
    release.set()
    assert (refused.status, refused.headers["retry-after"]) == (429, "1")


def test_a_batch_stops_when_its_caller_hangs_up(start_http, caplog):
    caplog.set_level("INFO", "shortlist_engine")
    server, answered = start_http("server.log_calls = true"), []
    server.engine.observer = lambda *_: (answered.append(1), time.sleep(0.02))
    connection = http.client.HTTPConnection(str(server.http))
    batch = json.dumps({"requests": [RANK] * 1000})
    connection.request("POST", RPCS["BatchRank"].path, batch, {"content-type": "application/json"})
    eventually(lambda: answered)
    connection.close()
    line = eventually(lambda: [record.fields for record in caplog.records if record.msg == "call"])[0]
    assert line["code"] == "CANCELLED" and len(answered) < 500
