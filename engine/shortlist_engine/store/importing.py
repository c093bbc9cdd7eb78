"""Stores an import's events in one transaction, a part at a time."""

import time
from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np
import polars as pl

from shortlist_engine.data.event_types import Action
from shortlist_engine.data.records import Overlap, Written
from shortlist_engine.store import blocks, entities, ledger, lines, tombstones
from shortlist_engine.store.database import Row, Session
from shortlist_engine.store.duplicates import DuplicateFinder
from shortlist_engine.store.spool import Spool, slices, without_empty_columns

_BLOCK_EVENTS = 4_096
_SLICE_ROWS = 32 * _BLOCK_EVENTS  # so few that each slice reuses the memory of the one before
# A large import's latest events get blocks of their own, so that `latest_events` need not read the rest.
_LATEST_EVENTS = 120_000


def import_events(
    session: Session,
    spool: Spool,
    source: str,
    overlap: Overlap,
    kept_from: float | None,
    action_of: Callable[[str], Action],
) -> Written:
    """Store the rows that are not expired, erased or stored already. Row n gets the nth new number."""
    first = number = session.value("SELECT sequence FROM state") + 1
    import_id = ledger.next_id(session)
    finder = DuplicateFinder(session, source, overlap, action_of)
    items = pl.Series("item", dtype=pl.String)
    stored = forgotten = expired = last_row = 0
    for part in spool.parts():
        recent = part if kept_from is None else part.filter((pl.col("time") >= kept_from).fill_null(True))
        allowed = _without_erased(session, recent)
        expired, forgotten = expired + part.height - recent.height, forgotten + recent.height - allowed.height
        new = finder.new_rows(allowed)
        if new.is_empty():
            continue
        stored, last_row = stored + new.height, max(last_row, new.select(pl.max("row")).item())
        new = without_empty_columns(new.with_columns(sequence=pl.col("row") + first))
        for made in _blocks(new, number, import_id, _LATEST_EVENTS / spool.rows):
            blocks.insert(session, made)
            number += len(made)
        for user_ids in slices(new["user"].unique().sort()):
            blocks.enrol(session, user_ids)
        for event_ids in slices(new["event_id"].drop_nulls().sort()) if "event_id" in new else []:
            session.insert("event_ids", zip(event_ids))
        items = pl.concat([items, new["item"].unique()]).unique()
    finder.check(spool.rows, stored)
    duplicates = spool.rows - stored - forgotten - expired
    if not stored:
        return Written(0, duplicates, forgotten, None, expired)
    session.advance(last_row + 1, events=stored)
    for item_ids in slices(items.sort()):
        entities.name_items(session, item_ids, first)
    ledger.add(session, import_id, source, stored, duplicates, range(first, first + last_row + 1))
    return Written(stored, duplicates, forgotten, import_id, expired)


def _without_erased(session: Session, frame: pl.DataFrame) -> pl.DataFrame:
    if not session.value("SELECT erasure FROM state"):
        return frame
    cutoffs = {
        user_id: tombstone.cutoff
        for user_ids in slices(frame["user"].unique())
        for user_id, tombstone in tombstones.find(session, user_ids).items()
    }
    if not cutoffs:
        return frame
    cutoff = pl.col("user").replace_strict(cutoffs, default=None, return_dtype=pl.Float64)
    return frame.filter(cutoff.is_null() | (pl.col("time") > cutoff))


def _blocks(frame: pl.DataFrame, number: int, import_id: int, latest_share: float) -> Iterator[list[Row]]:
    """The events as blocks that are numbered from `number`, some at a time."""
    # Any order that brings each user's events together will do, and integers sort faster than text.
    key = frame["user"].hash() // 2 * 2
    if "time" in frame and latest_share < 0.5:
        key += (frame["time"] > frame["time"].quantile(1 - latest_share)).fill_null(False)
    order = key.arg_sort()
    for offset in range(0, frame.height, _SLICE_ROWS):
        rows = order.slice(offset, _SLICE_ROWS)
        some, keys = frame[rows], key[rows]
        user_ids = some["user"]
        begins = (keys.ne_missing(keys.shift()) | user_ids.ne_missing(user_ids.shift())).to_numpy(
            writable=True
        )
        begins[::_BLOCK_EVENTS] = True
        starts = np.flatnonzero(begins)
        times = some["time"].to_numpy() if "time" in some else np.full(some.height, np.nan)
        earliest = np.nan_to_num(np.fmin.reduceat(times, starts), nan=blocks.NO_TIME)
        latest = np.nan_to_num(np.fmax.reduceat(times, starts), nan=-blocks.NO_TIME).clip(max=time.time())
        numbers = number + np.arange(len(starts))
        number += len(starts)
        yield list(
            zip(
                numbers.tolist(),
                (numbers // blocks.SEGMENT).tolist(),
                user_ids[starts].to_list(),
                np.diff(starts, append=some.height).tolist(),
                repeat(0),
                repeat(import_id),
                earliest.tolist(),
                latest.tolist(),
                lines.encode_frame(some, starts),
            )
        )
