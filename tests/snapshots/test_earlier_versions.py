"""Each folder in tests/fixtures is a data directory as a release left it. scripts/fixture.py makes them."""

import shutil
from pathlib import Path

import pytest

from shortlist_engine.serving.engine import Engine
from shortlist_engine.transport import local_client
from shortlist_engine.workspace import Workspace
from tests.repositories import trained

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").iterdir())


@pytest.fixture(params=FIXTURES, ids=lambda path: path.name)
def earlier(request, tmp_path):
    with Workspace(shutil.copytree(request.param, tmp_path / "data")) as workspace:
        yield workspace


def test_every_component_of_an_earlier_version_serves(earlier):
    components = earlier.snapshots.load(earlier.snapshots.active()).manifest.components
    assert len(components) >= 14
    with local_client(Engine(earlier)) as client:
        for name, fitted in components.items():
            pipeline = {"rankers": [], f"{fitted.role}s": [name]}
            slates = [client.rank(f"user-00{number}", k=3, **pipeline) for number in range(1, 7)]
            assert not any(slate.warnings for slate in slates), name
            assert all(len(slate) == 3 for slate in slates) and not all(slate.fallback for slate in slates), (
                name
            )


def test_its_later_writes_hold_and_it_trains_again(earlier):
    with local_client(Engine(earlier)) as client:
        for _ in ("as it was", "trained again"):
            absences = [
                why.absence for why in client.explain(user="newcomer", items=["item-000", "item-001"])
            ]
            assert absences == ["seen", "hidden"]
            # Forgotten, so has seen nothing. The catalogue lacks item-new, which the new training leaves out.
            assert len({*client.rank("user-000", k=100).ids} - {"item-new"}) == 47
            assert client.record([{"user": "newcomer", "item": "item-000", "event_id": "first"}]).skipped == 1
            trained(earlier)
