"""Counts of events, gathered a frame at a time in bounded memory."""

import polars as pl

from shortlist_engine.data.durations import HOUR

_MOST_KEYS = 200_000  # past this, the rarest are dropped
_KEYS = {
    "user": pl.col("user"),
    "item": pl.col("item"),
    "type": pl.col("type"),
    "rating": pl.col("rating").round(2),
    "hour": pl.col("time") // HOUR,
    "zero": pl.col("type").cast(pl.String).fill_null("").filter(pl.col("value") == 0),
}


class Tally:
    """How many events have each user, item, type, rating and hour, and how many of each type have value 0."""

    def __init__(self, events: pl.DataFrame | None = None) -> None:
        self.events = 0
        self._counts: dict[str, pl.DataFrame] = {}
        if events is not None:
            self.add(events)

    def add(self, events: pl.DataFrame) -> None:
        """`events` has the columns of `Tables.events`."""
        self.events += len(events)
        plans = [
            events.lazy().select(key=key).group_by("key").agg(count=pl.len().cast(pl.Int64))
            for key in _KEYS.values()
        ]
        for name, counts in zip(_KEYS, pl.collect_all(plans), strict=True):
            key = pl.col("key").cast(pl.Float64 if name in ("rating", "hour") else pl.String)
            counts = counts.with_columns(
                key.fill_null("").str.to_lowercase() if name in ("type", "zero") else key
            )
            counts = pl.concat([self._counts.get(name, counts.clear()), counts]).drop_nulls()
            self._counts[name] = counts.group_by("key").sum().top_k(_MOST_KEYS, by="count")

    def by(self, name: str, where: pl.Expr | bool = True) -> pl.DataFrame:
        """The columns `key` and `count`, the commonest first."""
        return self._counts[name].filter(where).sort("count", "key", descending=[True, False])
