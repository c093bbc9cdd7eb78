from contextlib import ExitStack

import pytest

from shortlist_engine.offline.training.train import train
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace
from tests.consoles import running


@pytest.fixture(scope="session")
def console(trained_shop):
    with running(trained_shop) as console:
        yield console


@pytest.fixture(scope="session")
def titles(shop):
    return dict(shop.items.select("item", "title").iter_rows())


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda directory: stack.enter_context(running(directory))


@pytest.fixture
def console_on(start, tmp_path):
    """Stores what `fill` takes in tmp_path, trains a little, and gives a console."""

    def stored(events, **rest):
        with Workspace(tmp_path) as workspace:
            fill(workspace.store, events, **rest)
            train(workspace, only=["item_knn"])
        return start(tmp_path)

    return stored
