"""Every way to call the engine gives the same answer. Those whose tools are absent are skipped."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from shortlist_engine.transport import local_client

EXAMPLES = Path(__file__).parents[2] / "examples"
KEY = "write-0123456789abcdef" * 2

needs_node = pytest.mark.skipif(
    not (shutil.which("node") and (EXAMPLES / "node/generated").exists()),
    reason="needs Node, and `npm ci` in examples/node",
)

ASK_THE_SDK = """
import asyncio, json, sys
from shortlist import AsyncClient, Client
from shortlist.tokens import browser_token

async def ask():
    async with AsyncClient(sys.argv[1]) as client:
        return await client.rank("0", k=5)

slate = Client(sys.argv[1]).rank("0", k=5)
assert slate == asyncio.run(ask()) and browser_token("k" * 32, "0")
print(json.dumps({"items": slate.to_dicts()}))
"""


@pytest.fixture
def agrees(engine):
    def agrees(*command, user="0"):
        expected = [(item.id, item.score) for item in local_client(engine).rank(user, k=5)]
        agrees.printed = json.loads(subprocess.check_output(command, timeout=60))
        items = agrees.printed["items"]
        return len(items) == 5 and [(item["id"], item["score"]) for item in items] == expected

    return agrees


@pytest.mark.skipif("SDK_PYTHON" not in os.environ, reason="SDK_PYTHON names no Python with the SDK alone")
def test_the_sdk_alone_agrees_blocking_and_async(address, agrees):
    assert agrees(os.environ["SDK_PYTHON"], "-c", ASK_THE_SDK, address)


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
@pytest.mark.parametrize("key", ["", "read-0123456789abcdef"])
def test_grpcurl_agrees_through_reflection(start, agrees, key):
    address, _ = start(f'[server.keys]\nread = ["{key}"]' if key else "")
    request = json.dumps({"query": {"user": "0"}, "k": 5})
    header = ["-H", f"authorization: Bearer {key}"] if key else []
    assert agrees("grpcurl", "-plaintext", *header, "-d", request, address, "shortlist.v1.Recommender/Rank")


@needs_node
def test_the_node_client_agrees(address, agrees):
    assert agrees("node", EXAMPLES / "node/rank.js", "0", "5", address)


@pytest.fixture
def server(start_http, monkeypatch):
    monkeypatch.setenv("SHORTLIST_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return start_http(f'server.keys.write = ["{KEY}"]')


@needs_node
def test_connects_own_client_agrees_in_both_forms_and_reads_errors(server, agrees):
    script, url = EXAMPLES / "node/connect.js", f"http://{server.http}"
    assert all(agrees("node", script, "0", "5", url, form) for form in ("json", "binary"))
    failed = subprocess.run(["node", script, "0", "0", url], capture_output=True, text=True, timeout=60)
    assert failed.stderr.startswith("[invalid_argument] k ")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_agrees(server, agrees):
    assert agrees("sh", EXAMPLES / "curl/rank.sh", f"http://{server.http}", user="42")


@pytest.mark.skipif(not shutil.which("php"), reason="needs PHP with its curl extension")
def test_php_agrees_records_a_click_and_makes_a_token(server, agrees):
    assert agrees("php", EXAMPLES / "php/example.php", "0", f"http://{server.http}")
    assert server.engine.workspace.store.counts()["events"] == 241
    status, slate = server.call("Rank", {}, agrees.printed["token"])
    assert status == 200 and not slate["provenance"].get("fallback")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_examples_in_the_docs_run(start_http, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    script = re.search(r"```sh\n(.*?)```", (EXAMPLES.parent / "docs/http.md").read_text(), re.DOTALL)[1]
    script = script.replace("127.0.0.1:8080", str(start_http().http)).replace("title", "kind")
    assert subprocess.check_output(["sh", "-ec", script], text=True).endswith('{"stored":"1"}')
