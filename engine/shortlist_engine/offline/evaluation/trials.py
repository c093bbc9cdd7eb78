"""Chooses the events to train on, and the moments among the others at which a user is asked about."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from shortlist_engine.api import Action, Dataset, Events, Mask, Rows
from shortlist_engine.config import Config, EventsConfig
from shortlist_engine.data import splits
from shortlist_engine.data.build import build_dataset, with_events
from shortlist_engine.data.feed import shows_interest
from shortlist_engine.data.histories import cleaned
from shortlist_engine.data.records import Tables
from shortlist_engine.errors import InvalidInput, NotReady
from shortlist_engine.offline.evaluation.options import EvaluationOptions
from shortlist_engine.offline.training.holdout import Moments, hold_out
from shortlist_engine.offline.training.replay import Replay

_SHARE = 0.2
_SESSION_GAP = 1800  # seconds
_ORDER_SECONDS = 600  # the lines of an order with no id may be dated so far apart


@dataclass(frozen=True)
class Trial:
    how: str  # which events are held out and what is asked, in words
    replay: Replay
    later: Dataset  # the held-out events alone
    config: Config  # to train with
    as_guests: bool = False  # a request names no user, and brings the session as its history
    strangers: int = 0  # users whom only a test file names


def from_store(tables: Tables, config: Config, options: EvaluationOptions) -> Trial:
    data, seed = _liking(build_dataset(tables, config.events)), config.training.seed
    if options.split == "random" and config.events.ordered is None:
        # The right answers come from anywhere in a history, so its end says nothing special about them.
        config = config.model_copy(update={"events": config.events.model_copy(update={"ordered": False})})
        data = replace(data, ordered=False)
    match options.split:
        case None | "replay":
            how, held = hold_out(data, seed)
            return _trial(f"{how}, asked before each next click or basket", data, held, config)
        case "next-click":
            how, held = hold_out(data, seed)
            trial = _trial(f"{how}, asked as a guest before each click of a session", data, held, config)
            moments = _clicks(trial.replay)
            moments = moments.select(np.random.default_rng(seed).permutation(len(moments.users)))
            return replace(trial, replay=replace(trial.replay, moments=moments), as_guests=True)
        case "next-basket":
            how, held, wanted = _next_baskets(data, seed)
            kept = ~held | wanted
            return _at_the_cut(
                _trial(how, replace(data, events=data.events.select(kept)), held[kept], config)
            )
    how, held = _held_out(data, options, seed)
    return _at_the_cut(_trial(how, data, held, config))


def from_file(tables: Tables, config: Config, test: pl.DataFrame) -> Trial:
    """`test` has the columns of `read_events`. Everything in the store is trained on."""
    data = _liking(_knowing(tables, config.events, test["item"]))
    types = {name: row for row, name in enumerate(data.types)}
    added = Events(
        users=data.user_ids.rows(test["user"].to_list()),
        items=data.catalogue.ids.rows(test["item"].to_list()),
        types=np.array(
            [types.setdefault((name or "").lower(), len(types)) for name in test["type"]], np.int32
        ),
        ratings=test["rating"].cast(pl.Float32).to_numpy(writable=True),
        values=test["value"].cast(pl.Float32).to_numpy(writable=True),
        times=test["time"].to_numpy(),
        groups=np.full(len(test), -1, np.int32),
    )
    known = cleaned(added.select(added.users >= 0), list(types), data.meaning)
    both = Events._make(np.concatenate([data.events[at], known[at]]) for at in range(len(known)))
    held = np.arange(len(both.users)) >= len(data.events.users)
    order = np.lexsort((held, both.users))
    alike = config.events.model_copy(update={"ordered": data.ordered})
    whole = with_events(replace(data, types=tuple(types)), both.select(order), alike)
    trial = _at_the_cut(_trial("those of the test file", whole, held[order], config))
    return replace(trial, strangers=test["user"].filter(added.users < 0).n_unique())


def _trial(how: str, data: Dataset, held: Mask, config: Config) -> Trial:
    replay = Replay.of(data, held, config.events, config.training.seed, threads=1)
    later = with_events(data, data.events.select(held), config.events.model_copy(update={"ordered": False}))
    return Trial(how, replay, later, config)


def _at_the_cut(trial: Trial) -> Trial:
    """Ask about each user once, knowing none of the held-out events, for all of theirs."""
    replay, users = trial.replay, np.arange(trial.later.n_users, dtype=np.int32)
    firsts, ends = (np.searchsorted(replay.events.users, users, side) for side in ("left", "right"))
    starts = firsts + np.bincount(replay.earlier.events.users, minlength=len(users))
    able = (starts < ends) & (np.diff(replay.earlier.sequences.indptr) > 0)
    order = np.random.default_rng(trial.config.training.seed).permutation(np.flatnonzero(able))
    bounds = np.array([firsts, starts, ends], np.int32)[:, order]
    times, weights = np.full(len(order), -np.inf), np.ones(len(order), np.float32)
    moments = Moments(users[order], bounds[0], bounds[1], bounds[2], times, weights)
    return replace(trial, replay=replace(replay, moments=moments, feed=replay.feed.select(slice(0))))


def _held_out(data: Dataset, options: EvaluationOptions, seed: int) -> tuple[str, Mask]:
    # The splits choose among liked items. Here low ratings must have their turn too, or RMSE would be biased.
    taken = (data.histories.takes > 0).astype(np.float32)
    data, share = replace(data, histories=data.histories._replace(strengths=taken)), options.share or _SHARE
    if options.split == "last":
        return "each user's last item", splits.last_items(data)
    if options.split == "random":
        return f"{share:.0%} of each user's items, at random", splits.at_random(data, share, seed)
    if np.isnan(data.now):
        raise InvalidInput("no event has a time; use the split `last` or `random`")
    return f"the newest {share:.0%}", splits.by_time(data, share)


def _next_baskets(data: Dataset, seed: int) -> tuple[str, Mask, Mask]:
    """How, in words; the events that are held out; and those among them that make up the wanted baskets."""
    events, actions = data.events, data.type_actions[data.events.types]
    bought = shows_interest(events, actions, data.meaning)
    bought &= (actions == Action.PURCHASE) | (not data.meaning.has_purchases)
    lines, basket = events.select(bought), np.full(len(bought), -1)
    basket[bought] = np.cumsum(_begins(lines, _ORDER_SECONDS))
    if data.time_scale:
        how, held = "each known user's first basket after one point in time", hold_out(data, seed)[1]
        chosen = np.full(data.n_users, np.iinfo(int).max)
        np.minimum.at(chosen, events.users[bought & held], basket[bought & held])
        return how, held, held & (basket == chosen[events.users])
    if (lines.groups < 0).all():
        raise InvalidInput("no event has a time or a group, so there are no baskets; use another split")
    last = np.zeros(data.n_users, int)
    last[lines.users] = basket[bought]
    held = basket == last[events.users]
    held &= (np.bincount(events.users[bought & ~held], minlength=data.n_users) > 0)[events.users]
    return "each user's last basket", held, held


def _clicks(replay: Replay) -> Moments:
    """Each held-out event that shows interest and does not open its session."""
    events, data = replay.events, replay.earlier
    places = np.arange(len(events.users), dtype=np.int32)
    own = places - np.searchsorted(events.users, events.users)
    held = own >= np.bincount(data.events.users, minlength=data.n_users)[events.users]
    firsts: Rows = np.maximum.accumulate(np.where(_begins(events, _SESSION_GAP), places, np.int32(0)))
    wanted = held & (firsts < places) & shows_interest(events, data.type_actions[events.types], data.meaning)
    times = np.nan_to_num(events.times, nan=-np.inf)
    return Moments(
        events.users, firsts, places, places + np.int32(1), times, np.ones(len(times), np.float32)
    ).select(wanted)


def _begins(events: Events, gap: float) -> Mask:
    """Where each basket or session begins: with another group or, where there is none, after a gap."""
    grouped = (events.groups[1:] >= 0) & (events.groups[:-1] >= 0)
    apart = np.where(grouped, np.diff(events.groups) != 0, np.diff(events.times) > gap)
    return np.append(True, apart | (np.diff(events.users) != 0))[: len(events.users)]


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
