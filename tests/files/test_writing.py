import csv

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from shortlist_engine.data.records import Event
from shortlist_engine.files import read_events, write_csv
from shortlist_engine.store.frames import EVENT_SCHEMA

AWKWARD = [
    "=1+1",
    "-5",
    "+1",
    "@x",
    "'x",
    "'=x",
    "''-",
    "007",
    "1e5",
    "NA",
    " a ",
    " =x",
    "\t",
    "a;=b",
    '"',
    "a\r\nb",
]
IDS = st.sampled_from(AWKWARD) | st.text("=-'\" ,;|\t\r\n\\aé1\u00a0", min_size=1, max_size=6)
NUMBERS = st.none() | st.floats(-1e15, 1e15)
TIMES = st.none() | st.floats(1e8, 4e9)
EVENTS = st.builds(Event, IDS, IDS, st.none() | IDS, NUMBERS, NUMBERS, TIMES, *[st.none() | IDS] * 3, NUMBERS)


@settings(max_examples=40)
@given(st.lists(EVENTS, max_size=5))
@example([Event(id_, id_, value=-5.0) for id_ in AWKWARD])
@example([Event("1.0", "2.0")])
def test_an_export_imports_back_unchanged(tmp_path, events):
    write_csv(pl.DataFrame(list(map(tuple, events)), EVENT_SCHEMA, orient="row"), tmp_path / "out.csv")
    assert read_events(tmp_path / "out.csv")[0].rows() == events


@pytest.mark.parametrize("separator", ",;\t")
def test_no_text_becomes_a_formula(tmp_path, separator):
    write_csv(pl.DataFrame({"=name": AWKWARD}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert len(cells) == len(AWKWARD) + 1
    assert not [cell for cell in cells if cell.lstrip(" ").startswith(tuple("=+-@\t\r"))]


def test_frames_share_one_header_and_numbers_stay_numbers(tmp_path):
    frame = pl.DataFrame({"items": [["a", "b"]], "rank": [1], "score": [-0.5]})
    assert write_csv(iter([frame.clear(), frame, frame]), tmp_path / "out.csv") == 2
    assert (tmp_path / "out.csv").read_text() == "items,rank,score\na|b,1,-0.5\na|b,1,-0.5\n"


def test_a_gzipped_export_imports_back(tmp_path):
    write_csv([pl.DataFrame({"user": ["u"], "item": [item]}) for item in "ab"], tmp_path / "out.csv.gz")
    assert (tmp_path / "out.csv.gz").read_bytes().startswith(b"\x1f\x8b")
    assert read_events(tmp_path / "out.csv.gz")[0]["item"].to_list() == ["a", "b"]


def test_a_failed_export_leaves_the_old_file_alone(tmp_path):
    def frames():
        yield pl.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_csv(frames(), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "out.csv").touch(0o600)
    write_csv(pl.DataFrame({"a": [1]}), path)
    assert path.stat().st_mode & 0o777 == 0o600
