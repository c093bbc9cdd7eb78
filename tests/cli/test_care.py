import json

import pytest


@pytest.fixture
def run(shortlist, tmp_path):
    (tmp_path / "log.csv").write_text("user,item,time\nu,a,2024-01-01\nu,b,2024-02-01\nv,a,2024-03-01\n")

    def call(*arguments):
        return shortlist(*arguments, "--dir", tmp_path / "data")

    call("import", "events", tmp_path / "log.csv")
    return call


def items(run, user):
    return [event["item"] for event in json.loads(run("user-data", user)[1])["events"]]


def test_chosen_events_are_counted_and_then_deleted(run):
    assert run("delete-events", "--all-users", "--until", "2024-01-15", "--dry-run") == (
        0,
        "Dry run: would delete 1 event.\n",
    )
    assert items(run, "u") == ["a", "b"]
    assert run("delete-events", "--user", "u", "--item", "a")[1].startswith("Deleted 1 event.")
    assert (items(run, "u"), items(run, "v")) == (["b"], ["a"])
    assert "--since takes a time" in run("delete-events", "--user", "u", "--since", "yesterday")[1]


def test_an_import_is_listed_and_undone(run):
    [listed] = json.loads(run("imports", "--json")[1])
    assert run("undo-import", listed["id"])[1].startswith("Deleted 3 events.")
    assert "undone" in run("imports")[1] and items(run, "u") == []


def test_a_user_is_forgotten_but_not_in_a_mistyped_directory(run, shortlist, tmp_path):
    code, said = shortlist("forget", "u", "--dir", tmp_path / "dta")
    assert code == 1 and "no store" in said
    assert "2 events" in run("forget", "u")[1] and items(run, "u") == []
