"""What a user would write in ten lines. Each yields a ranking for every case."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import combinations, islice
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

if TYPE_CHECKING:
    from benchmarks.jobs.protocols import Case

_ENOUGH = 20


def most_read_lately(train: pl.DataFrame, cases: list[Case]) -> Iterator[list[str]]:
    """The last 1,000 events, counted with a half-life of six hours."""
    seen, recent = set(train.select("user", "item").rows()), deque(train.select("item", "time").rows(), 1000)
    for case in cases:
        seen.update((event["user"], event["item"]) for event in case.before)
        recent.extend((event["item"], event["time"]) for event in case.before)
        counts, now = Counter[str](), recent[-1][1]
        for item, time in recent:
            counts[item] += 0.5 ** ((now - time) / (6 * 3600))
        yield [item for item, _ in counts.most_common() if (case.user, item) not in seen]


def usual_items(train: pl.DataFrame, cases: list[Case]) -> Iterator[list[str]]:
    """The items in most of the customer's baskets, filled with the shop's. The shop's counts settle ties."""
    bought, own = train.select("user", "item", "group").unique(maintain_order=True), defaultdict(Counter)
    shop = Counter(bought["item"])
    for user, item, _ in bought.iter_rows():
        own[user][item] += 1
    best = [item for item, _ in shop.most_common(_ENOUGH)]
    for case in cases:
        ranked = sorted((-count, -shop[item], item) for item, count in own[case.user].items())
        yield list(dict.fromkeys([item for *_, item in ranked] + best))


def own_then_following(train: pl.DataFrame, cases: list[Case]) -> Iterator[list[str]]:
    """The session's own items, latest first, then what followed its last one most often and soonest."""
    following = defaultdict(Counter)
    for session in train.group_by("user", maintain_order=True).agg("item")["item"].to_list():
        for (at, item), (then, later) in combinations(enumerate(session), 2):
            following[item][later] += 1 / (then - at)
    for case in cases:
        followers = [item for item, _ in following[case.history[-1]].most_common()]
        yield list(dict.fromkeys(case.history[::-1] + followers))


def like_titles(
    train: pl.DataFrame, items: pl.DataFrame, new: list[str], cases: list[Case]
) -> Iterator[list[str]]:
    """The cosine of a new item's title to those of the history, by TF-IDF."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectors, row = (
        TfidfVectorizer().fit_transform(items["title"].fill_null("")),
        {id: n for n, id in enumerate(items["item"])},
    )
    likeness = (vectors @ vectors[[row[item] for item in new]].T).toarray()
    histories = dict(train.group_by("user").agg("item").rows())
    for case in cases:
        scores = likeness[[row[item] for item in histories[case.user]]].sum(axis=0)
        yield [new[at] for at in np.argsort(-scores, kind="stable")[:_ENOUGH]]


def most_popular(train: pl.DataFrame, cases: list[Case]) -> Iterator[list[str]]:
    """The most taken items that the user has not seen."""
    best = [item for item, _ in Counter(train["item"]).most_common()]
    seen = {user: set(items) for user, items in train.group_by("user").agg("item").rows()}
    for case in cases:
        yield list(islice((item for item in best if item not in seen[case.user]), _ENOUGH))
