"""The examples in docs/sdk.md and docs/api.md run, on the demo's shop."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def examples(start, shop_copy):
    address, _ = start(directory=shop_copy)

    def examples(page, language):
        blocks = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
        assert blocks
        return "\n".join(blocks).replace("127.0.0.1:50051", address)

    return examples


def test_the_sdk_examples_run(examples):
    names = {}
    exec(examples("sdk.md", "python"), names)
    with names["client"] as client:
        assert client.get_items(["tin-mug"])["tin-mug"]["hidden"]


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
def test_the_grpcurl_examples_run(examples):
    printed = subprocess.check_output(["sh", "-ec", examples("api.md", "sh")], text=True, timeout=120)
    assert '"baseline"' in printed or '"absentReason"' in printed
    assert '"stored": "1"' in printed


def test_each_example_of_a_filter_passes_some_items(shop_client):
    filters = re.findall(r"^\| `(\{.*\})` \|", (DOCS / "api.md").read_text(), re.MULTILINE)
    assert filters and all(shop_client.rank(filter=json.loads(each)) for each in filters)
