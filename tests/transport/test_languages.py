"""Every way to call the engine gives the same answer. Those whose tools are absent are skipped."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from shortlist_engine.transport import local_client

NODE_EXAMPLE = Path(__file__).parents[2] / "examples" / "node"

ASK_THE_SDK = """
import asyncio, json, sys
from shortlist import AsyncClient, Client

async def ask():
    async with AsyncClient(sys.argv[1]) as client:
        return await client.rank("0", k=5)

slate = Client(sys.argv[1]).rank("0", k=5)
assert slate == asyncio.run(ask())
print(json.dumps({"items": slate.to_dicts()}))
"""


@pytest.fixture
def agrees(engine):
    def agrees(*command):
        items = json.loads(subprocess.check_output(command, timeout=60))["items"]
        expected = [(item.id, item.score) for item in local_client(engine).rank("0", k=5)]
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


@pytest.mark.skipif(
    not (shutil.which("node") and (NODE_EXAMPLE / "node_modules").exists()),
    reason="needs Node, and `npm ci` in examples/node",
)
def test_the_node_client_agrees(address, agrees):
    assert agrees("node", NODE_EXAMPLE / "rank.js", "0", "5", address)
