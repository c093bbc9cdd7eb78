import subprocess
import sys

import pytest

from shortlist_engine.store import open_store


@pytest.fixture
def run(shortlist, tmp_path, monkeypatch):
    """Runs a command in tmp_path, on the data directory `data`."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: shortlist(*arguments, "--dir", "data")


def test_an_import_shows_how_it_read_the_file_and_what_it_stored(run, tmp_path):
    (tmp_path / "a.csv").write_bytes("Ref;movieId;timestamp;note\nzoë;1;86400;x\n".encode("utf-16"))
    code, shown = run("import", "events", "a.csv", "--map", "user=Ref")
    assert code == 0
    for part in ("utf-16", "';'", "zoë", "1970-01-02", "Not used: note", "Stored 1 event."):
        assert part in shown
    assert "Stored 0 events; 1 already stored." in run("import", "events", "a.csv", "--map", "user=Ref")[1]


def test_exported_events_import_back_as_the_same_events(run, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,value,time\n=1+1,-5,-2,1700000000.25\n'x,007,,\n")
    run("import", "events", "a.csv")
    assert run("export", "events", "out.csv")[0] == 0
    assert "'=1+1,'-5,return,,-2" in (tmp_path / "out.csv").read_text()
    assert "Stored 0 events; 2 already stored." in run("import", "events", "out.csv")[1]


def test_an_export_into_a_pipe_holds_only_its_rows(run, tmp_path):
    (tmp_path / "a.csv").write_text("user,item\nu,a\n")
    run("import", "events", "a.csv")
    command = [
        sys.executable,
        "-m",
        "shortlist_engine.cli",
        "export",
        "events",
        "/dev/stdout",
        "--dir",
        "data",
    ]
    piped = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert piped.splitlines()[1:] == ["u,a,,,,,,,,"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("import events absent.csv", "absent.csv: No such file"),
        ("import events . --part b.csv", "found no file to read among: a.csv"),
        ("import items a.csv", "line 3"),
        ("import events a.csv --map user", "NAME=VALUE"),
        ("import events a.csv --baskets --sequences", "not both"),
        ("import items a.csv --kinds user=colour", "kinds.user"),
        ("export events absent/out.csv", "absent/out.csv: No such file"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_exit_code(run, tmp_path, arguments, message):
    (tmp_path / "a.csv").write_text("user,item\nu,a\nu,\n")
    code, shown = run(*arguments.split())
    assert code == 1 and shown.startswith("error: ") and shown.count("\n") == 1
    assert message in shown


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"import {what} a.csv --dry-run" for what in ("events", "items", "users", "links")),
        *("status", "snapshots", "train", "evaluate", "recommend u", "export recommendations out.csv"),
    ],
)
def test_a_command_that_stores_nothing_creates_no_data_directory(run, tmp_path, arguments):
    (tmp_path / "a.csv").write_text("user,item,friend\nu,a,v\n")
    code, shown = run(*arguments.split())
    assert code == 0 or "`shortlist " in shown
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_a_dry_run_knows_the_stored_kinds_and_changes_nothing(run, tmp_path):
    (tmp_path / "a.csv").write_text("item,price\na,1\n")
    (tmp_path / "b.csv").write_text("item,price\nb,low\n")
    run("import", "items", "a.csv")
    assert "is not a number" in run("import", "items", "b.csv", "--dry-run")[1]
    assert "read 1 item and" in run("import", "items", "b.csv", "--dry-run", "--map", "price=_")[1]
    assert "0 users, 1 item," in run("status")[1]


def test_users_text_is_neither_markup_nor_terminal_escapes(run, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,\x1b[2J\n[bold]u[/red],\x1b[31m:smile:,x\n")
    shown = run("import", "events", "a.csv", "--dry-run", "--encoding", "utf-8")[1]
    assert "[bold]u[/red]" in shown and r"\x1b[31m:smile:" in shown and "\x1b" not in shown


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "shortlist_engine.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"numpy", "polars", "grpc", "numba", "pydantic"}


REAL = {
    "events ml-latest-small/ratings.csv": "100,836 events",
    "events ml-latest-small/tags.csv": "3,683 events",
    "items ml-latest-small/movies.csv": "9,742 items",
    "events ml-100k/u.data --columns user,item,rating,time": "100,000 events",
    "items ml-100k/u.item --columns item,title,released": "1,682 items",
    "users ml-100k/u.user --columns user,age,sex,occupation,zip": "943 users",
    "items ml-1m/movies.dat --columns item,title,genres": "3,883 items",
    "users ml-1m/users.dat --columns user,sex,age,occupation,zip": "6,040 users",
    "events ml-1m/sequences.txt --sequences": "999,611 events",
    "events gowalla/test.txt --sequences": "217,242 events",
    "events amazon-beauty/Beauty.txt --sequences": "198,502 events",
    "items amazon-beauty/Beauty_item2attributes.json": "12,101 items",
    "events groceries/groceries.csv --baskets": "43,367 events",
    "items groceries/items.csv --map item=labels": "169 items",
    "events fimi/mushroom.dat --baskets": "186,852 events",
    "events lastfm-hetrec2011/user_artists.dat": "92,834 events",
    "items lastfm-hetrec2011/artists.dat": "17,632 items",
    "links lastfm-hetrec2011/user_friends.dat": "25,434 user links",
    "events online-retail/online_retail.csv.gz": "541,909 events",
}


@pytest.mark.parametrize("command", REAL)
def test_a_public_file_imports_as_it_stands(run, real_data, command):
    kind, name, *flags = command.split()
    assert f"Stored {REAL[command]}." in run("import", kind, real_data / name, *flags)[1]


def test_latin_1_titles_keep_their_accents(run, real_data, tmp_path):
    run("import", "items", real_data / "ml-1m/movies.dat", "--columns", "item,title,genres")
    with open_store(tmp_path / "data") as store:
        film = store.get("item", ["73"])["73"]
    assert film == {"title": "Misérables, Les (1995)", "genres": ["Drama", "Musical"]}
