"""Nested records laid out as columns: JSON Lines, JSON, XML feeds, and the rows of a database."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, starmap
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

import polars as pl

from shortlist_engine import limits
from shortlist_engine.errors import quoted
from shortlist_engine.files import records
from shortlist_engine.files.containers import blocks
from shortlist_engine.files.headers import EVENTS, UNUSED, Layout, spells, squeezed
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.table import Table, bytes_text

_DEPTH = 32
_ANY_FIELDS = 64  # of events and links. Past these, a field is kept only if its name suggests a role.
_CELLS = 1_000_000  # in one block
_XML_RECORDS = {"item", "entry", "product", "offer"}
# A comment, or one of the first two lines whole. A document that spans lines leaves them open.
_LINES = re.compile(r"\s*+(?:[#/]|\{.*\}\s*\n\s*\S|\{.*\n\{.*\}\s*(?:\n\{|$))")
_OPENING = re.compile(r"\s*(?:(\[|\{[^\[\]]*:\s*\[(?=\s*\{))|\{)")
_GAP = re.compile(r"[\s,:]*")

Row = dict[str, object]


class Flattener:
    """Makes tables of records. A nested field is the column `outer.inner`."""

    def __init__(self, layout: Layout, options: ImportOptions, report: Report, unit: str) -> None:
        self._layout, self._options, self._report, self._unit = layout, options, report, unit
        self._names: dict[str, None] = {}  # the columns so far
        self._dropped = {squeezed(name) for name, column in options.map.items() if column in UNUSED}
        self._mapped = {squeezed(column) for column in options.map.values()}
        self._is_item = lru_cache(1 << 12)(lambda name: bool(layout.matches("item", [name], options.map)))
        self._of_attributes = layout.name in ("item", "user")

    def tables(self, entries: Iterable[tuple[int, object]]) -> Iterator[Table]:
        """From records and their places. Text in place of a record says what is wrong with it."""
        rows: list[tuple[int, Row, str | None]] = []
        for place, entry in entries:
            found, fault = [Row()], entry if isinstance(entry, str) else "this is not a JSON object"
            if isinstance(entry, dict):
                with suppress(RecursionError):
                    fault = "this is nested too deeply"
                    found, fault = self._rows(entry), ""
            for row in found:
                rows.append((place, row, fault or None))
                if len(rows) * (len(self._names) + 8) > _CELLS:
                    yield self._table(rows)
                    rows = []
        if rows:
            yield self._table(rows)

    def table(self, frame: pl.DataFrame, places: pl.Series) -> Table:
        self._names |= dict.fromkeys(frame.columns)
        blank = pl.repeat(None, len(frame), dtype=pl.String, eager=True)
        frame = pl.DataFrame({name: frame.get_column(name, default=blank) for name in self._names})
        return Table(frame, self._options, self._report, places, self._unit)

    def lists_items(self, name: str, fields: Iterable[str]) -> bool:
        """Whether objects with these fields, in a list of this name, are an event's items."""
        prefix = name[: name.rfind(".") + 1]
        return any(self._is_item(f"{name}.id" if key == "id" else prefix + key) for key in fields)

    def _table(self, entries: list[tuple[int, Row, str | None]]) -> Table:
        places, rows, faults = zip(*entries, strict=True)
        if not self._names:
            raise self._report.error(f"{self._unit} {places[0]}: {faults[0] or 'this has no fields'}")
        frame = pl.DataFrame({name: _column([row.get(name) for row in rows]) for name in self._names})
        table = self.table(frame, pl.Series(places))
        for fault in dict.fromkeys(filter(None, faults)):
            table.reject(pl.Series(faults) == fault, fault)
        return table

    def _rows(self, entry: Row) -> list[Row]:
        """One row or, for an event with a list of items, one for each."""
        row, lines = Row(), list[Row]()
        self._flatten(entry, "", row, lines, 0)
        if lines:
            # An order's own amounts are totals. Long text is no id, and would be copied for each line.
            cut = slice(limits.ID_LENGTH + 1)
            row = {
                k: v[cut] if isinstance(v, str) else v
                for k, v in row.items()
                if not _is_amount(k) and not isinstance(v, list)
            }
        return [row | line for line in lines] or [row]

    def _flatten(self, entry: Row, prefix: str, row: Row, lines: list[Row] | None, depth: int) -> None:
        if depth > _DEPTH or len(prefix) > limits.ID_LENGTH:
            raise RecursionError
        for key, value in entry.items():
            # MongoDB wraps a value in its type, as in {"$oid": "65f"}.
            name = prefix[:-1] if prefix and key[:1] == "$" and len(entry) == 1 else prefix + key
            if isinstance(value, dict):
                if not (self._of_attributes and self._dropped and squeezed(name) in self._dropped):
                    self._flatten(value, name + ".", row, lines, depth + 1)
            elif isinstance(value, list) and any(isinstance(member, dict | list) for member in value):
                if lines == [] and self._layout is EVENTS:
                    lines += self._lines(value, prefix, name, depth)
            elif name in self._names or self._admit(name):
                row[name] = value

    def _lines(self, members: list[object], prefix: str, name: str, depth: int) -> Iterator[Row]:
        """The members of a list of items. Their fields take the place of the list."""
        objects = [member for member in members if isinstance(member, dict)]
        if objects and self.lists_items(name, objects[0]):
            # These describe the item, and must not replace the event's.
            describing = ("id", "name") if spells(name, "*events *actions") else ("id", "name", "type")
            for member in objects:
                line = Row()
                own = {key: member[key] for key in describing if key in member}
                rest = {key: value for key, value in member.items() if key not in own}
                self._flatten(own, name + ".", line, None, depth + 1)
                self._flatten(rest, prefix, line, None, depth + 1)
                yield line

    def _admit(self, name: str) -> bool:
        any_field = self._of_attributes or len(self._names) < _ANY_FIELDS
        if not (any_field or self._layout.knows(name) or squeezed(name) in self._mapped):
            return False
        if len(self._names) > limits.ATTRIBUTES:
            mend = f"leave out those not needed, as with --map {quoted(name.partition('.')[0] + '=_')}"
            raise self._report.error(f"it has over the limit of {limits.ATTRIBUTES:,} fields; {mend}")
        self._names[name] = None
        return True


@lru_cache(1 << 12)
def _is_amount(name: str) -> bool:
    return spells(name.rpartition(".")[2], "*(value|price|total|revenue|quantity) qty weight count sales")


def _column(cells: list[object]) -> pl.Series:
    """Text, so that a value of the wrong type is a bad row and no id is rounded; or lists."""
    if list not in (types := set(map(type, cells))):
        return pl.Series(cells if types <= {str, type(None)} else list(map(_text, cells)), dtype=pl.String)
    lists = [cell if cell is None or isinstance(cell, list) else [cell] for cell in cells]
    if set(map(type, chain.from_iterable(filter(None, lists)))) - {int} == {float}:
        return pl.Series(lists, dtype=pl.List(pl.Float64), strict=False)
    return pl.Series([cell and list(map(_text, cell)) for cell in lists], dtype=pl.List(pl.String))


def _text(cell: object) -> str | None:
    if cell is None or cell != cell:  # Python writes NaN for no value
        return None
    if isinstance(cell, bytes | bool):
        return bytes_text(cell) if isinstance(cell, bytes) else str(cell).lower()
    return cell if isinstance(cell, str) else re.sub(r"\.0+$", "", str(cell))


def json_tables(
    pieces: Iterator[str], layout: Layout, options: ImportOptions, report: Report
) -> Iterator[Table]:
    head = next(pieces)
    pieces = chain([head], pieces)
    if not _LINES.match(head):
        report.format, flattener = "JSON", Flattener(layout, options, report, "entry")
        entries = (entry if isinstance(entry, dict) else None for entry in _entries(pieces, layout, report))
        yield from flattener.tables(enumerate(entries, 1))
        return
    report.format, flattener = "JSON Lines", Flattener(layout, options, report, "line")
    for before, text in blocks(pieces, report):
        rows = records.lines(text, before).with_columns(pl.col("record").str.strip_chars())
        rows = rows.filter(pl.col("record").str.contains("^[^#/]"))
        if (frame := _flat(rows["record"])) is not None:
            yield flattener.table(frame, rows["line"])
        else:
            yield from flattener.tables(zip(rows["line"], map(_parsed, rows["record"]), strict=True))


def _parsed(line: str) -> object:
    try:
        return entry if isinstance(entry := json.loads(line), dict) else None
    except json.JSONDecodeError as error:
        return f"this is not a valid JSON object ({error.msg.removesuffix(' at')})"
    except (RecursionError, ValueError):
        return "this is nested too deeply, or holds a huge number"


def _flat(lines: pl.Series) -> pl.DataFrame | None:
    """Lines that hold no list or object, and no field that the first ones lack. Polars reads those faster."""
    first = (entry for entry in map(_parsed, lines.head(100)) if isinstance(entry, dict))
    names = {name: pl.String for entry in first for name in entry if len(name) <= limits.ID_LENGTH}
    with suppress(pl.exceptions.ComputeError, UnicodeError):
        name = "|".join(map(pl.escape_regex, names))
        flat = rf"""^\{{(?: *"(?:{name})" *:(?: *"(?:[^"\\]|\\.)*" *|[^"\[{{,]+),?)*\}}$"""
        if (
            0 < len(names) <= min(_ANY_FIELDS, 4 * _CELLS / (len(lines) + 1))
            and lines.str.contains(flat).all()
        ):
            return pl.read_ndjson(lines.str.join("\n").cast(pl.Binary).item(), schema=names)
    return None


def _entries(pieces: Iterator[str], layout: Layout, report: Report) -> Iterator[object]:
    """Of an array, of an object around one, or of an object from each id to its attributes."""
    text, more, before = next(pieces), next(pieces, ""), 0

    def members(at: int) -> Iterator[object]:
        """A large document is decoded one member at a time."""
        nonlocal text, before
        decoder, rest = json.JSONDecoder(), chain([more], pieces)
        while True:
            while len(text) - at < limits.ROW_BYTES and (piece := next(rest, None)) is not None:
                before, text, at = before + text.count("\n", 0, at), text[at:] + piece, 0
            if text.startswith(("]", "}"), at := next(_GAP.finditer(text, at)).end()):
                if re.search(r"\[\s*\{", text[at:]):
                    raise report.error(
                        "the document holds more than one list of objects; save each by itself"
                    )
                return
            member, at = decoder.raw_decode(text, at)
            yield member

    try:
        if more and (opening := _OPENING.match(text)):
            found = members(opening.end())
            yield from found if opening[1] else starmap(_keyed, zip(found, found, strict=False))
        else:
            document = json.loads(text)
            yield from document if isinstance(document, list) else _in_object(document, layout)
    except json.JSONDecodeError as error:
        raise report.error(f"line {before + error.lineno}: this is not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise report.error("the JSON is nested too deeply, or holds a huge number") from None


def _in_object(document: Row, layout: Layout) -> Iterable[object]:
    lists = {k: v for k, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
    one_record = any(map(layout.knows, document.keys() - {*lists, "count", "total"}))
    if len(lists) == 1 and not one_record:
        return lists.popitem()[1]  # {"count": 2, "items": [{...}, {...}]}
    plain = not all(isinstance(value, list | dict) for value in document.values())
    return [document] if plain or (one_record and lists) else map(_keyed, document, document.values())


def _keyed(key: object, value: object) -> Row:
    return {**value, "id": key} if isinstance(value, dict) else {"id": key, "tags": value}


def xml_entries(pieces: Iterable[bytes], report: Report) -> Iterator[tuple[int, object]]:
    """The products of a feed in RSS, Atom or plain XML."""
    parser: XMLPullParser[Element] = XMLPullParser(["start", "end"])
    above: list[Element] = []
    count = idle = 0
    try:
        for piece in (whole[at : at + 65_536] for whole in pieces for at in range(0, len(whole), 65_536)):
            parser.feed(piece)
            idle += len(piece)
            for event, element in parser.read_events():  # type: ignore[misc]
                assert isinstance(element, Element)
                if event == "start":
                    above.append(element)
                    limits.check(f"{report.source}: the depth of the XML", len(above), _DEPTH)
                elif (
                    _tag(above.pop()) in _XML_RECORDS and above and _XML_RECORDS.isdisjoint(map(_tag, above))
                ):
                    count, idle = count + 1, 0
                    yield count, _fields(element) or None
                    above[-1].clear()
            if idle >= limits.ROW_BYTES:
                break
        else:
            parser.close()
    except (ParseError, ValueError, LookupError) as error:
        raise report.error(f"this is not valid XML ({error})") from None
    if not count or idle >= limits.ROW_BYTES:
        raise report.error(f"expected an <item> for each product, of at most {limits.ROW_BYTES:,} bytes")


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _fields(element: Element) -> Row:
    """A tag that is repeated gives a list."""
    fields: dict[str, list[object]] = {name: [value] for name, value in element.attrib.items()}
    for child in element:
        text = "" if len(child) else (child.text or "").strip()
        fields.setdefault(_tag(child), []).append(text or _fields(child))
    return {name: values if len(values) > 1 else values[0] for name, values in fields.items()}
