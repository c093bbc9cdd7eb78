import pytest

from shortlist.rpcs import RPCS
from shortlist_engine.config import ServerConfig, parse
from shortlist_engine.errors import InvalidInput

SHOP = "https://shop.example"
WRITE = {"events": [{"user": "new", "item": "pan1"}]}


def test_with_no_keys_a_foreign_page_can_neither_read_nor_write(start_http):
    server = start_http(f'server.allowed_origins = ["{SHOP}"]')
    before = server.engine.workspace.store.counts()
    for headers in [
        {"origin": "https://elsewhere.example"},
        {"origin": "https://shop.example.elsewhere.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"origin": "https://elsewhere.example", "content_type": "text/plain"},  # as a form, with no preflight
        {"host": "elsewhere.example"},  # a name that was pointed at 127.0.0.1
        {"host": "localhost.elsewhere.example"},
    ]:
        assert (
            server.call("RecordEvents", WRITE, **headers)[0] == server.call("Rank", {}, **headers)[0] == 403
        )
    preflight = server.request("OPTIONS", RPCS["Rank"].path, headers={"origin": "https://elsewhere.example"})
    assert preflight.status == 403 and "access-control-allow-origin" not in preflight.headers
    assert server.engine.workspace.store.counts() == before


def test_a_listed_origin_may_call_and_read_errors_too(start_http):
    server = start_http(
        'server = {allowed_origins = ["HTTPS://Shop.example:443/"], keys.read = ["0123456789abcdef"]}'
    )
    headers = {"origin": SHOP, "host": "recommendations.shop.example", "content-type": "application/json"}
    preflight = server.request("OPTIONS", RPCS["Rank"].path, headers=headers)
    refused = server.request("POST", RPCS["Rank"].path, "{}", headers)
    assert (preflight.status, refused.status) == (200, 401)
    assert "authorization" in preflight.headers["access-control-allow-headers"]
    assert {each.headers["access-control-allow-origin"] for each in (preflight, refused)} == {SHOP}


@pytest.mark.parametrize(
    "origin", ["*", "null", "shop.example", "https://*.example", "https://shop.example/cart"]
)
def test_an_origin_that_no_browser_sends_is_refused_in_the_config(origin):
    with pytest.raises(InvalidInput, match="must be like"):
        parse(ServerConfig, {"allowed_origins": [origin]}, "server")
