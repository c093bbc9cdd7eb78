"""The public data sets, split by their usual protocols. SHORTLIST_DATA names the folder that holds them.

The files' numeric ids were handed out in order of appearance and would leak the answer, so they are replaced
by shuffled opaque ones, and rows whose order means nothing are shuffled.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

DATA = Path(os.environ.get("SHORTLIST_DATA", "../shared/data"))


@dataclass(frozen=True)
class Benchmark:
    train: pl.DataFrame  # events, with the columns that `shortlist import events` takes
    test: pl.DataFrame  # user, item: liked pairs that `train` does not hold
    items: pl.DataFrame | None  # item, then attributes
    k: int
    # Splits events the way that `train` and `test` were split, to make a validation set.
    split: Callable[[pl.DataFrame], tuple[pl.DataFrame, pl.DataFrame]]

    def validation(self) -> "Benchmark":
        """The same task within the training part."""
        train, test = self.split(self.train)
        return replace(self, train=train, test=_new_likes(train, test))


def gowalla() -> Benchmark:
    train, test = (lines(DATA / "gowalla" / name) for name in ("train.txt", "test.txt"))
    return _opaque(Benchmark(train.sample(fraction=1, shuffle=True, seed=0), test, None, 20, _at_random))


def beauty() -> Benchmark:
    tags = json.loads((DATA / "amazon-beauty/Beauty_item2attributes.json").read_text())
    items = pl.DataFrame(
        {"item": list(tags), "tags": [[f"t{tag}" for tag in each] for each in tags.values()]}
    )
    return _made(lines(DATA / "amazon-beauty/Beauty.txt"), items, _last_item)


def ml_1m() -> Benchmark:
    rows = [line.split("::") for line in (DATA / "ml-1m/movies.dat").read_text("latin-1").splitlines()]
    items = pl.DataFrame(rows, ["item", "title", "genres"], orient="row")
    events = lines(DATA / "ml-1m/sequences.txt")
    items = items.with_columns(pl.col("genres").str.split("|")).join(events, on="item", how="semi")
    return _made(events, items, _last_item)


def ml_latest_small() -> Benchmark:
    folder = DATA / "ml-latest-small"
    events = pl.read_csv(folder / "ratings.csv", infer_schema=False).select(
        user="userId",
        item="movieId",
        rating=pl.col("rating").cast(float),
        time=pl.col("timestamp").cast(float),
    )
    items = pl.read_csv(folder / "movies.csv", infer_schema=False)
    return _made(
        events, items.select(item="movieId", title="title", genres=pl.col("genres").str.split("|")), _by_time
    )


def online_retail() -> Benchmark:
    return _made(*online_retail_lines(), _by_time)


def online_retail_lines() -> tuple[pl.DataFrame, pl.DataFrame]:
    """The events and the items, unsplit."""
    lines = pl.read_csv(DATA / "online-retail/online_retail.csv.gz", infer_schema=False).drop_nulls(
        "CustomerID"
    )
    events = lines.select(
        user="CustomerID",
        item="StockCode",
        value=pl.col("Quantity").cast(float),
        time=pl.col("InvoiceDate").str.to_datetime().dt.epoch("s").cast(float),
        group="InvoiceNo",
    )
    items = lines.select(item="StockCode", title="Description").unique(
        "item", keep="first", maintain_order=True
    )
    return events, items


LOADERS = {
    "gowalla": gowalla,
    "beauty": beauty,
    "ml-1m": ml_1m,
    "ml-latest-small": ml_latest_small,
    "online-retail": online_retail,
}


def likes(events: pl.DataFrame) -> pl.DataFrame:
    """Without low ratings and returns."""
    for column, least in (("rating", 3), ("value", 1e-9)):
        events = events.filter(pl.col(column) >= least) if column in events.columns else events
    return events


def _made(events: pl.DataFrame, items: pl.DataFrame, split: Callable) -> Benchmark:
    train, test = split(events)
    return _opaque(Benchmark(train, _new_likes(train, test), items, 10, split))


def _new_likes(train: pl.DataFrame, test: pl.DataFrame) -> pl.DataFrame:
    pairs = likes(test).select("user", "item").unique(maintain_order=True)
    return pairs.join(train, on=["user", "item"], how="anti").join(likes(train), on="user", how="semi")


def lines(path: Path) -> pl.DataFrame:
    """Lines of a user and then their items."""
    rows = [(user, item) for user, *items in map(str.split, path.read_text().splitlines()) for item in items]
    return pl.DataFrame(rows, ["user", "item"], orient="row")


def _at_random(events: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    held = pl.Series(np.random.default_rng(1).random(len(events)) < 0.15)
    return events.filter(~held), events.filter(held)


def _last_item(events: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    return events.filter(~pl.col("user").is_last_distinct()), events.filter(pl.col("user").is_last_distinct())


def _by_time(events: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    later = pl.col("time") > events["time"].quantile(0.8)
    return events.filter(~later), events.filter(later)


def _opaque(benchmark: Benchmark) -> Benchmark:
    names = [name for name in ("train", "test", "items") if getattr(benchmark, name) is not None]
    frames = opaque(*(getattr(benchmark, name) for name in names))
    return replace(benchmark, **dict(zip(names, frames, strict=True)))


def opaque(*frames: pl.DataFrame) -> tuple[pl.DataFrame, ...]:
    """With shuffled ids in the columns `user` and `item`, the same in every frame."""
    for seed, column in enumerate(("user", "item")):
        ids = pl.concat([frame[column] for frame in frames if column in frame.columns]).unique().sort()
        fresh = [f"{column[0]}{n:06x}" for n in np.random.default_rng(seed).permutation(len(ids))]
        renamed = pl.col(column).replace_strict(ids, fresh)
        frames = tuple(frame.with_columns(renamed) if column in frame.columns else frame for frame in frames)
    return frames
