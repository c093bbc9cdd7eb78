"""The examples in the docs run, and the references are complete."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

from shortlist_engine import config
from shortlist_engine.cli import app
from shortlist_engine.registry.instances import to_train
from shortlist_engine.registry.plugins import PluginRegistry
from tests.servers import server_process

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def script(page, language, address=""):
    assert blocks(page, language)
    return "\n".join(blocks(page, language)).replace("127.0.0.1:50051", address)


def shell(text):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.check_output(["sh", "-ec", text], text=True, env=os.environ | {"PATH": path})


@pytest.fixture
def address(shop_copy):
    with server_process(shop_copy) as server:
        yield server.address


def test_the_python_examples_run_on_the_shop(address):
    names = {}
    for page in ("../README.md", "algorithms.md", "pages.md", "search.md", "sdk.md"):
        exec(script(page, "python", address), names)
    with names["client"] as client:
        assert client.get_items(["tin-mug"])["tin-mug"]["hidden"]


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
def test_the_grpcurl_examples_run(address):
    printed = shell(script("api.md", "sh", address))
    assert '"baseline"' in printed and '"stored": "1"' in printed


def test_the_quickstart_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert "Camp Stove is number 1" in shell(script("quickstart.md", "sh"))
    with server_process(tmp_path / "shortlist-data") as server:
        exec(script("quickstart.md", "python", server.address), {})
    assert "already seen" in capsys.readouterr().out


def test_each_example_of_a_filter_passes_some_items(shop_client):
    filters = re.findall(r"^\| `(\{.*\})` \|", (DOCS / "api.md").read_text(), re.MULTILINE)
    assert filters and all(shop_client.rank(filter=json.loads(each)) for each in filters)


def test_each_example_of_a_config_is_valid():
    examples = [tomllib.loads(text) for page in PAGES for text in blocks(page, "toml")]
    for example in (each for each in examples if "project" not in each):
        assert to_train(config.parse(config.Config, example, "the example"), PluginRegistry())


def test_the_references_name_every_setting_and_command():
    schema = config.Config.model_json_schema()
    settings = {name for section in schema["$defs"].values() for name in section.get("properties", ())}
    expected = {
        ("config.md", "http.md", "experiments.md"): [f"`{name}`" for name in settings],
        ("cli.md",): [f"`{name}" for name in typer.main.get_command(app).commands],
    }
    for pages, names in expected.items():
        text = "".join((DOCS / page).read_text() for page in pages)
        assert [name for name in names if name not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []
