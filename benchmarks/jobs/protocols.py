"""Each job's training part and test cases. With `validation`, both come from the training part."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from benchmarks import datasets
from benchmarks.datasets import DATA, lines, opaque
from benchmarks.jobs import baselines

HOUR, DAY, WEEK = 3600, 86_400, 7 * 86_400
_END = 1_700_000_000  # for the sets that come without times
_CLICKS = 15_000


@dataclass(frozen=True)
class Case:
    """One question, and the right answers to it."""

    truth: set[str]
    user: str | None = None
    history: list[str] | None = None  # a guest's, sent with the request
    before: Sequence[dict[str, object]] = ()  # events to record first
    own: set[str] = field(default_factory=set)  # what the user took before, where repeats are allowed


@dataclass(frozen=True)
class Job:
    train: pl.DataFrame
    items: pl.DataFrame | None
    cases: list[Case]
    baseline: Callable[[list[Case]], Iterator[list[str]]]  # a ranking for each case, in turn
    measures: tuple[str, ...]
    k: int = 10
    allow_repeats: bool = False
    allow: list[str] | None = None


def feed(validation: bool) -> Job:
    """Deskdrop: train on the first 80%, replay 30 days, and ask before a user first opens each article."""
    events = pl.read_csv(DATA / "deskdrop/interactions.csv.gz", infer_schema=False).select(
        user="personId", item="contentId", type="eventType", time=pl.col("timestamp").cast(float)
    )
    events = events.sort("time", maintain_order=True)
    for _ in range(1 + validation):
        events, later = events[: len(events) * 4 // 5], events[len(events) * 4 // 5 :]
    seen, cases, waiting = set(events.select("user", "item").rows()), [], []
    for event in later.filter(pl.col("time") <= later["time"][0] + 30 * DAY).to_dicts():
        if (pair := (event["user"], event["item"])) not in seen:
            seen.add(pair)
            cases.append(Case({event["item"]}, event["user"], before=waiting))
            waiting = []
        waiting.append(event)
    return Job(events, None, cases, partial(baselines.most_read_lately, events), ("hit_rate", "ndcg"))


def next_basket(validation: bool) -> Job:
    """Ta-Feng: each customer's last basket. Baskets are a week apart, counted back from one shared end."""
    rows = [line.split() for line in (DATA / "tafeng/baskets.txt").read_text().splitlines()]
    baskets = pl.DataFrame({"user": [row[0] for row in rows], "item": [row[1:] for row in rows]})
    back = (pl.len() - 1 - pl.int_range(pl.len())).over("user")
    baskets = baskets.with_columns(time=_END - WEEK * back, group=pl.int_range(pl.len()).cast(str))
    [events] = opaque(
        baskets.explode("item")
        .sample(fraction=1, shuffle=True, seed=0)
        .sort("time", "group", maintain_order=True)
    )
    cut = _END - WEEK * validation
    return _baskets(events.filter(pl.col("time") < cut), events.filter(pl.col("time") == cut), None)


def next_order(validation: bool, weeks_earlier: int = 0) -> Job:
    """Online Retail: each known customer's first order in the 28 days after the training part."""
    events, items = datasets.online_retail_lines()
    events = events.filter(pl.col("value") > 0).sort("time", maintain_order=True)
    cut = events["time"][-1] - 28 * DAY * (1 + validation) - WEEK * weeks_earlier
    train = events.filter(pl.col("time") <= cut)
    later = events.filter(pl.col("time").is_between(cut, cut + 28 * DAY, closed="right"))
    first = later.filter(pl.col("group") == pl.col("group").first().over("user"))
    return _baskets(train, first, items.join(train, on="item", how="semi"))


def next_click(validation: bool) -> Job:
    """Diginetica: each training session is a user, a minute after the one before. Test cases are guests."""
    train, test = (DATA / "diginetica" / name for name in ("train.txt", "test.txt"))
    sessions = [line.split() for line in train.read_text().splitlines()]
    if validation:
        sessions, later = sessions[:-15_000], sessions[-15_000:]
        known = {item for session in sessions for item in session}
        later = [[item for item in session if item in known] for session in later]
        asked = [session[:end] for session in later for end in range(2, len(session) + 1)]
    else:
        asked = [line.split() for line in test.read_text().splitlines()]
    asked = [asked[at] for at in np.random.default_rng(0).permutation(len(asked))[:_CLICKS]]
    events, clicks = opaque(*map(_sessions, (sessions, asked)))
    cases = [Case({items[-1]}, history=items[:-1]) for _, items in _by_user(clicks).items()]
    return Job(
        events, None, cases, partial(baselines.own_then_following, events), ("hit_rate", "mrr"), 20, True
    )


def new_items(validation: bool) -> Job:
    """Beauty: a tenth of the items keep their title and lose their events, and are ranked alone."""
    titles = pl.read_csv(DATA / "amazon-beauty/titles.csv", infer_schema=False)
    events, items = opaque(lines(DATA / "amazon-beauty/Beauty.txt"), titles)
    tenths = np.array_split(np.random.default_rng(0).permutation(items["item"].to_list()), 10)
    if validation:
        events, items = (frame.filter(~pl.col("item").is_in(tenths[0].tolist())) for frame in (events, items))
    new = sorted(tenths[validation].tolist())
    train = events.filter(~pl.col("item").is_in(new))
    last = events.filter(pl.col("user").is_last_distinct(), pl.col("item").is_in(new))
    cases = [
        Case({item}, user)
        for user, item in last.join(train, on="user", how="semi", maintain_order="left").rows()
    ]
    return Job(
        train,
        items,
        cases,
        partial(baselines.like_titles, train, items, new),
        ("hit_rate", "ndcg"),
        allow=new,
    )


def hourly_films(validation: bool) -> Job:
    """ML-1M's last film, with each user's events an hour apart and ending together."""
    films = datasets.ml_1m().validation() if validation else datasets.ml_1m()
    train = films.train.with_columns(time=_END - HOUR * (pl.len() - pl.int_range(pl.len())).over("user"))
    cases = [Case({item}, user) for user, item in films.test.sort("user").rows()]
    return Job(train, films.items, cases, partial(baselines.most_popular, train), ("ndcg", "hit_rate"))


JOBS: dict[str, Callable[[bool], Job]] = {
    "feed": feed,
    "next-basket": next_basket,
    "next-order": next_order,
    "next-click": next_click,
    "new-items": new_items,
    "hourly-films": hourly_films,
    **{f"next-order-{weeks}": partial(next_order, weeks_earlier=weeks) for weeks in range(1, 8)},
}
WEEKLY = [name for name in JOBS if name.startswith("next-order")]


def _baskets(train: pl.DataFrame, test: pl.DataFrame, items: pl.DataFrame | None) -> Job:
    own, wanted = _by_user(train), _by_user(test)
    cases = [Case(set(wanted[user]), user, own=set(own[user])) for user in sorted(own.keys() & wanted.keys())]
    return Job(
        train, items, cases, partial(baselines.usual_items, train), ("recall", "ndcg"), allow_repeats=True
    )


def _sessions(sessions: list[list[str]]) -> pl.DataFrame:
    """A session's clicks are a second apart."""
    start = _END - 60 * len(sessions)
    rows = [
        (str(number), item, start + 60 * number + step)
        for number, session in enumerate(sessions)
        for step, item in enumerate(session)
    ]
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row")


def _by_user(events: pl.DataFrame) -> dict[str, list[str]]:
    items = defaultdict(list)
    for user, item in events.select("user", "item").iter_rows():
        items[user].append(item)
    return items
