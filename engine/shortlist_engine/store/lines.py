"""The text form of stored events: a line of CSV for each.

A line is the event's sequence number, its fields, and the guest that it was first recorded for, if any.
Requests use the functions on rows, which need no Polars. Imports and training use those on frames.
"""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from types import SimpleNamespace
from typing import TYPE_CHECKING

from shortlist_engine.data.records import NUMBER_FIELDS, Event
from shortlist_engine.store.database import Row

if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray

FIELDS = ("sequence", *Event._fields, "guest")
SEQUENCE, USER, ITEM, TIME, EVENT_ID, GUEST = map(
    FIELDS.index, ("sequence", "user", "item", "time", "event_id", "guest")
)
_END = "\r\n"

Line = list[str]  # in the order of FIELDS, with "" for an absent value


def encode(rows: Iterable[Row]) -> list[str]:
    texts: list[str] = []
    csv.writer(SimpleNamespace(write=texts.append), lineterminator=_END).writerows(rows)
    return texts


def decode(texts: Iterable[str]) -> Iterator[Line]:
    return csv.reader(io.StringIO("".join(texts), newline=""))


def in_order(texts: Iterable[str]) -> list[Line]:
    """The lines in the order they arrived."""
    return sorted(decode(texts), key=lambda line: int(line[SEQUENCE]))


def decode_columns(texts: Iterable[str]) -> dict[str, list[str]]:
    text = "".join(texts)
    # Splitting is three times as fast, and right as long as nothing is quoted.
    cells = list(chain.from_iterable(decode([text]))) if '"' in text else text.replace(_END, ",").split(",")
    end = len(cells) - len(cells) % len(FIELDS)
    return {name: cells[start : end : len(FIELDS)] for start, name in enumerate(FIELDS)}


def event(line: Line) -> Event:
    _, user, item, type_, rating, value, time, group, event_id, recommendation_id, price, _ = line
    return Event(
        user,
        item,
        type_ or None,
        float(rating) if rating else None,
        float(value) if value else None,
        float(time) if time else None,
        group or None,
        event_id or None,
        recommendation_id or None,
        float(price) if price else None,
    )


def frame_schema(fields: Sequence[str] = FIELDS) -> dict[str, type[pl.DataType]]:
    import polars as pl

    numbers = dict.fromkeys(NUMBER_FIELDS, pl.Float64) | {"sequence": pl.Int64}
    return {name: numbers.get(name, pl.String) for name in fields}


def encode_frame(frame: pl.DataFrame, starts: NDArray[np.int64]) -> list[str]:
    """The text of each run of rows that begins at one of `starts`. Fields that the frame lacks are absent."""
    import numpy as np
    import polars as pl

    buffer = io.BytesIO()
    columns = (pl.col(name) if name in frame else pl.lit(None).alias(name) for name in FIELDS)
    frame.select(columns).write_csv(buffer, include_header=False, line_terminator=_END)
    data = buffer.getvalue()
    codes = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(codes == ord("\n")) + 1
    if len(ends) > frame.height:  # some are within quotes
        ends = ends[np.searchsorted(np.flatnonzero(codes == ord('"')), ends) % 2 == 0]
    bounds = [0, *ends[starts[1:] - 1].tolist(), len(data)]
    return [data[start:end].decode() for start, end in pairwise(bounds)]


def decode_frame(texts: Iterable[str], fields: Sequence[str] = FIELDS) -> pl.DataFrame:
    import polars as pl

    if not (data := "".join(texts).encode()):
        return pl.DataFrame(schema=frame_schema(fields))
    return pl.scan_csv(data, has_header=False, schema=frame_schema()).select(fields).collect()
