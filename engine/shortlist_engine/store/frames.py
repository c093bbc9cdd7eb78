"""Events in bulk, as Polars frames: imports going in and whole tables coming out."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from shortlist_engine import limits
from shortlist_engine.data import validation
from shortlist_engine.data.records import Event, Side, Tables, Written
from shortlist_engine.errors import InvalidInput, unknown
from shortlist_engine.store import attributes, blocks, entities, recording, tombstones
from shortlist_engine.store.database import Session

EVENT_SCHEMA = {name: pl.Float64 if name in validation.NUMBER_FIELDS else pl.String for name in Event._fields}
_LINE = {name: EVENT_SCHEMA.get(name, pl.String) for name in blocks.FIELDS} | {"sequence": pl.Int64}
_TRAINING_FIELDS = ("user", "item", "type", "rating", "value", "time", "group")
_SIDES: tuple[Side, Side] = ("item", "user")
_BLOCK_EVENTS = 4_096
_SLICE_ROWS = 8 * _BLOCK_EVENTS  # so few that each slice reuses the memory of the one before


def checked(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with all of Event's fields in their types, and null for empty text."""
    for name in frame.columns:
        if name not in EVENT_SCHEMA:
            raise unknown("event field", name, EVENT_SCHEMA)
    frame = frame.with_columns(
        (pl.col(name) if name in frame.columns else pl.lit(None, type_).alias(name)).cast(type_)
        for name, type_ in EVENT_SCHEMA.items()
    ).select(*EVENT_SCHEMA)
    for name in [*validation.REQUIRED_FIELDS, *_filled(frame)[2:]]:
        column = frame[name]
        if name in validation.NUMBER_FIELDS:
            _refuse(~column.is_finite(), f"{name} is not a finite number")
            largest, problem = validation.bound(name)
            _refuse(column.abs() > largest, f"{name} {problem}")
            continue
        length = column.str.len_chars()
        _refuse(length > limits.ID_LENGTH, f"{name} is over the limit of {limits.ID_LENGTH} characters")
        _refuse(column.str.contains("\0", literal=True), f"{name} holds a NUL character")
        if name in validation.REQUIRED_FIELDS:
            _refuse(length.fill_null(0) == 0, f"{name} is empty")
        elif (length == 0).any():
            frame = frame.with_columns(column.replace("", None))
    return frame


def import_events(session: Session, frame: pl.DataFrame) -> Written:
    """Store those rows of a checked frame that are neither erased nor stored already."""
    allowed = _without_erased(session, frame)
    new = _without_stored_content(session, _without_stored_ids(session, allowed))
    if new.height:
        first = session.advance(new.height)
        _insert_blocks(session, new, first)
        for ids in _slices(new["event_id"].drop_nulls().sort()):
            session.insert("event_ids", zip(ids))
        for items in _slices(new["item"].unique().sort()):
            entities.name_items(session, items, first)
    return Written(new.height, allowed.height - new.height, frame.height - allowed.height)


def events(session: Session, fields: Sequence[str] = Event._fields) -> pl.DataFrame:
    """All events, in the order they arrived."""
    stored = _parse(session.stream("SELECT lines FROM blocks"), ["sequence", *fields])
    order = stored.drop_in_place("sequence").arg_sort()
    # A column at a time, since sorting the frame would hold three copies of it.
    return pl.DataFrame([stored.drop_in_place(name).rechunk().gather(order) for name in fields])


def tables(session: Session) -> Tables:
    entity = {"id": pl.String, "attributes": pl.String}
    link = {"source": pl.String, "target": pl.String, "weight": pl.Float64}
    links = "SELECT source, target, weight FROM links WHERE side = ?1"
    items = _table(session.stream("SELECT id, attributes, deleted FROM items"), entity | {"deleted": pl.Int8})
    return Tables(
        sequence=session.value("SELECT sequence FROM state"),
        events=events(session, _TRAINING_FIELDS),
        items=items.cast({"deleted": pl.Boolean}).sort("id"),
        users=_table(session.stream("SELECT id, attributes FROM users"), entity).sort("id"),
        links={side: _table(session.stream(links, side), link).sort("source", "target") for side in _SIDES},
        kinds={side: attributes.kinds(session, side) for side in _SIDES},
    )


def _refuse(bad: pl.Series, problem: str) -> None:
    if bad.any():
        raise InvalidInput(f"row {bad.arg_true()[0] + 1}: {problem}; nothing was stored")


def _filled(frame: pl.DataFrame) -> list[str]:
    """The columns that hold anything. Most files leave most fields out, and those cost nothing."""
    return [column.name for column in frame if column.null_count() < frame.height]


def _slices(column: pl.Series) -> Iterable[list[Any]]:
    return (column.slice(start, _SLICE_ROWS).to_list() for start in range(0, len(column), _SLICE_ROWS))


def _without_erased(session: Session, frame: pl.DataFrame) -> pl.DataFrame:
    if not session.value("SELECT erasure FROM state"):
        return frame
    horizons = {
        user: tombstone.horizon
        for users in _slices(frame["user"].unique())
        for user, tombstone in tombstones.find(session, users).items()
    }
    if not horizons:
        return frame
    horizon = pl.col("user").replace_strict(horizons, default=None, return_dtype=pl.Float64)
    return frame.filter(horizon.is_null() | (pl.col("time") > horizon))


def _without_stored_ids(session: Session, frame: pl.DataFrame) -> pl.DataFrame:
    ids = frame["event_id"]
    if ids.null_count() == len(ids):
        return frame
    known = [
        pl.Series(recording.known_ids(session, some), dtype=pl.String)
        for some in _slices(ids.drop_nulls().sort())
    ]
    return frame.filter(ids.is_null() | (ids.is_first_distinct() & ~ids.is_in(pl.concat(known).implode())))


def _without_stored_content(session: Session, frame: pl.DataFrame) -> pl.DataFrame:
    """Drop the nth copy of a row that has no id if the store holds n copies of it."""
    if not session.run("SELECT 1 FROM blocks LIMIT 1"):
        return frame
    no_id = pl.col("event_id").is_null()
    users = frame.filter(no_id)["user"].unique().to_list()
    owners = [*users, *session.column("SELECT owner FROM merges WHERE guest IN ?1", users)]
    stored = _parse(session.stream("SELECT lines FROM blocks WHERE owner IN ?1", owners), blocks.FIELDS[1:])
    stored = stored.filter(no_id)
    if stored.is_empty():
        return frame
    # A file from before a merge names the guest, and a file from after it names the user.
    as_guests = stored.filter(pl.col("guest").is_not_null()).with_columns(user="guest")
    stored = pl.concat([stored, as_guests]).drop("guest")
    content = sorted({*_filled(stored), *_filled(frame)})
    keys = [*content, "occurrence"]
    frame, stored = _with_occurrence(frame, content), _with_occurrence(stored, content)
    return frame.join(stored, keys, "anti", nulls_equal=True, maintain_order="left").drop("occurrence")


def _with_occurrence(frame: pl.DataFrame, content: list[str]) -> pl.DataFrame:
    """The frame with a count of the equal rows before each row."""
    # Counting within groups is slow, so it is kept for the few rows whose hash says that they may repeat.
    suspects = frame.with_row_index().filter(frame.select(content).hash_rows().is_duplicated())
    counts = suspects.select(pl.col("index").cum_count().over(content) - 1).to_series()
    occurrence = pl.zeros(frame.height, counts.dtype, eager=True).scatter(suspects["index"], counts)
    return frame.with_columns(occurrence=occurrence)


def _insert_blocks(session: Session, frame: pl.DataFrame, first: int) -> None:
    frame = frame.with_columns(sequence=pl.int_range(first, first + frame.height, dtype=pl.Int64))
    filled = _filled(frame)
    cells = [_cell(frame[name]) if name in filled else pl.lit("") for name in blocks.FIELDS]
    line = pl.concat_str(cells, separator=",") + blocks.LINE_END
    # Any order that brings each user's events together will do, and integers sort faster than text.
    frame, order = frame.select(filled), frame["user"].hash().arg_sort()
    for start in range(0, frame.height, _SLICE_ROWS):
        made = (
            frame[order.slice(start, _SLICE_ROWS)]
            .select("user", line=line, piece=pl.int_range(pl.len()) // _BLOCK_EVENTS)
            .group_by("user", "piece")
            .agg(pl.len(), pl.col("line").str.join(""))
            .drop("piece")
        )
        blocks.insert(session, first, made.rows())
        first += made.height


def _cell(column: pl.Series) -> pl.Expr:
    cell = pl.col(column.name).cast(pl.String)
    if column.dtype == pl.String and column.str.contains_any(['"', ",", "\r", "\n"]).any():
        cell = '"' + cell.str.replace_all('"', '""', literal=True) + '"'
    return cell.fill_null("")


def _parse(chunks: Iterable[list[Any]], fields: Sequence[str]) -> pl.DataFrame:
    parts = [
        pl.scan_csv("".join([row[0] for row in rows]).encode(), has_header=False, schema=_LINE)
        .select(fields)
        .collect()
        for rows in chunks
    ]
    return pl.concat([pl.DataFrame(schema=_LINE).select(fields), *parts])


def _table(chunks: Iterable[list[Any]], schema: dict[str, Any]) -> pl.DataFrame:
    parts = [pl.DataFrame(rows, schema, orient="row") for rows in chunks]
    return pl.concat([pl.DataFrame(schema=schema), *parts])
