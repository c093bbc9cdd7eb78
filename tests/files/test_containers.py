import bz2
import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import uuid
import zipfile
from datetime import datetime
from decimal import Decimal

import fsspec
import polars as pl
import pytest
import xlsxwriter

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import containers, import_attributes, import_events, read_events

CSV = b"user,item\nu,a\n"


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(
        buffer := io.BytesIO(), {"default_date_format": "dd/mm/yy", "constant_memory": False}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(*at if isinstance(at, tuple) else (at, 0), row)
    return buffer.getvalue()


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


PACKS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": containers.zstd.compress,
    "zip": lambda data: zipped({"README.txt": "hello", "__MACOSX/._a.csv": "x", "a.csv": data}),
}


@pytest.mark.parametrize("pack", PACKS)
def test_a_packed_file_is_read_whole_and_refused_if_cut_short(events, pack):
    assert events(PACKS[pack](CSV)) == [("u", "a")]
    with pytest.raises(InvalidInput, match="cut short"):
        events(PACKS[pack](CSV)[:-6])


def test_files_with_other_columns_are_a_question(events):
    archive = zipped(
        {"x/a.csv": CSV, "x/b.csv.gz": gzip.compress(CSV), "x/titles.csv": "item,title\na,Tea\n"}
    )
    with pytest.raises(InvalidInput, match=r"x/titles.csv: .*--part"):
        events(archive)
    assert events(archive, part="?.csv*") == [("u", "a")] * 2


def test_parts_may_be_empty_and_json_parts_may_differ_in_their_fields(events):
    lines = {f"{name}.json": json.dumps({"user": "u", "item": "a", name: 2}) for name in ("rating", "value")}
    assert events(zipped({"0.json.gz": gzip.compress(b""), **lines})) == [("u", "a", 2)] * 2


def test_a_bad_row_in_the_last_part_stores_nothing_and_is_named(store, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    (folder / "1.csv").write_bytes(CSV)
    (folder / "2.csv").write_bytes(CSV + b"u,\n")
    with pytest.raises(InvalidInput, match=r"parts: 2.csv: line 3: 'item' is empty"):
        import_events(store, folder)
    assert store.counts()["events"] == 0


def test_a_workbook_keeps_ids_and_dates_and_asks_which_sheet(events):
    rows = [["Orders"], [], ["user", "item", "date"], [17850, "007", datetime(1970, 1, 2, 0, 1)]]
    assert events(workbook(orders=rows, empty=[])) == [("17850", "007", 86460)]
    with pytest.raises(InvalidInput, match="--part 'a' or --part 'b'"):
        events(both := workbook(a=[["x"]], b=rows))
    assert events(both, part="b") == [("17850", "007", 86460)]
    with pytest.raises(InvalidInput, match="rounded"):
        events(workbook(a=[["user", "item"], [1, 12345678901234567]]))


def test_parquet_ids_of_any_type_are_text_and_a_map_is_left_out(events, saved, store):
    id_ = uuid.UUID(int=2**127 + 5)
    frame = pl.DataFrame(
        [
            pl.Series("user", [Decimal(17850)], pl.Decimal(38, 9)),
            pl.Series("item", [b"mug"]),
            pl.Series("group", [id_.bytes]).ext.to(pl.Extension("arrow.uuid", pl.Binary)),
            pl.Series("extra", [{"a": "b"}], pl.Map(pl.String, pl.String)),
        ]
    )
    assert events(parquet(frame)) == [("17850", "mug", str(id_))]
    assert "extra" in import_attributes(store, "item", saved(parquet(frame))).unused


def test_a_folder_in_object_storage_is_read(monkeypatch):
    endpoint = os.environ.get("SHORTLIST_TEST_S3") or pytest.skip("run `make test-cluster` for this")
    for name, value in {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test-secret",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    system, bucket = fsspec.filesystem("s3"), f"exports-{uuid.uuid4().hex}"
    system.mkdir(bucket)
    system.pipe(f"{bucket}/orders/type=view/0.csv.gz", gzip.compress(CSV))
    system.pipe(f"{bucket}/orders/type=buy/0", parquet(pl.read_csv(CSV)))
    system.pipe(f"{bucket}/orders.zip", zipped({"a.csv": CSV}))
    assert read_events(f"s3://{bucket}/orders")[0]["type"].to_list() == ["buy", "view"]
    assert read_events(f"s3://{bucket}/orders.zip")[0]["item"].to_list() == ["a"]
    with pytest.raises(InvalidInput, match="found no file"):
        read_events(f"s3://{bucket}/absent")


def test_a_url_is_read_and_its_password_never_shown():
    fsspec.filesystem("memory").pipe("/exports/a.csv", CSV)
    assert read_events("memory://exports/a.csv")[0]["item"].to_list() == ["a"]
    with pytest.raises(InvalidInput) as error:
        read_events("memory://me:hun@ter2@exports/absent?token=hunter3")
    assert "hun" not in str(error.value) and "ter2" not in str(error.value)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(containers, "PIECE_BYTES", 512)


ROWS = [{"user": f"ü{i}", "item": f'a\n"{i}",\nb', "value": i} for i in range(60)]
FRAME = pl.DataFrame(ROWS)


@pytest.mark.parametrize(
    "content",
    [
        FRAME.write_csv(),
        FRAME.write_csv().encode("utf-16"),
        FRAME.write_ndjson(),
        json.dumps(ROWS, indent=1),
        json.dumps({"n": 1, "rows": ROWS}),
    ],
    ids=["csv", "utf-16", "json lines", "json", "wrapped json"],
)
def test_where_blocks_are_cut_changes_nothing(small_blocks, events, content):
    assert events(content) == FRAME.rows()


def test_a_late_block_settles_a_doubt_in_the_first(small_blocks, events):
    rows = events("user;item;value;time\n" + "u;a;1.234;02/01/1970\n" * 60 + "u;a;0,5;31/01/1970\n")
    assert rows[0] == ("u", "a", 1234, 86400) and len(rows) == 61


def test_a_late_block_cannot_change_the_order_of_dates(small_blocks, events):
    with pytest.raises(InvalidInput, match="line 62: time '01/31/1970'"):
        events("user,item,time\nu,a,31/01/1970\n" + "u,a,1970-01-01\n" * 59 + "u,a,01/31/1970\n")


def test_baskets_and_attributes_are_read_across_blocks(small_blocks, events, column):
    assert len({row[0] for row in events("milk,bread\n" * 150, lines="baskets")}) == 150
    kind, values = column("item,zip\n" + "".join(f"{i},90210\n" for i in range(150)) + "x,02134\n")
    assert (kind, values[-1]) == ("text", "02134")
    with pytest.raises(InvalidInput, match="line 152: price"):
        column("item,price\n" + "".join(f"{i},90210\n" for i in range(150)) + "x,1O\n")


def lines(count, make):
    return "".join(json.dumps(make(i)) + "\n" for i in range(count)).encode()


def nested(depth):
    return b'{"user":"u","item":"a","x":' + b'{"a":' * depth + b"1" + b"}" * depth + b"}\n"


ENTITIES = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
HOSTILE = {
    "own keys": (lambda: lines(20_000, lambda i: {"user": "u", "item": i, "x": {f"k{i}": 1}}), "20000"),
    "own keys of items": (lambda: lines(20_000, lambda i: {"item": i, "x": {f"k{i}": 1}}), "--map 'x=_'"),
    "nested": (lambda: nested(400) * 2, "nested too deeply"),
    "nested document": (lambda: b"[" * 9_000_000, "nested too deeply"),
    "long key": (
        lambda: lines(2, lambda i: {"user": 1, "item": 1, "k" * 10**6: dict.fromkeys(range(10**5))}),
        "nested",
    ),
    "gzip of rows": (
        lambda: gzip.compress(b"user,item\n") + gzip.compress(b"u,a\n" * 250_000) * 300,
        "unpacks",
    ),
    "gzip of one line": (lambda: gzip.compress(b"a" * 10**6) * 300, "over"),
    "bzip2 of blank lines": (lambda: bz2.compress(CSV) + bz2.compress(b"\n" * 10**6) * 300, "unpacks"),
    "zip": (lambda: zipped({f"{i}.csv": CSV + b"u,a\n" * 10**6 for i in range(12)}), "unpacks"),
    "wide header": (lambda: b"user,item" + b",x" * 990 + b"\n" + b"a,b\n" * 500_000, "fewer than"),
    "far cell": (lambda: workbook(a={0: ["user", "item"], (1_000_000, 90): ["x"]}), "too large"),
    "entities": (
        lambda: f'<?xml version="1.0"?><!DOCTYPE r [<!ENTITY e0 "ha">{ENTITIES}]><r>&e9;</r>',
        "XML",
    ),
    "deep xml": (lambda: b"<rss>" + b"<a>" * 3_000_000, "depth"),
    "parquet": (lambda: parquet(pl.select(user=pl.repeat(1, 5_000_000), item=1)), "number of rows"),
}
READ_ALL = """
import pathlib, sys
from shortlist_engine import errors, files, store
store = store.open_store(sys.argv[1] + "-store")
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        if "items" in path.name:
            report = files.import_attributes(store, "item", path, files.ImportOptions(dry_run=True))
        else:
            report = files.read_events(path)[1]
        print(f"{path}: {report.read}")
    except errors.InvalidInput as error:
        print(error)
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_small_file_that_would_fill_the_memory_is_read_or_refused_within_a_gigabyte(saved, tmp_path):
    for name, (make, _) in HOSTILE.items():
        saved(make(), name)
    *said, peak_kb = subprocess.check_output(
        [sys.executable, "-c", READ_ALL, tmp_path], text=True
    ).splitlines()
    for name, line in zip(sorted(HOSTILE), said, strict=True):
        assert HOSTILE[name][1] in line.partition(f"/{name}:")[2], line
    assert int(peak_kb) < 1_000_000
