"""From a caller's requests and events to the results, through real servers."""

import json
from collections import Counter, defaultdict
from contextlib import ExitStack
from random import Random

import pytest

from shortlist import Client, InvalidArgument
from shortlist_engine.cli.simulating import show_simulated_week
from shortlist_engine.errors import OutOfSpace
from shortlist_engine.serving import slates
from shortlist_engine.serving.engine import Engine
from shortlist_engine.transport import local_client
from shortlist_engine.workspace import Workspace
from tests.servers import address, client, directory, engine, eventually, server_process, start

__all__ = ["address", "client", "directory", "engine", "start"]

TRIAL = """
[experiments.trial]
variants = { control = "default", other = "fast" }
"""
FIGURES = ("slates", "clicked_slates", "purchases", "revenue")


def slates_by_row(client):
    return {(row.pipeline, row.placement): row.slates for row in client.results().rows}


def test_the_report_equals_the_counts_of_simulated_shoppers_on_two_workers(directory, shortlist):
    (directory / "shortlist.toml").write_text(TRIAL)
    random, expected, groups, buyers = Random(0), defaultdict(Counter), defaultdict(set), set()
    with server_process(directory, "--workers=2") as server, ExitStack() as stack:
        clients = [stack.enter_context(Client(server.address, timeout=120)) for _ in range(8)]
        for _ in range(400):
            user, placement = str(random.randrange(90)), random.choice(["home", "cart"])
            slate = random.choice(clients).rank(user, k=3, placement=placement, allow_repeats=True)
            groups[slate.variant].add(user)
            counts = expected[{"control": "default", "other": "fast"}[slate.variant], placement]
            taken = random.sample(slate.ids, random.choice([0, 0, 1, 2]))
            counts.update(slates=1, clicked_slates=int(bool(taken)))
            for item in taken:
                events = [{"type": "click"}]
                if random.random() < 0.3:
                    quantity, price = random.randint(1, 3), random.randint(1, 99) / 4
                    returned = int(random.random() < 0.3)
                    events += [
                        {"type": "purchase", "value": quantity, "price": price},
                        *[{"type": "refund"}] * returned,
                    ]
                    counts.update(purchases=1, revenue=(quantity - returned) * price)
                    buyers.add(user)
                named = {"user": user, "item": item, "recommendation_id": slate.recommendation_id}
                random.choice(clients).record([named | event for event in events])
        eventually(lambda: sum(row.slates for row in clients[0].results().rows) == 400)
    report = json.loads(shortlist("results", "--json", "--dir", directory)[1])

    found = {(row["pipeline"], row["placement"]): [row[name] for name in FIGURES] for row in report["rows"]}
    assert found == {key: [counts[name] for name in FIGURES] for key, counts in expected.items()}
    assert report["unmatched_events"] == report["dropped_slates"] == 0
    assert not groups["control"] & groups["other"]
    trial = report["experiments"]["trial"]
    assert (trial["metric"], trial["winner"]) == ("conversion", None) and "Too few" in trial["verdict"]
    for variant in trial["variants"]:
        users = groups[variant["name"]]
        assert (variant["users"], variant["mean"]) == (len(users), len(users & buyers) / len(users))


def test_only_serving_counts_and_an_override_counts_apart(client, directory):
    client.rank("0", placement="home")
    client.rank_many(["0", "1"], placement="mail")
    client.page("0", rows=[{"k": 2}, {"pipeline": "fast", "k": 2}], placement="home")
    client.generate("0")
    client.rank("0", generators=["popular"], placement="home")
    client.explain("0")
    with Workspace(directory) as workspace, local_client(Engine(workspace)) as local:
        local.rank("0")
    expected = {("default", "home"): 2, ("default", "mail"): 2, ("fast", "home"): 1, ("default", ""): 1}
    eventually(lambda: slates_by_row(client) == expected | {("default+overrides", "home"): 1})
    assert sum(row.slates for row in client.results(days=2).days) == 7
    for bad in ("x" * 65, "a\nb"):
        with pytest.raises(InvalidArgument, match="placement"):
            client.rank("0", placement=bad)


def test_guests_are_split_by_session_and_a_request_with_no_id_or_an_override_is_not(start):
    with Client(start(TRIAL)[0], timeout=120) as client:
        variants = [client.rank(history=["tent0"], session=f"s{n}").variant for n in range(20)]
        assert variants == [client.rank(session=f"s{n}").variant for n in range(20)]
        assert set(variants) == {"control", "other"}
        assert not client.rank(history=["tent0"]).variant and not client.rank("0", rankers=[]).variant
        client.record([{"user": "s0", "item": "pan0", "type": "click"}])
        eventually(lambda: sum(each.users for each in client.results().experiments["trial"].variants) == 20)
        trial = client.results().experiments["trial"]
        assert trial.metric == "clicks" and round(sum(each.mean * each.users for each in trial.variants)) == 1


def test_a_misspelt_variant_fails_no_call_and_is_told(start, directory):
    with Client(start(TRIAL.replace("fast", "fats"))[0], timeout=120) as client:
        assert not any(client.rank(str(user)).variant for user in range(8))
        assert "unknown pipeline 'fats'" in client.status().problems["experiments"]
        (directory / "shortlist.toml").write_text(TRIAL)
        eventually(lambda: client.rank("0").variant)
        (directory / "shortlist.toml").write_text(TRIAL.replace("fast", "slow"))
        eventually(lambda: "unknown pipeline 'slow'" in str(client.status().problems))
        assert client.rank("0").variant


def test_a_full_disk_stops_the_log_and_not_the_answers(client, engine, monkeypatch):
    def full(*_):
        raise OutOfSpace("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(engine.workspace.store.slates, "append", full)
        patch.setattr(slates, "_BUFFERED_ITEMS", 12)
        assert all(len(client.rank("0", k=3)) == 3 for _ in range(10))
        eventually(lambda: "disk is full" in client.status().problems.get("slate_log", ""))
    eventually(lambda: "slate_log" not in client.status().problems)
    results = client.results()
    assert (results.rows[0].slates, results.dropped_slates) == (3, 7)


def test_the_demos_week_is_labelled_as_simulated_and_fills_the_results(shop, shop_copy, shortlist, capsys):
    show_simulated_week(shop_copy, shop)
    assert "SIMULATED" in capsys.readouterr().out
    report = json.loads(shortlist("results", "--json", "--dir", shop_copy)[1])
    assert all(row["placement"].startswith("simulated") and row["revenue"] for row in report["rows"])
    assert len({row["day"] for row in report["days"]}) >= 7
    assert report["experiments"]["simulated"]["winner"] == "personal"
