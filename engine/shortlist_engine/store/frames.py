"""Whole tables as Polars frames, for training and export."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import polars as pl

from shortlist_engine.data.records import Event, Side, Tables
from shortlist_engine.store import entities, kinds, lines
from shortlist_engine.store.blocks import SEGMENT
from shortlist_engine.store.database import Row, Session

EVENT_SCHEMA = lines.frame_schema(Event._fields)
_TRAINING_FIELDS = ("user", "item", "type", "rating", "value", "time", "group")
_SIDES: tuple[Side, Side] = ("item", "user")
_SAMPLED_SEGMENTS = 50
_BATCH_CHARACTERS = 2**25
_ITEMS = f"""
    SELECT id, attributes, deleted, listing FROM items WHERE deleted = 0 OR listing <> {entities.NAMED}
"""


def events(session: Session, fields: Sequence[str] = Event._fields, until: int | None = None) -> pl.DataFrame:
    """All events, or those written up to a sequence number, in the order they arrived."""
    stored = pl.concat(_batches(session, fields, until))
    order = stored.drop_in_place("sequence").arg_sort()
    # A column at a time, since sorting the frame would hold three copies of it.
    return pl.DataFrame([stored.drop_in_place(name).rechunk().gather(order) for name in fields])


def _batches(session: Session, fields: Sequence[str], until: int | None) -> Iterator[pl.DataFrame]:
    """At least one frame. They have the column `sequence` too, and are in no set order."""
    last = session.value("SELECT sequence FROM state") if until is None else until
    texts: list[str] = []
    for rows in session.stream("SELECT lines FROM blocks WHERE sequence <= ?1", last):
        texts.append("".join([text for (text,) in rows]))
        if sum(map(len, texts)) >= _BATCH_CHARACTERS:
            yield lines.decode_frame(texts, ["sequence", *fields])
            texts = []
    yield lines.decode_frame(texts, ["sequence", *fields])


def sample(session: Session, limit: int, after: int) -> pl.DataFrame:
    """Where not all fit, half are the newest written, and half come from all over the rest."""
    texts = _last_blocks(session, limit + 1, after, session.value("SELECT sequence FROM state"))
    if sum(size for size, _ in texts.values()) > limit:
        texts = _last_blocks(session, limit // 2, after, max(texts))
        sql = "SELECT segment FROM segments WHERE segment >= ?1 AND segment <= ?2 ORDER BY segment"
        oldest = min(texts, default=after)
        segments = session.column(sql, after // SEGMENT, oldest // SEGMENT)
        segments = segments[:: len(segments) // _SAMPLED_SEGMENTS + 1]
        for segment in segments:
            last = min(oldest, (segment + 1) * SEGMENT) - 1
            texts |= _last_blocks(session, limit // 2 // len(segments), after, last)
    found = lines.decode_frame((text for _, text in texts.values()), ["sequence", *_TRAINING_FIELDS])
    return found.sort("sequence").drop("sequence")


def _last_blocks(session: Session, events: int, after: int, last: int) -> dict[int, tuple[int, str]]:
    """The sizes and lines of enough blocks for so many events, by number, from `last` backwards."""
    sql = "SELECT sequence, size, lines FROM blocks WHERE sequence > ?1 AND sequence <= ?2 ORDER BY 1 DESC"
    found = {}
    for number, size, text in chain.from_iterable(session.stream(sql, after, last)):
        if events <= 0:
            break
        found[number], events = (size, text), events - size
    return found


def tables(session: Session, until: int | None, sink: Callable[[pl.DataFrame], None] | None = None) -> Tables:
    """With a `sink`, the events go to that a batch at a time, and the result has none."""
    if sink:
        for batch in _batches(session, _TRAINING_FIELDS, until):
            sink(batch)
    entity: dict[str, type[pl.DataType]] = {"id": pl.String, "attributes": pl.String}
    link: dict[str, type[pl.DataType]] = {"source": pl.String, "target": pl.String, "weight": pl.Float64}
    links = "SELECT source, target, weight FROM links WHERE side = ?1"
    items = _table(session.stream(_ITEMS), entity | {"deleted": pl.Int8, "described": pl.Int8})
    return Tables(
        sequence=session.value("SELECT sequence FROM state"),
        events=lines.decode_frame([], _TRAINING_FIELDS) if sink else events(session, _TRAINING_FIELDS, until),
        items=items.cast({"deleted": pl.Boolean, "described": pl.Boolean}).sort("id"),
        users=_table(session.stream("SELECT id, attributes FROM users"), entity).sort("id"),
        links={side: _table(session.stream(links, side), link).sort("source", "target") for side in _SIDES},
        kinds={side: kinds.known(session, side) for side in _SIDES},
    )


def _table(batches: Iterable[list[Row]], schema: dict[str, type[pl.DataType]]) -> pl.DataFrame:
    parts = [pl.DataFrame(rows, schema, orient="row") for rows in batches]
    return pl.concat([pl.DataFrame(schema=schema), *parts])
