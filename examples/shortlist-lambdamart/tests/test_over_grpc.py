"""The installed package, found by its entry point, through the command line and a real server."""

import csv
import subprocess
import sys

import pytest

from shortlist import Client
from shortlist_engine.testing import World

WORLD = World.planted()
CLUB = WORLD.users["user-000"]["club"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    shortlist = [sys.executable, "-m", "shortlist_engine.cli"]
    items = [{"item": id, "category": item["category"]} for id, item in WORLD.items.items()]
    for table, rows in (("events", WORLD.events), ("items", items)):
        with (folder / f"{table}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        subprocess.run([*shortlist, "import", table, file.name, "--dir", folder], check=True)
    subprocess.run(
        [*shortlist, "train", "--only", "item_knn,same_shelf,lambdamart", "--dir", folder], check=True
    )
    serve = [*shortlist, "serve", "--port", "0", "--workers", "1", "--dir", folder]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line.split()[2] for line in server.stdout if line.startswith("Listening on"))
            with Client(address, timeout=60) as client:
                yield client
        finally:
            server.terminate()


def test_the_trees_rank_and_their_contributions_add_up(client):
    whys = client.explain("user-000", rankers=["lambdamart"], k=5)
    assert not whys.warnings
    assert [why.id for why in whys] == [
        item.id for item in client.rank("user-000", rankers=["lambdamart"], k=5)
    ]
    for why in whys:
        assert WORLD.items[why.id]["category"] == CLUB
        assert why.baseline + sum(part.value for part in why.contributions) == pytest.approx(
            why.score, abs=1e-4
        )
        assert {"item_knn", "same_shelf"} & {part.name.partition(".")[0] for part in why.contributions}


def test_a_new_item_is_on_its_shelf_at_once(client):
    client.upsert_items([{"item": "new", "category": CLUB}])
    found = client.generate("user-000", generators=["same_shelf"])
    assert {item.id for item in found if item.sources == ["same_shelf"]} == {
        "new",
        *WORLD.items_of(CLUB),
    } - WORLD.seen_by("user-000")
