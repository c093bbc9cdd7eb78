import base64
import json
import time

import jwt
import pytest

from shortlist import AccessDenied, Client
from shortlist.rpcs import RPCS
from shortlist.tokens import browser_token
from shortlist_engine.transport import tokens
from tests.servers import eventually

READ, WRITE = "read-0123456789abcdef" * 4, "write-0123456789abcdef" * 4
CONFIG = f"""
[server]
keys = {{read = ["{READ}"], write = ["{WRITE}"]}}
[server.tokens]
public_attributes = ["kind", "colour"]
"""
CLICK = {"item": "pan1", "type": "click"}


@pytest.fixture
def token():
    return browser_token(WRITE, "0")


@pytest.fixture
def server(start_http):
    return start_http(CONFIG + 'pipelines = ["default", "home", "similar_items"]')


def ids(answer):
    return [item["id"] for item in answer[1]["items"]]


def test_a_token_gets_its_users_slate_with_public_attributes_and_no_scores(server, token):
    request = {"returnAttributes": ["*"], "eligibility": {"filter": {"not": {"kind": "pan"}}}}
    answer = server.call("Rank", request, token)
    assert ids(answer) == ids(server.call("Rank", request | {"query": {"user": "0"}}, READ))
    assert all(item["attributes"] == {"kind": "tent"} and "score" not in item for item in answer[1]["items"])
    assert answer[1]["provenance"]["recommendationId"]


def test_a_token_records_its_users_browsing_over_http_and_grpc(server, token):
    events = [
        CLICK | {"type": type} for type in ("view", "click", "add_to_cart", "remove_from_cart", "impression")
    ]
    assert server.call("RecordEvents", {"events": events}, token) == (200, {"stored": "5"})
    with Client(server.address, api_key=token) as client:
        assert client.record([{"user": "0", **CLICK}]).stored == 1 and client.rank("0")
        with pytest.raises(AccessDenied, match="another user"):
            client.rank("1")


def test_what_a_token_may_not_ask(server, token):
    for request, words in [
        ({"query": {"user": "1"}}, "another user"),
        ({"query": {"attributes": {"vip": True}}}, "Query.attributes"),
        ({"query": {"context": {"price": 3}}}, "'price'"),
        ({"query": {"history": [{"item": "pan1", "rating": 5}]}}, "Interaction.rating"),
        ({"k": 101}, "more than 100"),
        ({"candidates": {"values": ["pan1"]}}, "candidates"),
        ({"pipeline": {"name": "fast"}}, "server.tokens.pipelines"),
        ({"pipeline": {"generators": {"values": ["popular"]}}}, "Pipeline.generators"),
        ({"pipeline": {"rankers": {}}}, "Pipeline.rankers"),
        ({"pipeline": {"rules": {}}}, "Pipeline.rules"),
        ({"pipeline": {"params": {"popular": {}}}}, "Pipeline.params"),
        ({"eligibility": {"allowRepeats": False}}, "allow_repeats"),
        ({"eligibility": {"allow": {"values": ["pan1"]}}}, "Eligibility.allow"),
        ({"returnAttributes": ["kind", "price"]}, "read 'price'"),
        ({"returnAttributes": ["absent"]}, "read 'absent'"),  # so it cannot tell which names exist
        ({"eligibility": {"filter": {"price": {"lt": 3}}}}, "filter on 'price'"),
        ({"eligibility": {"filter": {"or": [{"kind": "pan"}, {"not": {"and": [{"price": 3}]}}]}}}, "'price'"),
    ]:
        status, error = server.call("Rank", request, token)
        assert status == 403 and words in error["message"], (request, error)
    status, error = server.call("Rank", {"returnAttributes": ["colour"]}, token)
    assert status == 400 and "price" not in error["message"]
    assert server.call("Rank", {"eligibility": {"exclude": ["x" * 100] * 1000}}, token)[0] == 429


def test_a_token_gets_pages_under_the_same_rules_in_every_row(server, token):
    status, page = server.call("Page", {"rows": [{"k": 2}, {"by": "kind"}], "returnAttributes": ["*"]}, token)
    assert status == 200 and page["slates"][1]["value"] == "tent"
    assert "price" not in str(page) and "score" not in str(page)
    private = {"eligibility": {"filter": {"price": 3}}}
    rows = [private, {"by": "price"}, {"k": 101}, {"pipeline": {"rules": {}}}, {"pipeline": {"name": "fast"}}]
    for request in [*({"rows": [{}, row]} for row in rows), private, {"query": {"user": "1"}}]:
        assert server.call("Page", {"rows": [{}]} | request, token)[0] == 403, request


def test_a_token_searches_only_public_attributes(server, token):
    server.call("PatchItems", {"items": [{"id": "pan3", "attributes": {"supplier": "Zyxwv Ltd"}}]}, WRITE)
    assert ids(server.call("Rank", {"text": "zyxwv"}, READ)) == ["pan3"]
    assert not server.call("Rank", {"text": "zyxwv"}, token)[1].get("items")
    assert "pan3" not in str(server.call("Page", {"rows": [{"text": "zyxwv"}]}, token))
    assert server.call("Rank", {"text": "zyxwv", "searchIn": {"values": ["supplier"]}}, token)[0] == 403
    assert all(id.startswith("pan") for id in ids(server.call("Rank", {"text": "pan"}, token)))


def test_the_command_prints_a_token_that_needs_only_a_write_key(server, shortlist, directory, tmp_path):
    code, printed = shortlist("token", "0", "--dir", directory)
    assert code == 0 and server.call("Rank", {"query": {"user": "0"}}, printed.removesuffix("\n"))[0] == 200
    assert "write key" in shortlist("token", "0", "--dir", tmp_path)[1]


def test_what_a_token_may_not_record(server, token):
    before = server.engine.workspace.store.counts()
    wrong = [{"type": type} for type in ("purchase", "Order Completed", "like", "refund", "", "subscribed_2")]
    wrong += [
        {"user": "1"},
        {"item": "brand-new"},
        {"rating": 5},
        {"value": 9},
        {"time": 1},
        {"group": "order-1"},
    ]
    wrong += [{"price": 0}]
    for events in [*([CLICK, CLICK | change] for change in wrong), [CLICK] * 51]:
        assert server.call("RecordEvents", {"events": events}, token)[0] == 403, events[1]
    assert server.engine.workspace.store.counts() == before


def test_a_token_cannot_claim_the_id_of_a_later_event_and_its_own_retry_counts_once(server, token):
    click = {"events": [CLICK | {"eventId": "order-1"}]}
    order = {"events": [{"user": "1", "item": "pan1", "type": "purchase", "eventId": "order-1"}]}
    answers = [
        server.call("RecordEvents", *call)[1] for call in ((click, token), (click, token), (order, WRITE))
    ]
    assert answers == [{"stored": "1"}, {"skipped": "1"}, {"stored": "1"}]


def test_a_token_may_call_nothing_else(server, token):
    assert {"Rank", "Page", "RecordEvents"} >= tokens.CALLS
    for name in (name for name, rpc in RPCS.items() if name not in tokens.CALLS and not rpc.streams):
        assert server.call(name, {}, token)[0] == 403, name
    with Client(server.address, api_key=token) as client, pytest.raises(AccessDenied):
        client.record_stream([{"user": "0", **CLICK}])


def test_an_expired_altered_or_unsigned_token_is_refused(server, token):
    claims = {"sub": "0", "exp": int(time.time()) + 600}
    head, _, signature = token.split(".")
    other = base64.urlsafe_b64encode(json.dumps(claims | {"sub": "1"}).encode()).decode().rstrip("=")
    changes = [{"exp": 1}, {"exp": claims["exp"] * 1000}, {"exp": None}, {"exp": []}, {"sub": ""}, {"sub": 0}]
    for bad in [
        *(jwt.encode(claims | change, WRITE) for change in changes),
        jwt.encode({"sub": "0"}, WRITE),
        jwt.encode(claims, READ),
        jwt.encode(claims, WRITE, "HS512"),
        jwt.encode(claims, None, "none"),
        f"{head}.{other}.{signature}",
        f"{head}.{other}.",
        "a.b.c",
    ]:
        assert server.call("Rank", {}, bad)[0] == 401, bad
    assert server.call("Rank", {}, jwt.encode(claims | {"iat": claims["exp"]}, WRITE))[0] == 200


def test_a_token_that_was_accepted_ends_at_its_expiry_or_with_its_key(server, token, monkeypatch):
    assert server.call("Rank", {}, token)[0] == 200
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + 3601)
        assert "expired" in server.call("Rank", {}, token)[1]["message"]
    (server.engine.workspace.directory / "shortlist.toml").write_text(CONFIG.replace(WRITE, WRITE + "2"))
    eventually(lambda: server.call("Rank", {}, token)[0] == 401)


def test_a_user_is_rate_limited_across_their_tokens_and_others_are_not(start_http, token):
    server = start_http(CONFIG + "rate = 0.001\nburst = 5")
    assert server.call("RecordEvents", {"events": [CLICK] * 3}, token)[0] == 200
    assert [server.call("Rank", {}, token)[0] for _ in range(3)] == [200, 200, 429]
    assert server.call("Rank", {}, browser_token(WRITE, "0", seconds=99))[0] == 429
    assert server.call("Rank", {}, browser_token(WRITE, 1))[0] == server.call("Rank", {}, READ)[0] == 200
