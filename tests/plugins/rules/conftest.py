import shutil

import pytest

from shortlist_engine.offline.training.train import train
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace

DAY = 86_400.0
NOW = 1_700_000_000.0
IDS = "ABCDEFGHIJKL"


@pytest.fixture(scope="package")
def ladder(tmp_path_factory):
    """Items A to L, each a little less popular than the one before. H is a day old and the rest are 100."""
    items = {
        id: {
            "title": f"The {id}",
            "brand": "x" if id in "ABCD" else "y" if id in "EFGH" else "z",
            "aisle": place % 2,
            "tags": ["red", "big"] if id in "AB" else ["red"] if id == "C" else [id.lower()],
            "released": "2020-06-01" if id == "F" else "2010-01-01",
        }
        for place, id in enumerate(IDS)
    }
    events = [
        {"user": f"u{user}", "item": id, "time": NOW - DAY * (100 if user == 0 and id != "H" else 1)}
        for place, id in enumerate(IDS)
        for user in range(30 - place)
    ]
    directory = tmp_path_factory.mktemp("ladder")
    (directory / "shortlist.toml").write_text("[generators.popular]\nhalf_life_days = 1e6\n")
    with Workspace(directory) as workspace:
        fill(workspace.store, events, items)
        train(workspace, only=["popular"])
    return directory


@pytest.fixture
def directory(ladder, tmp_path):
    return shutil.copytree(ladder, tmp_path / "ladder")


@pytest.fixture
def client(directory, serve):
    return serve(directory)


@pytest.fixture
def order(client):
    """The slate as letters, with the rules that `chain` names, in that order, and their parameters."""

    def ask(user=None, k=12, options=None, **chain):
        return "".join(
            item.id for item in client.rank(user, k=k, rules=list(chain), params=chain, **options or {})
        )

    return ask


@pytest.fixture
def ignore(client):
    def record(item, times, days_ago=0):
        shown = {"user": "tired", "item": item, "type": "impression", "time": NOW - DAY * days_ago}
        client.record([shown] * times)

    return record
