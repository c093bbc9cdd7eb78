"""JSON Lines, and whole JSON documents: an array of objects, or an object from each id to its attributes."""

import json
from typing import Any

import polars as pl

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import records
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.table import Table

_SAMPLE_LINES = 100
_MEMBER = r'\s*(?:"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*)\s*'
_ARRAY = rf"^\[(?:{_MEMBER}(?:,{_MEMBER})*)?\]$"


def read_json(text: str, options: ImportOptions, report: Report) -> Table:
    rows = records.lines(text).select(place="line", text=pl.col("record").str.strip_chars())
    rows = rows.filter(pl.col("text") != "")
    # A document that spans lines leaves its first line open.
    if rows["text"].head(2).str.contains(r"^\{.*\}$").any() and len(rows) > 1 and rows["text"][0] != "[":
        report.format, unit = "JSON Lines", "line"
    else:
        report.format, unit = "JSON", "entry"
        entries = pl.Series("text", [json.dumps(entry) for entry in _entries(text, report.source)], pl.String)
        rows = entries.to_frame().with_row_index("place", 1)
    if rows.is_empty():
        raise InvalidInput(f"{report.source} holds no rows")

    objects = rows["text"]
    whole = objects.str.starts_with("{") & objects.str.ends_with("}")
    try:
        frame = _columns(objects, whole)
    except pl.exceptions.ComputeError:
        whole &= objects.str.json_path_match("$").is_not_null()  # slow, but it finds the lines at fault
        frame = _columns(objects, whole)
    if not frame.width:
        raise InvalidInput(
            f"{report.source}: {unit} {rows['place'][0]}: this is not a JSON object with fields"
        )
    table = Table(frame, options, report, rows["place"], unit)
    table.reject(~whole, "this is not a valid JSON object")
    return table


def arrays_in(cells: pl.Series) -> pl.Series | None:
    """Lists for the cells whose text is a JSON array, and null for the others. None if no cell's is."""
    if cells.dtype != pl.String or not (likely := cells.str.contains(_ARRAY)).any():
        return None
    arrays = cells.set(~likely.fill_null(False), None).str.json_path_match("$")
    return arrays.str.json_decode(pl.List(pl.String)) if arrays.count() else None


def _columns(objects: pl.Series, whole: pl.Series) -> pl.DataFrame:
    joined = objects.zip_with(whole, pl.Series(["{}"])).str.join("\n").cast(pl.Binary).item()
    # To infer from every line takes three times as long as to read it. Mostly the first ones say it all.
    schema = pl.scan_ndjson(joined, infer_schema_length=_SAMPLE_LINES).collect_schema()
    if not objects.str.contains(_flat_object(schema.names())).all():
        schema = pl.scan_ndjson(joined, infer_schema_length=None).collect_schema()
    # Single values are read as text, so that one of the wrong type is a bad row and no id is rounded.
    types = {name: dtype if dtype.is_nested() else pl.String for name, dtype in schema.items()}
    return pl.read_ndjson(joined, schema=types) if types else pl.DataFrame()


def _flat_object(names: list[str]) -> str:
    """The pattern of an object with no other fields than these, and neither a list nor an object in it."""
    name = "|".join(map(pl.escape_regex, names))
    return rf"""^\{{(?: *"(?:{name})" *:(?: *"(?:[^"\\]|\\.)*" *|[^"\[{{,]+),?)*\}}$"""


def _entries(text: str, source: str) -> list[Any]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{source}: line {error.lineno}: this is not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InvalidInput(f"{source}: the JSON is nested too deeply, or holds a huge number") from None
    if isinstance(document, list):
        return document
    if not all(isinstance(value, list | dict) for value in document.values()):
        return [document]
    match list(document.values()):
        case [[dict(), *_] as wrapped]:  # {"items": [{...}, {...}]}
            return list(wrapped)
    return [
        {**value, "id": key} if isinstance(value, dict) else {"id": key, "tags": value}
        for key, value in document.items()
    ]
