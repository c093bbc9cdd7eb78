"""How long `item_knn` and implicit's cosine kNN take to fit Gowalla.

    python -m benchmarks.knn_training [--neighbours 20 100 200] [--threads 2]

Both find the same neighbours, which is checked. implicit counts an item as its own neighbour, so it is asked
for one more. Times are the best of three runs.
"""

import argparse
import time
import timeit
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from implicit.nearest_neighbours import CosineRecommender

from benchmarks.datasets import gowalla
from shortlist_engine.api import Dataset, Run
from shortlist_engine.kernels.run import cores
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.item_knn import ItemKnn

TARGET = 2.0  # times as fast


def implicit(data: Dataset, neighbours: int, threads: int) -> sp.csr_array:
    model = CosineRecommender(neighbours + 1, threads)
    with warnings.catch_warnings(action="ignore"):  # about a conversion of its own
        model.fit(sp.csr_matrix(data.likes, dtype=float), show_progress=False)
    return model.similarity


def item_knn(data: Dataset, neighbours: int, threads: int) -> sp.csr_array:
    config = ItemKnn.Config(similarity="cosine", rarity=0, neighbours=neighbours)
    return ItemKnn.fit(data, config, Run(threads=threads))["similarities"]


def compare(data: Dataset, neighbours: int, threads: int) -> None:
    peer, ours = (partial(library, data, neighbours, threads) for library in (implicit, item_knn))
    theirs = peer()
    # Sums, since ties at the cut may fall either way.
    np.testing.assert_allclose(ours().sum(dtype=float), theirs.sum() - theirs.trace(), rtol=1e-4)
    # On one thread CPU time says the same as the wall clock, and holds on a busy machine too.
    clock = time.process_time if threads == 1 else time.perf_counter
    slow, fast = (min(timeit.repeat(fit, timer=clock, repeat=3, number=1)) for fit in (peer, ours))
    print(
        f"{neighbours:4} neighbours  implicit {slow:.2f} s  item_knn {fast:.2f} s"
        f"  {slow / fast:.1f} times as fast (target {TARGET})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--neighbours", type=int, nargs="+", default=[20, 100, 200])
    parser.add_argument("--threads", type=int, default=cores())
    options = parser.parse_args()
    data = dataset(gowalla().train)
    # Every user's whole history, as implicit takes it.
    data = replace(data, recency=replace(data.recency, longest=data.n_items))
    for neighbours in options.neighbours:
        compare(data, neighbours, options.threads)


if __name__ == "__main__":
    main()
