import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from shortlist import Client
from shortlist_engine.cli import main
from shortlist_engine.cli.demo_shop import generate_shop
from shortlist_engine.offline.training.train import train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.serving.engine import Engine
from shortlist_engine.testing.data import fill
from shortlist_engine.transport import serve_in_thread
from shortlist_engine.workspace import Workspace

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    hint = "fail, rather than skip, a test that uses this fixture or lacks this module"
    parser.addoption("--require", action="append", default=[], metavar="NAME", help=hint)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    for name in item.config.getoption("require"):
        if report.skipped and (name in item.fixturenames or f"import {name!r}" in report.longreprtext):
            report.outcome, report.longrepr = "failed", f"skipped despite --require={name}: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def chromium():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    return shutil.which("chromium")


@pytest.fixture
def browser(chromium):
    """A Playwright page in headless Chromium. Not shared, since Playwright holds the thread's event loop."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        page = launched.new_page()
        page.set_default_timeout(120_000)
        yield page


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("SHORTLIST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set SHORTLIST_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def shop():
    return generate_shop()


@pytest.fixture(scope="session")
def trained_shop(shop, tmp_path_factory):
    """A data directory with the demo's shop, trained by default. Only for reading."""
    directory = tmp_path_factory.mktemp("shop")
    with Workspace(directory) as workspace:
        shop.import_into(workspace.store)
        train(workspace)
    return directory


@pytest.fixture
def shop_copy(trained_shop, tmp_path):
    """The same, to change at will."""
    return shutil.copytree(trained_shop, tmp_path / "shop")


@pytest.fixture(scope="session")
def shop_client(trained_shop, tmp_path_factory):
    """On a copy, since a server writes its log of slates while other tests copy the original."""
    with ExitStack() as stack:
        yield _serve(stack, shutil.copytree(trained_shop, tmp_path_factory.mktemp("served") / "shop"))


@pytest.fixture
def serve():
    """Starts a real server on a data directory, and gives a client."""
    with ExitStack() as stack:
        yield lambda directory, plugins=(): _serve(stack, directory, plugins)


@pytest.fixture
def served(serve, tmp_path):
    """Stores what `fill` takes in tmp_path, trains, serves, and gives a client."""

    def start(events, config="", only=None, plugins=(), **rest):
        (tmp_path / "shortlist.toml").write_text(config)
        with Workspace(tmp_path) as workspace:
            fill(workspace.store, events, **rest)
            train(workspace, PluginRegistry(plugins), only)
        return serve(tmp_path, plugins)

    return start


@pytest.fixture
def shortlist(capsys):
    """Runs a command, and gives its exit code and all that it printed."""

    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, "".join(capsys.readouterr())

    return call


def _serve(stack, directory, plugins=()):
    engine = Engine(stack.enter_context(Workspace(directory)), PluginRegistry(plugins))
    engine.refresh(warm=False)
    return stack.enter_context(Client(stack.enter_context(serve_in_thread(engine)), timeout=120))
