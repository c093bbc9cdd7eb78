"""Finds the rows of an import that the store holds already: by id, by content, or as a live order."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from shortlist_engine.data.durations import DAY
from shortlist_engine.data.event_types import Action
from shortlist_engine.data.records import AmbiguousOverlap, Event, Overlap
from shortlist_engine.errors import counted, quoted
from shortlist_engine.store import lines, recording
from shortlist_engine.store.database import Row, Session
from shortlist_engine.store.spool import PART_ROWS, slices, without_empty_columns

# What makes two rows the same. The price does not, since a file may have been imported without it.
_CONTENT = [name for name in Event._fields if name not in ("event_id", "price")]
_DAY = (pl.col("time") // DAY).alias("day")
_ONLY_A_DATE = pl.col("time") % DAY == 0
# A row that may as well be a second event. A rating given again changes nothing, so it is never in doubt.
_IN_DOUBT = pl.col("rating").is_null() & (_ONLY_A_DATE & pl.col("group").is_null()).fill_null(False)
_IN_DOUBT |= pl.all_horizontal(pl.col("time", "rating").is_null())
_GROUP = pl.col("group").str.strip_suffix(".0")  # 0.1.0 stored an order that pandas had saved as 501.0 so
_PAIR = pl.col("user").hash() ^ pl.col("item").hash(1)
_SAMPLED_IDS = 200
_LONG_RUN = 50  # so many rows in the order of stored ones are no coincidence
_ORDER_SECONDS = 600  # how far a shop's clock may put an order from the moment that it was recorded

# The subquery reads only the index by owner.
_OF_USERS = """
    SELECT lines, import_id FROM blocks
    WHERE sequence IN (SELECT sequence FROM blocks WHERE owner IN ?1 AND sequence + 0 <= ?2)
"""


@dataclass
class _Matches:
    """How the rows that equal stored events lie in the file."""

    count: int = 0
    in_doubt: Counter[float | None] = field(default_factory=Counter)  # by day
    first_row: int = 2**62
    last_sequence: int = 0
    steps: int = 0  # from one such row to the next
    equal_steps: int = 0  # those that are as long in the store as in the file

    def add(self, matched: pl.DataFrame) -> None:
        rows, sequences = matched["row"].to_numpy(), matched["sequence"].to_numpy()
        shifts = (sequences - rows)[rows.argsort(kind="stable")]
        self.count += len(rows)
        self.in_doubt += _in_doubt_by_day(matched)
        self.first_row = min(self.first_row, rows.min())
        self.last_sequence = max(self.last_sequence, sequences.max())
        self.steps += len(rows) - 1
        self.equal_steps += (shifts[1:] == shifts[:-1]).sum()


class DuplicateFinder:
    """For one import. The nth copy of a row is a duplicate if the store holds n copies of it."""

    def __init__(
        self, session: Session, source: str, overlap: Overlap, action_of: Callable[[str], Action]
    ) -> None:
        self._session, self._source, self._overlap = session, source, overlap
        [(self._sequence, self._events)] = session.run("SELECT sequence, events FROM state")
        self._action_of = action_of
        self._matches = _Matches()
        self._in_doubt: Counter[float | None] = Counter()  # of all rows, by day
        self._interleaved = False  # whether new rows lie between the matches

    def new_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        new = self._without_stored_ids(frame)
        if not self._events:
            return new
        no_id = pl.col("event_id").is_null()
        compared = no_id & ~_IN_DOUBT if self._overlap == "new" else no_id
        stored = self._stored(new.filter(compared | self._order_lines(new)))
        matched = _paired(new.filter(compared), stored.filter(no_id), _CONTENT)
        self._in_doubt += _in_doubt_by_day(new.filter(compared))
        if not matched.is_empty():
            self._matches.add(matched)
            new = new.join(matched, "row", "anti", maintain_order="left")
            self._interleaved |= new["row"].is_between(matched["row"].min(), matched["row"].max()).any()
        live = stored.filter("live", self._order_lines(stored))
        if live.is_empty():
            return new
        # A live event that the file holds as it is cannot stand for another of its rows too.
        live = live.join(matched, "sequence", "anti").join(frame.select("event_id"), "event_id", "anti")
        orders = self._order_lines(new)
        return pl.concat([new.filter(~orders), _without_recorded(new.filter(orders), live)])

    def standing(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Those of some order lines that are stored, and have not been taken back."""
        if not self._events:
            return rows.clear()
        stored = self._stored(rows)
        line = [
            pl.col("user"),
            pl.col("item"),
            pl.coalesce(_GROUP, pl.col("time").cast(pl.String)),
        ]
        bought = self._does(stored, Action.PURCHASE).fill_null(True)
        undone = self._does(stored, Action.RETURN, Action.UNDO) | (pl.col("value") < 0)
        found = rows.join(stored.filter(bought), line, "semi", maintain_order="left")
        return found.join(stored.filter(undone), line, "anti", maintain_order="left")

    def check(self, rows: int, stored: int) -> None:
        """After the last part: refuse to guess whether rows with no exact time are new."""
        found = self._matches
        if self._overlap == "ask" and found.in_doubt and not self._is_repeat(rows, stored):
            raise AmbiguousOverlap(
                f"the store already holds {counted(found.in_doubt.total(), 'events')} equal to rows of this "
                "file, with no exact time or event id to tell them apart; nothing was stored. Add "
                "`--overlap new` if they happened again, or `--overlap repeat` if the file repeats them"
            )

    def _is_repeat(self, rows: int, stored: int) -> bool:
        found, run = self._matches, self._session.run
        # Most of the file's rows for some days, as exports that overlap by days have in any order.
        of_those_days = sum(self._in_doubt[day] for day in found.in_doubt)
        if None not in found.in_doubt and 2 * found.in_doubt.total() >= of_those_days:
            return True
        if self._interleaved:
            return False
        # A stretch of an earlier file, as overlapping exports have.
        if found.count >= _LONG_RUN and found.equal_steps >= 0.9 * found.steps:
            return True
        # An earlier file of this name, perhaps grown since.
        sizes = run("SELECT stored + duplicates FROM imports WHERE source = ?1 AND undone = 0", self._source)
        if any(rows - stored >= size and (not stored or found.first_row == 0) for (size,) in sizes):
            return True
        # All of a file from before imports were recorded.
        return not stored and not run("SELECT 1 FROM imports WHERE first <= ?1", int(found.last_sequence))

    def _without_stored_ids(self, frame: pl.DataFrame) -> pl.DataFrame:
        ids = frame["event_id"]
        if ids.null_count() == len(ids):
            return frame
        known = [
            pl.Series(recording.known_ids(self._session, some), dtype=pl.String)
            for some in slices(ids.drop_nulls().sort())
        ]
        taken = ids.is_in(pl.concat(known).implode())
        if self._overlap != "repeat":
            self._check_ids(frame.filter(taken).head(_SAMPLED_IDS))
        return frame.filter(ids.is_null() | (ids.is_first_distinct() & ~taken))

    def _check_ids(self, rows: pl.DataFrame) -> None:
        """Refuse rows whose ids are those of other events, as when each file numbers its rows from 1."""
        others = rows.join(self._stored(rows), ["event_id", "user", "item"], "anti")
        if others.height > max(rows.height / 2, 1):
            raise AmbiguousOverlap(
                f"event ids of this file, such as {quoted(others['event_id'][0])}, are stored already for "
                "other users or items; nothing was stored. Add `--map event_id=_` if they only number "
                "its rows, or `--overlap repeat` to skip those rows"
            )

    def _order_lines(self, frame: pl.DataFrame) -> pl.Expr:
        """Purchases, and rows that have an order and no type, as most exports of orders do."""
        bought = self._does(frame, Action.PURCHASE).fill_null(pl.col("group").is_not_null())
        return bought & (pl.col("value") >= 0).fill_null(True)

    def _does(self, frame: pl.DataFrame, *actions: Action) -> pl.Expr:
        types = frame["type"].drop_nulls().unique()
        return pl.col("type").is_in([name for name in types if self._action_of(name) in actions])

    def _stored(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The stored events of the rows' users, or if those are many, just the ones on the same items."""
        found = [_decoded([])]
        user_ids = frame["user"].unique().to_list()
        if user_ids:
            owners = [
                *user_ids,
                *self._session.column("SELECT owner FROM merges WHERE guest IN ?1", user_ids),
            ]
            for rows in self._session.stream(_OF_USERS, owners, self._sequence):
                some = _decoded(rows)
                # A file from before a merge names the guest, and a file from after it names the user.
                as_guests = some.filter(pl.col("guest").is_not_null()).with_columns(user="guest")
                found.append(pl.concat([some, as_guests]))
                if sum(map(len, found[1:])) > 2 * PART_ROWS:
                    found = [pl.concat(found).filter(_PAIR.is_in(frame.select(_PAIR).to_series().implode()))]
        return pl.concat(found)


def _in_doubt_by_day(rows: pl.DataFrame) -> Counter[float | None]:
    return Counter(dict(rows.filter(_IN_DOUBT).group_by(_DAY).len().iter_rows()))


def _decoded(blocks: list[Row]) -> pl.DataFrame:
    """The events of some blocks, and whether each was recorded `live`."""
    return pl.concat(
        lines.decode_frame(text for text, import_id in blocks if live == (not import_id)).with_columns(
            live=live
        )
        for live in (True, False)
    )


def _without_recorded(rows: pl.DataFrame, live: pl.DataFrame) -> pl.DataFrame:
    """Order lines, less one for each live purchase of that item by that user in the same order.

    Where the orders' ids differ or are missing, the time decides, or the day if a row has only that.
    """
    has_order, typed = pl.col("group").is_not_null(), pl.col("type").is_not_null()

    def remove(pairs: pl.DataFrame) -> bool:
        nonlocal rows, live
        rows, live = rows.join(pairs, "row", "anti"), live.join(pairs, "sequence", "anti")
        return not pairs.is_empty()

    remove(_paired(rows.filter(has_order), live.filter(has_order), ["user", "item", "group"]))
    live = live.filter(typed).drop_nulls("time")
    while remove(
        rows.filter(typed)
        .drop_nulls("time")
        .sort("time", "row")
        .join_asof(
            live.sort("time"),
            on="time",
            by=["user", "item"],
            strategy="nearest",
            tolerance=_ORDER_SECONDS,
            check_sortedness=False,
        )
        .drop_nulls("sequence")
        .unique("sequence", keep="first")
    ):
        pass
    dated = rows.filter(typed, _ONLY_A_DATE).sort("row")
    remove(_paired(dated.with_columns(_DAY), live.with_columns(_DAY), ["user", "item", "day"]))
    return rows


def _paired(rows: pl.DataFrame, stored: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The rows that have a stored event of their own with the same keys, and its `sequence`."""
    if rows.is_empty() or stored.is_empty():
        return rows.clear().with_columns(sequence=pl.lit(0, pl.Int64))
    filled = {*without_empty_columns(rows).columns, *without_empty_columns(stored).columns}
    keys = [key for key in keys if key in filled]
    if "group" in keys:
        rows, stored = rows.with_columns(_GROUP), stored.with_columns(_GROUP)
    stored = _with_occurrence(stored.select(*keys, "sequence").sort("sequence"), keys)
    return _with_occurrence(rows, keys).join(stored, [*keys, "occurrence"], nulls_equal=True)


def _with_occurrence(frame: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The frame with a count of the equal rows before each row."""
    # Counting within groups is slow, so it is kept for the few rows whose hash says that they may repeat.
    suspects = frame.with_row_index().filter(frame.select(keys).hash_rows().is_duplicated())
    counts = suspects.select(pl.col("index").cum_count().over(keys) - 1).to_series()
    occurrence = pl.zeros(frame.height, counts.dtype, eager=True).scatter(suspects["index"], counts)
    return frame.with_columns(occurrence=occurrence)
