"""Divides the events into those to train on and those to test with."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from shortlist_engine.api import Dataset, Events, Mask
from shortlist_engine.config import Config, EventsConfig
from shortlist_engine.data import splits
from shortlist_engine.data.build import build_dataset
from shortlist_engine.data.records import Tables
from shortlist_engine.errors import InvalidInput, NotReady
from shortlist_engine.offline.evaluation.options import EvaluationOptions
from shortlist_engine.offline.training.holdout import hold_out

_SHARE = 0.2


@dataclass(frozen=True)
class Trial:
    how: str  # which events are held out, in words
    split: splits.Split
    config: Config  # to train with
    strangers: int = 0  # users whom only a test file names


def from_store(tables: Tables, config: Config, options: EvaluationOptions) -> Trial:
    data = _liking(build_dataset(tables, config.events))
    how, held = _held_out(data, options, config.training.seed)
    if options.split == "random" and config.events.ordered is None:
        # The right answers come from anywhere in a history, so its end says nothing special about them.
        config = config.model_copy(update={"events": config.events.model_copy(update={"ordered": False})})
    return Trial(how, splits.split(data, held, config.events), config)


def from_file(tables: Tables, config: Config, test: pl.DataFrame) -> Trial:
    """`test` has the columns of `read_events`. Everything in the store is trained on."""
    data = _liking(_knowing(tables, config.events, test["item"]))
    types = {name: row for row, name in enumerate(data.types)}
    added = Events(
        users=data.user_ids.rows(test["user"].to_list()),
        items=data.catalogue.ids.rows(test["item"].to_list()),
        types=np.array([types.setdefault(name or "", len(types)) for name in test["type"]], np.int32),
        ratings=test["rating"].cast(pl.Float32).to_numpy(),
        values=test["value"].cast(pl.Float32).to_numpy(),
        times=test["time"].to_numpy(),
        groups=np.full(len(test), -1, np.int32),
    )
    columns = zip(data.events, added.select(added.users >= 0), strict=True)
    both = Events._make(np.concatenate(pair) for pair in columns)  # type: ignore[arg-type]
    order = np.lexsort((np.nan_to_num(both.times, nan=-np.inf), both.users))
    whole = replace(data, events=both.select(order), types=tuple(types))
    split = splits.split(whole, order >= len(data.events.users), config.events)
    return Trial("those of the test file", split, config, test["user"].filter(added.users < 0).n_unique())


def _held_out(data: Dataset, options: EvaluationOptions, seed: int) -> tuple[str, Mask]:
    # The splits choose among liked items. Here low ratings must have their turn too, or RMSE would be biased.
    taken = (data.histories.takes > 0).astype(np.float32)
    data, share = replace(data, histories=data.histories._replace(strengths=taken)), options.share or _SHARE
    match options.split:
        case "time" if np.isnan(data.now):
            raise InvalidInput("no event has a time; use the split `last` or `random`")
        case "time":
            return f"the newest {share:.0%}", splits.by_time(data, share)
        case "last":
            return "each user's last item", splits.last_items(data)
        case "random":
            return f"{share:.0%} of each user's items, at random", splits.at_random(data, share, seed)
    return hold_out(data, seed)


def _knowing(tables: Tables, config: EventsConfig, item_ids: pl.Series) -> Dataset:
    """With a row for each of these items, so that a right answer which nobody could give still counts."""
    new = pl.DataFrame({"id": item_ids.unique()}).join(tables.items, on="id", how="anti")
    blank = new.with_columns(attributes=pl.lit("{}"), deleted=False, described=False)
    items = pl.concat([tables.items, blank], how="vertical_relaxed")
    return build_dataset(replace(tables, items=items), config)


def _liking(data: Dataset) -> Dataset:
    if not data.sequences.nnz:
        raise NotReady(
            "no event shows that a user likes an item; add some with `shortlist import events FILE`"
        )
    return data
