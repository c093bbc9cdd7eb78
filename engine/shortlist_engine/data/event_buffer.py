"""Takes the store's events a batch at a time, and gives them back numbered and sorted by user."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from shortlist_engine.data import mapped
from shortlist_engine.data.events import Events
from shortlist_engine.kernels.arrays import Rows, kernel

_TEXTS = ("user", "item", "type", "group")


class EventBuffer:
    """Until all events are in, each text is known by a code that says nothing of its place in the order."""

    def __init__(self) -> None:
        self._categories = {name: pl.Categories.random() for name in _TEXTS}
        # Polars forgets the codes when no column has them.
        self._blank = pl.DataFrame(schema={n: pl.Categorical(each) for n, each in self._categories.items()})
        self._columns: dict[str, mapped.ArrayWriter] = {}

    def add(self, events: pl.DataFrame) -> None:
        """`events` has the columns of `Tables.events`, and `sequence`, which gives the order of arrival."""
        texts = events.with_columns(pl.col("type").cast(pl.String).fill_null("")).cast(self._blank.schema)
        columns = texts.select(
            pl.col(_TEXTS).to_physical().cast(pl.Int32).fill_null(-1),
            pl.col("rating", "value").clip(-1e30, 1e30).cast(pl.Float32),
            pl.col("time").cast(pl.Float64),
            pl.col("sequence").cast(pl.Int64),
        )
        for column in columns:
            self._columns.setdefault(column.name, mapped.ArrayWriter()).append(column.to_numpy())

    def texts(self, column: str) -> pl.Series:
        """The distinct users, items, types or groups, by code."""
        return self._categories[column].to_series().drop_nulls()

    def sorted(self, users: Rows, items: Rows, types: Rows) -> Events:
        """By user, time and arrival. The arguments give the row of each of `texts`. It empties the buffer."""
        return Events._make(mapped.joined(self._shards(users, items, types)))

    def _shards(self, users: Rows, items: Rows, types: Rows) -> Iterator[Events]:
        columns = {name: writer.finish() for name, writer in self._columns.items()}
        ranks = np.append(self.texts("group").rank("ordinal").to_numpy().astype(np.int64), 0)  # 0 for none
        order, starts = _by_user(columns["user"], users, users.max(initial=-1) + 1)
        numbered = 0  # groups

        def take(name: str, places: Rows) -> np.ndarray:
            mapped.release_only(columns.values())
            return columns[name].take(places)

        for shard in mapped.shards(starts):
            places = order[starts[shard.start] : starts[shard.stop]]
            keys = pl.DataFrame({name: take(name, places) for name in ("user", "time", "sequence")})
            keys = keys.with_columns(user=users[keys["user"].to_numpy()], place=places).fill_nan(None)
            keys = keys.sort("user", "time", "sequence")
            own, times, places = (keys[name].to_numpy(writable=True) for name in ("user", "time", "place"))
            rank, groups = ranks[take("group", places)], np.full(len(places), -1, np.int32)
            pairs = own[rank > 0].astype(np.int64) * len(ranks) + rank[rank > 0]
            distinct, numbers = np.unique(pairs, return_inverse=True)
            groups[rank > 0], numbered = numbers + numbered, numbered + len(distinct)
            rows = items[take("item", places)], types[take("type", places)]
            yield Events(own, *rows, take("rating", places), take("value", places), times, groups)


@kernel
def _by_user(codes: Rows, users: Rows, n_users: int) -> tuple[Rows, Rows]:
    """A counting sort: the events' places in the order of their users, and where each user's start."""
    starts, order = np.zeros(n_users + 2, np.int32), np.empty(len(codes), np.int32)
    for code in codes:
        starts[users[code] + 2] += 1
    for user in range(2, len(starts)):
        starts[user] += starts[user - 1]
    for place, code in enumerate(codes):
        order[starts[users[code] + 1]] = place
        starts[users[code] + 1] += 1
    return order, starts[:-1]
