"""two_tower alone: its quality, its reach to items with no events, and its training speed beside PyTorch.

    python -m benchmarks.two_tower [--parts beauty,gowalla,ml-1m,cold,pytorch] [--validation]

`cold` withholds every event of a tenth of Beauty's items, and measures `content` too.
"""

import argparse
import time

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks.datasets import LOADERS, Benchmark
from benchmarks.quality_scorer import score
from shortlist_engine.api import Dataset, Eligible, Generator, Run
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.content import Content
from shortlist_plugins.generators.two_tower import TwoTower
from shortlist_plugins.generators.two_tower.trained import describe, prepare
from shortlist_plugins.generators.two_tower.trainer import SHARD

TARGETS = {"beauty": "NDCG@10 0.045 within 120 s", "gowalla": "Recall@20 0.170", "cold": "5 times chance"}


def as_dataset(events: pl.DataFrame, items: pl.DataFrame | None) -> Dataset:
    return dataset(events, items={} if items is None else {row.pop("item"): row for row in items.to_dicts()})


def default_config(plugin: type[Generator], data: Dataset):
    return plugin.Config(
        **{name: values[0] for name, values in plugin.choices(data, plugin.Config()).items()}
    )


def fitted(plugin: type[Generator], data: Dataset) -> Generator:
    config, run = default_config(plugin, data), Run()
    started, cpu = time.perf_counter(), time.process_time()
    state = plugin.fit(data, config, run)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    print(f"  {plugin.name} trained in {seconds:.1f} s ({cpu:.1f} s of CPU): {run.notes}", flush=True)
    return plugin(state, config)


def measured(
    model: Generator, data: Dataset, test: pl.DataFrame, k: int, among: np.ndarray
) -> dict[str, float]:
    """The top k of the unseen items in the mask `among`, through the generator's own search."""
    rows, eligible = [], Eligible(among)
    for user_id in test["user"].unique().sort():
        query = data.query(data.user_ids.find(user_id))
        items, _ = model.score(query, model.config).top(k, eligible.without(query.history.items))
        rows += [(user_id, item, rank) for rank, item in enumerate(data.catalogue.ids.take(items), 1)]
    return score(pl.DataFrame(rows, ["user", "item", "rank"], orient="row"), test, k)


def quality(task: Benchmark) -> None:
    data = as_dataset(task.train, task.items)
    print(" ", measured(fitted(TwoTower, data), data, task.test, task.k, np.ones(data.n_items, bool)))


def cold(task: Benchmark) -> None:
    withheld = task.items.select("item").sort("item").sample(fraction=0.1, seed=0)
    train = task.train.join(withheld, on="item", how="anti")
    test = task.test.join(withheld, on="item", how="semi").join(train, on="user", how="semi")
    data = as_dataset(train, task.items)
    new = np.zeros(data.n_items, bool)
    new[data.catalogue.ids.rows(withheld["item"].to_list())] = True
    for plugin in (Content, TwoTower):
        model = fitted(plugin, data)
        for name, among in (("all items", np.ones_like(new)), ("the withheld", new)):
            hits = measured(model, data, test, task.k, among)["hit_rate"]
            print(f"  among {name}: HR@10 {hits:.4f}, {hits * among.sum() / task.k:.1f} times chance")


def beside_pytorch(task: Benchmark, steps: int = 150) -> None:
    """The same network, examples, loss and optimisers, on the same threads.

    PyTorch is handed its batches ready made, while the built-in trainer's time includes drawing them.
    """
    import torch

    from benchmarks.two_tower_peer import InPyTorch

    data = as_dataset(task.train, task.items)
    config, run, random = default_config(TwoTower, data), Run(), np.random.default_rng(0)
    trainer, _ = prepare(data, config, describe(data, config), 0)
    drawn = trainer.examples.epoch(steps * config.batch_size, random)
    batches = [trainer.examples.batch(each, random) for each in np.split(drawn, steps)]
    torch.set_num_threads(run.threads)
    peer = InPyTorch(trainer)
    ours = trainer.network.gradient(trainer.table, batches[0], None, config.temperature)[0]
    print(f"  the loss of one batch: {ours:.1f} here, {peer.loss(batches[0], 0).item():.1f} in PyTorch")

    peer.train(batches[:5])
    trainer.train(4 * SHARD, run)
    for name, work in (
        ("here", lambda: trainer.train(len(drawn), run)),
        ("PyTorch", lambda: peer.train(batches)),
    ):
        started, cpu = time.perf_counter(), time.process_time()
        work()
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
        print(f"  {name}: {len(drawn) / seconds:,.0f} examples/s ({len(drawn) / cpu:,.0f} a second of CPU)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", default="beauty,gowalla,ml-1m,cold,pytorch")
    parser.add_argument("--validation", action="store_true", help="stay within the training part")
    arguments = parser.parse_args()
    for part in arguments.parts.split(","):
        print(part, f"(target: {TARGETS[part]})" if part in TARGETS else "", flush=True)
        task = LOADERS[part if part in LOADERS else "beauty"]()
        with threadpool_limits(1, "blas"):
            measure = {"cold": cold, "pytorch": beside_pytorch}.get(part, quality)
            measure(task.validation() if arguments.validation else task)


if __name__ == "__main__":
    main()
