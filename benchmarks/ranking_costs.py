"""CPU time: to train `hinge` on made-up examples, and for one call of each rule and of `pagerank`.

python -m benchmarks.ranking_costs
"""

import time
import timeit
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from shortlist_engine.api import Candidates, Examples, Run
from shortlist_engine.demo.shop import generate_shop
from shortlist_engine.host import Host
from shortlist_engine.testing import dataset

FEATURES, CANDIDATES = 60, 200
CALLS = [
    ("pagerank", {}),
    ("pagerank", {"personalised": True}),
    ("freshness", {}),
    ("fatigue", {}),
    ("diversity", {}),
    ("diversity", {"at_most": {"brand": 2}}),
    ("exploration", {}),
    (
        "editorial",
        {"pin": [{"filter": {"price": {"lt": 20}}}], "boost": [{"filter": {"category": "coffee"}}]},
    ),
]


def examples(rows: int) -> Examples:
    """Correlated features, and a hundred rows a query, of which five are taken."""
    random = np.random.default_rng(0)
    merit = random.standard_normal((rows, 1), np.float32)
    features = merit + random.standard_normal((rows, FEATURES), np.float32)
    places = (random.standard_normal(rows) - merit[:, 0]).reshape(-1, 100).argsort().argsort().ravel()
    labels = np.select([places == 0, places < 5], [2, 1]).astype(np.float32)
    names, starts = tuple(map(str, range(FEATURES))), np.arange(0, rows + 1, 100, np.int32)
    return Examples(features, names, labels, np.ones(rows, np.float32), starts)


def main() -> None:
    plugins = {name: plugin.cls for name, plugin in Host().plugins.items()}
    hinge = plugins["hinge"]
    hinge.fit(None, examples(1000), hinge.Config(), Run())
    for rows in (100_000, 500_000):
        taught, started = examples(rows), time.process_time()
        hinge.fit(None, taught, hinge.Config(), Run())
        print(f"hinge, {rows:,} examples of {FEATURES} features: {time.process_time() - started:.1f} s")

    shop = generate_shop()
    data = dataset(shop.events, items={item.pop("item"): item for item in shop.items.to_dicts()})
    random, query = np.random.default_rng(0), data.query(0)
    query.history = query.history._replace(ignored=np.ones_like(query.history.ignored))
    items = random.permutation(data.n_items)[:CANDIDATES].astype(np.int32)
    candidates = Candidates(
        items, -np.sort(random.standard_normal(len(items), np.float32)), data.catalogue, None, 10
    )
    for name, given in CALLS:
        cls, config = plugins[name], plugins[name].Config(**given)
        work = (
            cls(cls.fit(data, None, config, Run()), config).rank
            if name == "pagerank"
            else cls({}, config).apply
        )
        call = partial(work, query, candidates, config)
        call()
        seconds = min(timeit.repeat(call, timer=time.process_time, number=200, repeat=5)) / 200
        print(f"{name} {' '.join(given)}, {len(items)} candidates: {seconds * 1e6:.0f} µs")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
