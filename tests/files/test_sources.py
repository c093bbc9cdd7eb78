import gzip
import io
import random
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import import_attributes, read_events, write_csv

CSV = "user,item,rating\n007,café,4.5\nNA,1e5,3\n"
EXPECTED = [("007", "café", 4.5), ("NA", "1e5", 3.0)]
FRAME = pl.DataFrame(EXPECTED, ["user", "item", "rating"], orient="row")


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


FORMS = {
    "csv": CSV.encode(),
    "tsv": CSV.replace(",", "\t").encode(),
    "parquet": parquet(FRAME),
    "json lines": FRAME.write_ndjson().encode(),
    "json": FRAME.write_json().encode(),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "latin-1": CSV.encode("latin-1"),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_events(events, form, pack):
    assert events(pack(FORMS[form]), name="data [1]*") == EXPECTED


def test_the_report_names_the_encoding(saved):
    assert read_events(saved(FORMS["utf-16"]))[1].encoding == "utf-16"
    assert read_events(saved("user,item\n1,2\n"))[1].encoding == "ascii"


def test_a_given_encoding_overrides_the_detected_one(events):
    assert events("user,item\n1,é\n", encoding="latin-1") == [("1", "Ã©")]


def test_one_accent_after_a_megabyte_of_ascii_is_read_right(events):
    text = "user,item\n" + "1234,5678\n" * 100_000 + "1,café\n"
    assert events(text)[-1] == events(text.encode("cp1252"))[-1] == ("1", "café")


MISLEADING = ["<meta charset=koi8-r>", "\x1b$B$3$s\x1b(B", "~{VPND~}", "+AOk-", "Ã©", "é", "x" * 400]


@settings(max_examples=40)
@given(
    st.lists(
        st.sampled_from(MISLEADING) | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=20)
    )
)
def test_valid_utf8_is_never_misread(tmp_path, parts):
    item = "".join(parts)[:500] or "a"
    write_csv(pl.DataFrame({"user": ["u"], "item": [item]}), tmp_path / "out.csv")
    assert read_events(tmp_path / "out.csv")[0]["item"].to_list() == [item]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "is empty"),
        (b",,\n,,\n", {}, "holds no rows"),
        (gzip.compress(CSV.encode())[:-6], {}, "cut short"),
        (FORMS["parquet"][:-20], {}, "cut short"),
        (b"PK\x03\x04 and so on", {}, "not a zip file"),
        (bytes(range(256)), {}, "--encoding"),
        (FORMS["latin-1"], {"encoding": "utf-8"}, "--encoding"),
        (CSV, {"encoding": "klingon"}, "unknown encoding"),
        ('{"user":1,"item":2}\n\n{"user":1,\n', {}, "line 3: this is not a valid JSON object"),
        ('{"user":1,"item":2,"rating":3}\n{"user":1,"item":2,"rating":true}', {}, "line 2: rating 'true'"),
        ('[\n{"user":1,"item":2}\n{}]', {}, "line 3: this is not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(events, content, options, message):
    with pytest.raises(InvalidInput, match=message):
        events(content, **options)


def test_text_that_starts_as_a_zlib_stream_does_is_still_text(events):
    assert events("x^2,a\nu,b\n", columns=["user", "item"]) == [("x^2", "a"), ("u", "b")]


@pytest.mark.parametrize(
    ("last", "event"),
    [
        ('{"user":"v","item":"b","rating":4}', ("v", "b", 4.0)),
        ('{"user":"v","item":"b","r\\u0061ting":4}', ("v", "b", 4.0)),
        ('{"user":"v","item":["b"]}', ("v", "b")),
    ],
)
def test_a_field_or_a_list_that_first_turns_up_late_in_json_lines_is_read(events, last, event):
    assert events('{"user":"u","item":"a"}\n' * 500 + last)[-2:] == [("u", "a"), event]


def test_json_ids_are_never_rounded(events):
    lines = '{"user":1,"item":9007199254740993}\n{"user":"007","item":2.5}\n'
    assert events(lines) == [("1", "9007199254740993"), ("007", "2.5")]


def test_a_pandas_frame_keeps_whole_ids_gaps_and_zones(events):
    frame = pd.DataFrame(
        {
            "user": [17850, None],
            "item": pd.Categorical(["a", "b"]),
            "rating": [4.0, None],
            "time": pd.to_datetime(["2024-01-01 01:00", None]).tz_localize("Europe/Paris"),
            "group": ["g", "h"],
        }
    )
    midnight = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
    assert events(frame) == [("17850", "a", 4.0, midnight, "g"), ("guest-h", "b", "h")]


def test_a_float_too_large_to_be_an_exact_id_is_refused(events):
    with pytest.raises(InvalidInput, match=r"row 2: item .* too large"):
        events(pl.DataFrame({"user": [1, 2], "item": [1.0, 1e17]}))


FRAGMENTS = [*",;|\t \"\n\r:{}[]'é1a", "user,item", "time", "rating", "1,5", "01/02/2024", "::", '{"item":']


@settings(max_examples=40)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25), st.sampled_from([None, "baskets", "sequences"]))
def test_any_text_is_read_or_refused_and_never_crashes(events, parts, lines):
    try:
        rows = events("".join(parts), lines=lines)
    except InvalidInput as error:
        assert "data.csv" in str(error)
    else:
        assert all(row[0] and row[1] for row in rows)


def damaged(content, rng):
    """With a few stretches cut out, doubled or replaced."""
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 1, 3, 20])
        noise = rng.choice(
            [*FRAGMENTS, "null", "[]", "{}", "[1]", '{"a":1}', "-1", "1e999", "\\", "\\ud800", "<a>", "\0"]
        )
        content = content[:start] + rng.choice([b"", content[start:end] * 2, noise.encode()]) + content[end:]
    return content


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_export_is_read_or_refused_and_never_crashes(saved, store, seed):
    rng = random.Random(seed)
    samples = sorted(path for path in Path(__file__).with_name("exports").glob("[!.]*.*"))
    for sample in rng.sample(samples, 25):
        path = saved(damaged(sample.read_bytes(), rng))
        with suppress(InvalidInput):
            assert not read_events(path)[0]["item"].has_nulls()
        with suppress(InvalidInput):
            report = import_attributes(store, "item", path)
            assert report.stored <= report.read
