"""The vector index on `wmf`'s vectors: build time, and latency and recall under filters after a restart.

    python -m benchmarks.vector_index [--data gowalla|beauty|million|unit] [--methods auto graph exact]

Recall is against exact search, for users whom the build did not see, with their own items left out.
Latency is the thread's CPU time.
"""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks.datasets import beauty, gowalla
from shortlist_engine.api import Dataset, Eligible, IndexSettings, Run, VectorIndex
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.wmf import WMF
from shortlist_plugins.shared.sampling import sample_queries

SHARES = (1, 0.5, 0.1, 0.01, 0.0001)
TARGETS = "recall 0.95, and under a filter at most twice the unfiltered latency"


def million(items: int = 1_000_000, users: int = 200_000, tastes: int = 2_000) -> pl.DataFrame:
    """A long tail in which every item is taken. A user has three tastes, and strays a fifth of the time."""
    random = np.random.default_rng(0)
    item = np.concatenate([np.arange(items), (random.random(4 * items) ** 4 * items).astype(int)])
    taste = (item + random.integers(0, 3, len(item)) ** 2 * 37) % tastes
    user = taste + tastes * random.integers(0, users // tastes, len(item))
    user = np.where(random.random(len(item)) < 0.2, random.integers(0, users, len(item)), user)
    return pl.DataFrame({"user": user, "item": item}).cast(pl.String)


def embed(data: Dataset, factors: int) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """Item vectors, and a thousand users' vectors and items."""
    chosen = {name: values[0] for name, values in WMF.choices(data, WMF.Config()).items()}
    config = WMF.Config(**chosen | {"factors": factors, "index": {"method": "exact"}})
    model = WMF(WMF.fit(data, config, Run()), config)
    queries = list(sample_queries(data, seed=0, count=1000))
    return model.state["index"].vectors, list(map(model.embed, queries)), [each.items for each in queries]


def unit_vectors(items: int, size: int) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """As `embed`, but generated: equally long, on a curved surface of half the dimensions."""
    random = np.random.default_rng(0)
    surface = random.normal(size=(size // 2, size)) / (size // 2) ** 0.5
    points = np.tanh(random.normal(size=(items + 1000, size // 2)) @ surface)
    points += 0.2 * random.normal(size=points.shape)
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    return points[:items], list(points[items:]), [np.empty(0, np.int32)] * 1000


def filters(vectors: np.ndarray) -> dict[str, Eligible]:
    draws, lengths = np.random.default_rng(1).random(len(vectors)), np.linalg.norm(vectors, axis=1)
    masks = {f"{share:.2%} at random": draws < share for share in SHARES}
    # Like a category, these pass items that resemble each other, or that few users took.
    slant = vectors @ vectors[lengths.argmax()] / lengths.clip(1e-20)
    masks |= {f"{share:.0%} alike": slant > np.quantile(slant, 1 - share) for share in (0.5, 0.05, 0.01)}
    masks["50% long tail"] = lengths < np.median(lengths)
    return {name: Eligible(mask & (lengths > 0)) for name, mask in masks.items()}


def search(
    index: VectorIndex, user: np.ndarray, seen: np.ndarray, passing: Eligible, k: int
) -> tuple[float, np.ndarray]:
    eligible, started = passing.without(seen), time.thread_time()
    found = index.scores(user).top(k, eligible)[0]
    seconds = time.thread_time() - started
    assert len(found) == min(k, eligible.count)
    return seconds, found


def recall(found: np.ndarray, scores: np.ndarray, eligible: Eligible) -> float:
    rivals = scores[eligible.mask & (scores >= scores[found].min())]
    return float(np.mean(scores[found] >= np.sort(rivals)[-len(found)]))


def measure(vectors: np.ndarray, users: list[np.ndarray], seen: list[np.ndarray], method: str) -> None:
    run, started = Run(), time.perf_counter()
    built = VectorIndex.build(vectors, users[:500], IndexSettings(method=method), run)
    print(f"{method}: built in {time.perf_counter() - started:.1f} s; {run.notes['index']}")
    users, seen = users[500:700], seen[500:700]
    exact = np.array(users) @ vectors.T
    with tempfile.TemporaryDirectory() as folder:
        built.save(Path(folder))
        index = VectorIndex.load(Path(folder))
        index.vectors.sum()  # maps the pages in, as a server's first requests do
        for (name, passing), k in product(filters(vectors).items(), (10, 100)):
            times, answers = zip(
                *[search(index, *each, passing, k) for each in zip(users, seen, strict=True)], strict=True
            )
            recalls = list(map(recall, answers, exact, map(passing.without, seen)))
            median, slow = 1e6 * np.percentile(times, [50, 99])
            latency = f"median {median:5.0f} µs  p99 {slow:5.0f} µs"
            print(f"{name:>19}  top {k:3}  {latency}  recall {np.mean(recalls):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=["gowalla", "beauty", "million", "unit"], default="gowalla")
    parser.add_argument("--items", type=int, default=500_000, help="how many unit vectors")
    parser.add_argument("--factors", type=int, default=128)
    parser.add_argument("--methods", nargs="+", default=["auto"], choices=["auto", "exact", "scan", "graph"])
    options = parser.parse_args()
    events = {"gowalla": lambda: gowalla().train, "beauty": lambda: beauty().train, "million": million}
    with threadpool_limits(1, "blas"):
        if options.data == "unit":
            embedded = unit_vectors(options.items, options.factors)
        else:
            embedded = embed(dataset(events[options.data]()), options.factors)
        print(f"{len(embedded[0]):,} items, {options.factors} factors. Targets: {TARGETS}")
        for method in options.methods:
            measure(*embedded, method)


if __name__ == "__main__":
    main()
