import os
import subprocess
import sys
import tomllib

import pytest

from shortlist_engine.cli import main
from shortlist_engine.cli.scaffold import write_package
from shortlist_engine.errors import InvalidInput

KINDS = {"went-next": "generator", "ridge": "ranker", "shortlist_long_tail": "rule"}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    parent = tmp_path_factory.mktemp("packages")
    for name, kind in KINDS.items():
        with pytest.raises(SystemExit, match="0"):
            main(["plugins", "new", name, "--kind", kind, "--dir", str(parent)])
    return [parent / name for name in KINDS]


@pytest.fixture(scope="module")
def site(packages, tmp_path_factory):
    """Where pip has installed them. With no index, it would fail if they asked for anything."""
    site = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, *packages], check=True
    )
    return site


def test_each_kind_installs_and_can_be_named_in_a_rank_call(site, served, monkeypatch):
    monkeypatch.syspath_prepend(site)
    events = [(f"u{user}", f"i{(user + step) % 20}") for user in range(60) for step in range(5)]
    client = served(events, only=["went-next", "ridge"])
    slate = client.rank(history=["i3"], k=1, generators=["went-next"], rankers=[], rules=["long_tail"])
    assert [(item.id, item.sources) for item in slate] == [("i4", ["went-next"])]
    assert not client.rank("u1", rankers=["ridge"]).warnings


def test_each_kind_passes_its_own_conformance_test(packages, site):
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *packages],
        cwd=packages[0].parent,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert tests.returncode == 0 and "skipped" not in tests.stdout, tests.stdout


def test_a_package_never_asks_an_index_for_shortlist(packages):
    assert tomllib.loads((packages[0] / "pyproject.toml").read_text())["project"]["dependencies"] == []


@pytest.mark.parametrize("name", ["", "../up", "Big", "1st", "a b", "a_", "x" * 65, "wmf", "engine", "none"])
def test_a_name_that_is_unfit_or_taken_is_refused_and_nothing_is_written(name, tmp_path):
    with pytest.raises(InvalidInput, match=r"cannot name a plugin|is taken"):
        write_package(name, "generator", tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_existing_folder_is_left_alone(tmp_path):
    (tmp_path / "mine").mkdir()
    with pytest.raises(InvalidInput, match="already exists"):
        write_package("mine", "rule", tmp_path)
    assert not list((tmp_path / "mine").iterdir())
