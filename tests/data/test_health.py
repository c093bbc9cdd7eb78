from pathlib import Path

import polars as pl
import pytest

from shortlist_engine.data.health.tally import Tally
from shortlist_engine.data.records import Event
from shortlist_engine.files import read_events
from shortlist_engine.offline import health
from shortlist_engine.offline.training.train import train
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace

CASES = Path(__file__).parent / "cases"
START = 1_710_000_000
USUAL = [
    Event(f"u{n % 60}", f"i{n % 47}", "view", rating=1.0 + n % 5, time=START + 600.0 * n) for n in range(600)
]
ITEMS = {f"i{n}": {"title": str(n)} for n in range(47)}


@pytest.fixture
def workspace(tmp_path):
    with Workspace(tmp_path) as workspace:
        yield workspace


def lines(report):
    return "\n".join(map(str, report.findings))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("one_rating_typo.csv", "Set aside 1 rating above the scale of 1 to 5. (55)"),
        ("zero_is_unrated.csv", 'Took 115 ratings to mean "not rated". (0)'),
        (
            "future_event.csv",
            "Set aside the date of 1 event, far from the rest, which reach 2024-04-02. (2099-01-01)",
        ),
    ],
)
def test_import_training_and_status_report_the_same_strays(workspace, name, expected):
    events = read_events(CASES / name)[0]
    fill(workspace.store, events)
    reports = [health.of_import(workspace, Tally(events)), health.of_store(workspace)]
    reports += [train(workspace, only=["popular"]).manifest.health, health.of_store(workspace)]
    assert [lines(report) for report in reports] == [expected] * 4


def test_ordinary_data_gives_no_finding(workspace):
    assert health.of_store(workspace).events == 0
    fill(workspace.store, USUAL, ITEMS)
    report = health.of_store(workspace)
    assert (report.events, report.sampled, report.findings) == (600, False, [])


def test_it_lists_what_each_type_was_taken_for(workspace):
    fill(workspace.store, read_events(CASES / "ga4_types.csv")[0])
    fill(workspace.store, [Event("p", "A", "Frobbed")])
    assert [(t.type, t.events, t.taken_for, t.known) for t in health.of_store(workspace).types] == [
        ("purchase", 2, "purchase", True),
        ("frobbed", 1, "view", False),
        ("remove_from_cart", 1, "undoing a cart", True),
        ("view_item_list", 1, "impression", True),
    ]


def test_an_import_is_judged_among_what_is_stored_and_in_any_number_of_parts(workspace):
    fill(workspace.store, USUAL, ITEMS)
    tally = Tally()
    for user in "ab":
        part = pl.DataFrame({"user": [user], "item": [f"SKU:{user}"], "rating": [100]})
        fill(workspace.store, events := read_events(part)[0])
        tally.add(events)
    assert lines(health.of_import(workspace, tally)).splitlines() == [
        "Set aside 2 ratings above the scale of 1 to 5. (100)",
        "The catalogue lacks 2 item ids, named by 2 events; "
        "only the catalogue's items are served. (SKU:a, SKU:b)",
    ]


def test_a_bot_is_named_in_a_live_report_but_not_in_the_snapshot(workspace):
    fill(workspace.store, USUAL + [Event("the-bot", f"i{n % 47}", time=START + n) for n in range(600)])
    assert lines(health.of_store(workspace)) == "One user holds 50% of the events. (the-bot)"
    manifest = train(workspace, only=["popular"]).manifest
    assert lines(manifest.health) == "One user holds 50% of the events."
    assert "the-bot" not in manifest.model_dump_json()


def test_what_changed_since_the_training_shows_at_once_and_at_the_next_one(workspace):
    fill(workspace.store, USUAL, ITEMS)
    train(workspace, only=["popular"])
    fill(workspace.store, [event._replace(item=f"SKU:{event.item}") for event in USUAL[:200]])
    change = "100% of the new events name an item that the catalogue lacks, against 0% at the last training."
    assert change in lines(health.of_store(workspace))
    assert change in lines(train(workspace, only=["popular"]).manifest.health)


def test_a_large_store_is_sampled(workspace, monkeypatch):
    monkeypatch.setattr(health, "_SAMPLE", 200)
    fill(workspace.store, USUAL)
    report = health.of_store(workspace)
    assert report.sampled and 100 <= report.events < 300


def test_the_commands_and_the_server_give_the_report(shortlist, serve, tmp_path):
    importing = ["import", "events", CASES / "one_rating_typo.csv"]
    for command in (importing, ["train", "--only=popular"], ["status"]):
        assert "Set aside 1 rating above the scale" in shortlist(*command, "--dir", tmp_path)[1], command
    [finding] = serve(tmp_path).data_health().findings
    assert (finding.topic, finding.events, finding.examples) == ("ratings", 1, ["55"])
