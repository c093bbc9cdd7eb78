"""Search, audiences and whole pages: how good, and how costly.

    python -m benchmarks.pages [search] [audience] [page-cost] [search-cost] [audience-cost] [--validation]

Costs are CPU time, through the SDK on an engine in this process, except that of a page, which goes through a
server. The large catalogue and the many users are generated.
"""

import argparse
import re
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random
from string import ascii_lowercase

import numpy as np
import polars as pl

from benchmarks.datasets import DATA
from benchmarks.related import Orders, online_retail, tafeng
from benchmarks.running import running
from shortlist import Client
from shortlist_engine import Shortlist
from shortlist_engine.cli.demo_shop import generate_shop


def search() -> None:
    """Two or three words of a title in any order, where they fit ten titles or fewer."""
    films = pl.read_csv(DATA / "ml-latest-small/movies.csv", infer_schema=False)
    ratings = pl.read_csv(DATA / "ml-latest-small/ratings.csv")
    words = {id: _words(title) for id, title in zip(films["movieId"], films["title"], strict=True)}
    holders: dict[str, set[str]] = {}
    for id, own in words.items():
        for word in own:
            holders.setdefault(word, set()).add(id)
    random, found = Random(0), dict[str, list[bool]]()
    with _trained(ratings, films.with_columns(pl.col("genres").str.split("|"))) as engine:
        for id in random.sample([id for id, own in words.items() if len(own) >= 2], 3000):
            asked = random.sample(words[id], min(random.choice((2, 3)), len(words[id])))
            if len(set.intersection(*(holders[word] for word in asked))) > 10:
                continue
            long = [at for at, word in enumerate(asked) if len(word) >= 3 and word.isalpha()]
            if mistyped := random.random() < 0.2 and bool(long):
                asked[at] = _mistyped(asked[at := random.choice(long)], random)
            hit = id in engine.rank(random.randint(1, 610), text=" ".join(asked)).ids
            for group in ("With a typo" if mistyped else "Spelt right", "All"):
                found.setdefault(group, []).append(hit)
    print("| Texts | Number | In the top ten |\n|---|---|---|")
    for group, hits in sorted(found.items(), reverse=True):
        print(f"| {group} | {len(hits):,} | {np.mean(hits):.1%} |")


def audience(name: str, orders: Orders) -> None:
    """Later buyers among 500 users, over 200 items drawn from those that anyone buys later."""
    earlier, later, items = orders
    later = later.join(earlier, on="user", how="semi").join(earlier, on="item", how="semi")
    buyers = dict(later.group_by("item").agg(pl.col("user").unique()).iter_rows())
    customers = earlier.group_by("user").agg(orders=pl.col("group").n_unique())
    naive = ours = 0
    with _trained(earlier, items, ["popular", *(["content"] if items is not None else [])]) as engine:
        for item in Random(0).sample(sorted(buyers), 200):
            own = earlier.filter(item=item).group_by("user").agg(own=pl.col("group").n_unique())
            listed = customers.join(own, on="user", how="left").fill_null(0)
            usual = listed.sort("own", "orders", "user", descending=True)["user"][:500]
            naive += len(set(usual).intersection(buyers[item]))
            ours += len(set(engine.audience(item, 500, allow_repeats=True).ids).intersection(buyers[item]))
    print(f"| {name} | {naive:,} | {ours:,} | {ours / naive - 1:+.1%} |")


def page_cost() -> None:
    """The server's CPU for a page of six slates, and for the same slates by a Rank each."""
    shop, users = generate_shop(), [f"shopper-{number}" for number in range(1, 301)]
    rows = [{"k": 8}, {"by": "category", "rows": 3, "k": 6}, {"pipeline": "home"}, {"pipeline": "fast"}]
    with (
        _trained(shop.events, shop.items) as engine,
        running(engine.directory, "--workers=1") as server,
        Client(server.address, timeout=120) as client,
    ):
        pages = {user: client.page(user, rows) for user in users}
        started = server.cpu_seconds()
        for user in users:
            client.page(user, rows)
        together, started = server.cpu_seconds() - started, server.cpu_seconds()
        for user, slates in pages.items():
            shown: list[str] = []
            for slate in slates:
                own = {slate.by: slate.value} if slate.by else None
                pipeline = rows[slate.row].get("pipeline")
                shown += client.rank(user, pipeline=pipeline, k=len(slate), filter=own, exclude=shown).ids
        apart = server.cpu_seconds() - started
    print(f"Page: {together / len(users) * 1e3:.1f} ms; six Ranks: {apart / len(users) * 1e3:.1f} ms")


def search_cost(n_items: int = 1_000_000) -> None:
    """Titles of five words, drawn from 200,000 by Zipf's law."""
    random, letters = np.random.default_rng(0), Random(0)
    words = pl.Series(
        ["".join(letters.choices(ascii_lowercase, k=letters.randint(4, 9))) for _ in range(200_000)]
    )
    columns = pl.DataFrame({str(at): words.gather(_zipf(random, len(words), n_items)) for at in range(5)})
    items = columns.select(
        item=pl.int_range(pl.len()).cast(pl.String), title=pl.concat_str(pl.all(), separator=" ")
    )
    with _trained(_events(random, 10_000, n_items, 20), items) as engine:
        engine.rank(0)
        print(
            f"The first search, which builds the index: {_cpu(lambda _: engine.rank(text='zzzz'), 1):,.0f} ms"
        )
        titles = [title.split() for title in items["title"].sample(300, seed=0)]
        texts = {
            "A default Rank": [None] * len(titles),
            "One word": [title[0] for title in titles],
            "Two words": [" ".join(title[:2]) for title in titles],
            "Three, the last cut short": [" ".join(title[:3])[:-2] for title in titles],
            "Two, one with a typo": [f"{_mistyped(title[0], letters)} {title[1]}" for title in titles],
        }
        for name, each in texts.items():
            *_, cost = (_cpu(lambda n, each=each: engine.rank(n, text=each[n]), len(each)) for _ in range(2))
            print(f"{name}: {cost:.2f} ms")


def audience_cost(n_users: int = 100_000) -> None:
    with _trained(_events(np.random.default_rng(0), n_users, 20_000, 30), None, ["popular"]) as engine:
        engine.rank(0)
        first, later = (_cpu(lambda item: engine.audience(item, 500), calls) for calls in (1, 20))
    print(f"500 of {n_users:,} users with 30 events each: {first:.0f} ms at first, then {later:.0f} ms")


def _words(title: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", re.sub(r"\(\d{4}\)", "", title)).encode("ascii", "ignore").decode()
    return list(dict.fromkeys(re.findall("[a-z0-9]+", plain.lower())))


def _mistyped(word: str, random: Random) -> str:
    at, letter = random.randrange(len(word) - 1), random.choice(ascii_lowercase)
    ends = (
        word[at + 1 :],
        letter + word[at:],
        letter + word[at + 1 :],
        word[at + 1] + word[at] + word[at + 2 :],
    )
    return word[:at] + random.choice(ends)


def _zipf(random: np.random.Generator, size: int, count: int) -> np.ndarray:
    return (size ** random.random(count)).astype(int) - 1


def _events(random: np.random.Generator, n_users: int, n_items: int, each: int) -> pl.DataFrame:
    """Each user takes from the items of one of a hundred tastes."""
    users = np.arange(n_users).repeat(each)
    items = _zipf(random, n_items // 100, len(users)) * 100 + users % 100
    return pl.DataFrame({"user": users, "item": items, "time": 1.7e9 + random.random(len(users)) * 1e7})


def _cpu(call: Callable[[int], object], count: int) -> float:
    """Milliseconds for each call."""
    started = time.process_time()
    for number in range(count):
        call(number)
    return (time.process_time() - started) / count * 1e3


@contextmanager
def _trained(
    events: pl.DataFrame, items: pl.DataFrame | None, only: list[str] | None = None
) -> Iterator[Shortlist]:
    with Shortlist() as engine:
        engine.import_events(events)
        if items is not None:
            engine.import_items(items)
        engine.train(only or ())
        yield engine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--validation", action="store_true", help="score the orders before the test's")
    options = parser.parse_args()

    def audiences() -> None:
        print("| Data | Past buyers, then frequent customers | `audience` | Gain |\n|---|---|---|---|")
        audience("Online Retail", online_retail(options.validation))
        audience("Ta-Feng", tafeng(options.validation))

    jobs = {"search": search, "audience": audiences, "page-cost": page_cost}
    jobs |= {"search-cost": search_cost, "audience-cost": audience_cost}
    for name in options.jobs or jobs:
        jobs[name]()


if __name__ == "__main__":
    main()
