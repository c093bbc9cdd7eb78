"""The two rows of an item's page, each judged on its own job; and ranking by expected value.

    python -m benchmarks.related [complements] [substitutes] [revenue] [--validation]

Complements: given one item of a later basket, or half of it, Recall@10 of the rest, beside counting how often
items shared a basket. Substitutes: the share of the top ten that is in the anchor's category, which the
engine is not told, beside the fusion of `item_knn`, `wmf` and `content` and beside chance.
Revenue: what the top ten's hits were worth in each known customer's next order, along the `objective`'s dial.
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

import numpy as np
import polars as pl
import scipy.sparse as sp

from benchmarks.datasets import DATA, online_retail_lines
from shortlist_engine import Shortlist

DAY = 86_400
K = 10
SAMPLE = 3000
FUSED = ["item_knn", "wmf", "content"]

# Earlier events, later events, and the items' attributes.
Orders = tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame | None]
# Events, the attributes that the engine is told, and each item's category.
Shelves = tuple[pl.DataFrame, pl.DataFrame | None, dict[str, object]]


def online_retail(validation: bool) -> Orders:
    """The last 28 days are the test, and the 28 before them the validation."""
    events, items = online_retail_lines()
    return *_cut(events.filter(pl.col("value") > 0), 28 * DAY, validation), items


def tafeng(validation: bool) -> Orders:
    """Baskets are a week apart, counted back from one end. Each customer's last is the test."""
    lines = [line.split() for line in (DATA / "tafeng/baskets.txt").read_text().splitlines()]
    baskets = pl.DataFrame({"user": [line[0] for line in lines], "item": [line[1:] for line in lines]})
    weeks = pl.int_range(pl.len()).reverse().over("user")
    events = baskets.with_row_index("group").with_columns(time=1e9 - weeks * 7.0 * DAY).explode("item")
    return *_cut(_opaque(events)[0].cast({"group": pl.String}), 7 * DAY, validation), None


def groceries() -> Shelves:
    lines = (DATA / "groceries/groceries.csv").read_text().splitlines()
    rows = [(str(basket), item.strip()) for basket, line in enumerate(lines) for item in line.split(",")]
    events, ids = _opaque(pl.DataFrame(rows, ["user", "item"], orient="row"))
    items = pl.read_csv(DATA / "groceries/items.csv").select(pl.col("labels").str.strip_chars(), "level1")
    return events, None, {ids[item]: category for item, category in items.iter_rows() if item in ids}


def beauty() -> Shelves:
    """An item's category is the last of its attribute ids."""
    lines = map(str.split, (DATA / "amazon-beauty/Beauty.txt").read_text().splitlines())
    events, ids = _opaque(
        pl.DataFrame([(u, i) for u, *items in lines for i in items], ["user", "item"], orient="row")
    )
    titles = pl.read_csv(DATA / "amazon-beauty/titles.csv", infer_schema=False)
    tags = json.loads((DATA / "amazon-beauty/Beauty_item2attributes.json").read_text())
    categories = {ids[item]: each[-1] for item, each in tags.items() if each}
    return events, titles.with_columns(pl.col("item").replace_strict(ids)), categories


def carts(later: pl.DataFrame, half: bool) -> list[tuple[list[str], set[str]]]:
    """For a sample of the baskets of two items or more: those given, and the rest."""
    random = np.random.default_rng(0)
    baskets = later.group_by("group").agg(pl.col("item").unique().sort()).sort("group")["item"].to_list()
    baskets = [random.permutation(basket).tolist() for basket in baskets if len(basket) > 1]
    sample = [baskets[at] for at in random.permutation(len(baskets))[:SAMPLE]]
    return [(basket[: (cut := len(basket) // 2 if half else 1)], set(basket[cut:])) for basket in sample]


def counted(earlier: pl.DataFrame, given: list[list[str]]) -> Iterator[list[str]]:
    """The baseline: the items that shared most baskets with those given, and then the best sellers."""
    lines = earlier.unique(["group", "item"])
    ids, columns = np.unique(lines["item"].to_numpy(), return_inverse=True)
    baskets = sp.csr_array((np.ones(len(lines)), (lines["group"].rank("dense").to_numpy(), columns)))
    together, column_of = (baskets.T @ baskets).tocsr(), {item: at for at, item in enumerate(ids)}
    sales = together.diagonal() / (baskets.shape[0] + 1)
    for cart in given:
        known = [column_of[item] for item in cart if item in column_of]
        scores = together[known].sum(axis=0) + sales
        scores[known] = -1
        yield ids[np.argpartition(-scores, K)[:K]].tolist()


def complements(name: str, orders: Orders) -> None:
    earlier, later, items = orders
    with _trained(earlier, items, ["complements"]) as engine:
        for half in (False, True):
            given, wanted = zip(*carts(later, half), strict=True)
            ours = (
                [i.id for i in engine.rank(history=cart, pipeline="bought_together", k=K)] for cart in given
            )
            naive, found = (
                np.mean(
                    [
                        len(rest.intersection(slate)) / len(rest)
                        for slate, rest in zip(slates, wanted, strict=True)
                    ]
                )
                for slates in (counted(earlier, list(given)), ours)
            )
            part = "half" if half else "one item"
            print(f"| {name} | {part} | {naive:.4f} | {found:.4f} | {found / naive - 1:+.0%} |")


def substitutes(name: str, shelves: Shelves) -> None:
    events, items, categories = shelves
    by_sales = events["item"].value_counts().sort("count", "item", descending=True)["item"].to_list()
    by_sales = [item for item in by_sales if item in categories]
    groups = {"best sellers": by_sales[: len(by_sales) // 10], "tail": by_sales[len(by_sales) // 2 :]}
    everything = np.array(list(categories.values()))
    with _trained(events, items, ["substitutes", *FUSED[: 2 if items is None else 3]]) as engine:
        for group, anchors in groups.items():
            anchors = np.random.default_rng(0).permutation(anchors)[:1000].tolist()
            cells = [np.mean([np.mean(everything == categories[anchor]) for anchor in anchors])]
            for generators in (FUSED[: 2 if items is None else 3], None):
                slates = [
                    engine.rank(history=[a], pipeline="similar_items", generators=generators, k=K)
                    for a in anchors
                ]
                pairs = [
                    (anchor, item.id) for anchor, slate in zip(anchors, slates, strict=True) for item in slate
                ]
                cells.append(np.mean([categories.get(item) == categories[anchor] for anchor, item in pairs]))
            print(f"| {name} | {group} | " + " | ".join(f"{cell:.0%}" for cell in cells) + " |")


def revenue(validation: bool) -> None:
    lines = pl.read_csv(DATA / "online-retail/online_retail.csv.gz", infer_schema=False).drop_nulls(
        "CustomerID"
    )
    events, items = online_retail_lines()
    events = events.with_columns(paid=pl.col("value") * lines["UnitPrice"].cast(float))
    earlier, later = _cut(events.filter(pl.col("value") > 0), 28 * DAY, validation)
    worth = earlier.group_by("item").agg(price=(pl.col("paid") / pl.col("value")).median())
    first = pl.col("group") == pl.col("group").sort_by("time").first().over("user")
    wanted = (
        later.filter(first)
        .join(earlier, on="user", how="semi")
        .group_by("user", "item")
        .agg(pl.col("paid").sum())
    )
    orders = {user: dict(rows) for user, rows in wanted.rows_by_key("user").items()}

    with _trained(earlier.drop("paid"), items.join(worth, on="item"), None) as engine:
        prices, plain = dict(worth.iter_rows()), None
        for quantity, weight in [(False, 0), *product((True, False), (0.5, 1))]:
            params = {"objective": {"weight": weight, "quantity": quantity}}
            totals, recalls = np.zeros(2), []
            for user, order in orders.items():
                slate = engine.rank(user, k=K, allow_repeats=True, rules=["objective"], params=params)
                hits = [item.id for item in slate if item.id in order]
                totals += sum(map(order.get, hits)), sum(map(prices.get, hits))
                recalls.append(len(hits) / len(order))
            plain = totals if plain is None else plain
            paid, priced = totals / plain - 1
            print(f"| {weight} | {quantity} | {paid:+.0%} | {priced:+.0%} | {np.mean(recalls):.3f} |")


@contextmanager
def _trained(
    events: pl.DataFrame, items: pl.DataFrame | None, generators: list[str] | None
) -> Iterator[Shortlist]:
    with Shortlist() as engine:
        engine.import_events(events)
        if items is not None:
            engine.import_items(items)
        engine.train(["trending", *generators] if generators else [])
        yield engine


def _cut(events: pl.DataFrame, span: float, validation: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    end = events["time"].max() - span * validation
    return events.filter(pl.col("time") <= end - span), events.filter(
        pl.col("time").is_between(end - span, end, "right")
    )


def _opaque(events: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, str]]:
    """With shuffled item ids, and each old id's new one."""
    old = events["item"].unique().sort()
    ids = {
        item: f"i{n:06x}" for item, n in zip(old, np.random.default_rng(0).permutation(len(old)), strict=True)
    }
    return events.with_columns(pl.col("item").replace_strict(ids)), ids


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=["complements", "substitutes", "revenue"])
    parser.add_argument("--validation", action="store_true", help="score the baskets before the test's")
    options = parser.parse_args()
    if "complements" in options.jobs:
        print("| Data | Given | Counting | `bought_together` | Gain |\n|---|---|---|---|---|")
        complements("Online Retail", online_retail(options.validation))
        complements("Ta-Feng", tafeng(options.validation))
    if "substitutes" in options.jobs:
        print("| Data | Anchors | Chance | Fusion | `similar_items` |\n|---|---|---|---|---|")
        substitutes("Groceries", groceries())
        substitutes("Beauty", beauty())
    if "revenue" in options.jobs:
        print("| Weight | Quantity | Paid for hits | Prices of hits | Recall@10 |\n|---|---|---|---|---|")
        revenue(options.validation)


if __name__ == "__main__":
    main()
