import importlib
import json
import shutil
import sys

import pytest

from shortlist import NotReady
from shortlist_engine.api import Rule, Settings
from shortlist_engine.cli import main
from shortlist_engine.errors import InvalidInput
from shortlist_engine.registry.plugins import PluginRegistry

PLUGIN = """
from shortlist_engine.api import DenseScores, Generator, hookimpl

class Mine(Generator):
    name = "mine"

    @classmethod
    def fit(cls, data, config, run):
        return {"counts": data.catalogue.popularity}

    def score(self, query, params):
        return DenseScores(-self.state["counts"])

@hookimpl
def shortlist_generators():
    return [Mine]
"""

RULE_THAT_NEEDS_A_SETTING = """
from shortlist_engine.api import Rule, Ruling, Settings, hookimpl

class Shorten(Rule):
    name = "shorten"

    class Config(Settings):
        length: int

    def apply(self, query, candidates, params):
        return Ruling(range(self.config.length))

@hookimpl
def shortlist_rules():
    return [Shorten]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package of one module, as pip lays it out, and gives its folder."""
    modules = []

    def install(package, source):
        module, site = package.replace("-", "_"), tmp_path / "sites" / package
        (info := site / f"{module}-1.2.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[shortlist]\nentry = {module}\n")
        (site / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(site)
        modules.append(module)
        return site

    yield install
    for module in modules:
        sys.modules.pop(module, None)


def test_the_built_ins_come_through_the_entry_point_with_no_problems():
    registry = PluginRegistry()
    assert not registry.problems
    assert {registry.plugins[name].package for name in ("wmf", "hinge", "editorial")} == {"shortlist"}


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("import a_missing_library", "No module named 'a_missing_library'"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        (PLUGIN.replace("return [Mine]", "return 1 / 0"), "ZeroDivisionError"),
        (PLUGIN.replace("return [Mine]", "return Mine"), "TypeError"),
        (PLUGIN.replace("shortlist_generators", "shortlist_generator"), "unknown hook 'shortlist_generator'"),
        (PLUGIN.replace("shortlist_generators()", "shortlist_generators(engine)"), "engine"),
        (PLUGIN.replace("shortlist_generators", "shortlist_rankers"), "not a subclass of Ranker"),
        (PLUGIN.replace("[Mine]", "[Mine({}, None)]"), "not a subclass of Generator"),
        (PLUGIN.replace('name = "mine"', "pass"), "has no name"),
        (PLUGIN.replace("def score", "def scores"), "does not implement score"),
        (PLUGIN.replace('"mine"', '"my.own"'), "only letters, digits"),
        (PLUGIN + "Mine.Config = dict", "subclasses of Settings"),
        (PLUGIN + "Mine.api_version = 99", "targets plugin API 99"),
        (PLUGIN.replace('"mine"', '"wmf"'), "shortlist already has a plugin of that name"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_faulty_package_is_reported_by_name_and_the_others_still_work(install, source, problem):
    install("a-faulty-one", source)
    install("a-good-one", PLUGIN.replace('"mine"', '"good"'))
    registry = PluginRegistry()
    [reported] = registry.problems
    assert "a-faulty-one" in reported and problem in reported
    assert (registry.plugins["good"].package, registry.plugins["wmf"].package) == ("a-good-one", "shortlist")
    assert "mine" not in registry.plugins


def test_of_two_packages_that_clash_the_same_one_always_wins_and_both_are_named(install):
    install("first", PLUGIN)
    install("second", PLUGIN)
    registry = PluginRegistry()
    assert registry.plugins["mine"].package == "first"
    assert registry.problems == [
        "generator mine of second was left out: first already has a plugin of that name"
    ]


def test_asking_for_a_plugin_that_failed_to_load_says_why(install):
    install("broken", "import a_missing_library")
    with pytest.raises(InvalidInput, match=r"'mine'.*broken.*a_missing_library"):
        PluginRegistry().get("generator", "mine")


def test_the_listing_gives_packages_versions_and_problems(install, capsys):
    install("good", PLUGIN)
    install("broken", "def (")
    with pytest.raises(SystemExit, match="0"):
        main(["plugins", "--json"])
    listed = json.loads(capsys.readouterr().out)
    assert [(p["package"], p["version"]) for p in listed["plugins"] if p["name"] == "mine"] == [
        ("good", "1.2")
    ]
    assert "broken" in listed["problems"][0]


def test_a_plugin_trains_and_serves_beside_a_broken_one(install, served):
    install("good", PLUGIN)
    install("broken", "def (")
    assert [item.id for item in served("u:A v:A u:B", only=["mine"]).rank()] == ["B", "A"]


@pytest.mark.parametrize(("config", "length"), [("", 2), ("[rules.shorten]\nlength = 1", 1)])
def test_a_rule_that_needs_a_setting_does_no_harm_until_it_has_one(install, served, config, length):
    install("needy", RULE_THAT_NEEDS_A_SETTING)
    assert len(served("u:A v:A u:B", config, only=["popular"]).rank()) == length


def test_a_snapshot_whose_plugin_is_missing_says_which_package_to_install(install, served, serve, tmp_path):
    site = install("acme-recommenders", PLUGIN)
    served("u:A v:A u:B", only=["mine"])
    shutil.rmtree(site)
    importlib.invalidate_caches()
    with pytest.raises(NotReady, match=r"'mine'.*install the package acme-recommenders 1\.2"):
        serve(tmp_path).rank()


def test_a_component_that_names_its_types_has_them_as_its_config_and_params():
    class Own(Settings):
        weight: float = 1

    class Typed(Rule[Own]):
        pass

    class Untyped(Rule):
        Params = Own

    class Derived(Typed):
        pass

    assert (Typed.Config, Typed.Params, Derived.Config) == (Own, Settings, Own)
    assert (Untyped.Config, Untyped.Params) == (Settings, Own)
