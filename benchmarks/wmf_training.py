"""How long `wmf`, implicit and irspack take to reach the same loss on Gowalla.

    python -m benchmarks.wmf_training [--factors 32 64 128 256] [--threads 2]

All three minimise the same function. The loss to reach is implicit's after 10 iterations; irspack and `wmf`
each run the fewest that match it. None builds a search index. Times are the best of three runs.
"""

import argparse
import io
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache, partial

import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from irspack import IALSRecommender
from threadpoolctl import threadpool_limits

from benchmarks.datasets import gowalla
from shortlist_engine.api import Dataset, Run
from shortlist_engine.kernels.run import cores
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.wmf import WMF

WEIGHT, REGULARIZATION, ITERATIONS = 30.0, 60.0, 10  # an observed pair's weight; an unobserved one's is 1
TARGET = 2.0  # times as fast as the faster peer

Factors = tuple[np.ndarray, np.ndarray]


def implicit(data: Dataset, factors: int, threads: int, iterations: int) -> Factors:
    model = AlternatingLeastSquares(
        factors, REGULARIZATION, WEIGHT, iterations=iterations, num_threads=threads, random_state=0
    )
    model.fit(sp.csr_matrix(data.likes), show_progress=False)
    return model.user_factors, model.item_factors


def irspack(data: Dataset, factors: int, threads: int, iterations: int) -> Factors:
    model = IALSRecommender(
        sp.csr_matrix(data.likes) * (WEIGHT - 1),
        factors,
        alpha0=1.0,
        reg=REGULARIZATION,
        nu=0.0,
        loss_type="ORIGINAL",
        n_threads=threads,
        train_epochs=iterations,
    )
    with redirect_stdout(io.StringIO()):  # its progress bar
        model.learn()
    return model.get_user_embedding(), model.get_item_embedding()


def wmf(data: Dataset, factors: int, threads: int, iterations: int) -> Factors:
    config = WMF.Config(
        factors=factors,
        iterations=iterations,
        regularization=REGULARIZATION,
        confidence=WEIGHT - 1,
        frequency=0,
        activity=0,
        index={"method": "exact"},
    )
    state = WMF.fit(data, config, Run(threads=threads))
    return state["users"], state["index"].vectors @ state["unwhite"]


def loss(likes: sp.csr_array, users: np.ndarray, items: np.ndarray) -> float:
    users, items = users.astype(float), items.astype(float)
    total = np.sum((users.T @ users) * (items.T @ items))
    total += REGULARIZATION * (np.sum(users**2) + np.sum(items**2))
    for user, taken in zip(users, np.split(likes.indices, likes.indptr[1:-1]), strict=True):
        predicted = items[taken] @ user
        total += np.sum(WEIGHT * (1 - predicted) ** 2 - predicted**2)
    return float(total)


def fewest(reaches: Callable[[int], bool], guess: int) -> int:
    """The fewest iterations that reach the goal; at most twice implicit's."""
    while guess < 2 * ITERATIONS and not reaches(guess):
        guess += 1
    while guess > 1 and reaches(guess - 1):
        guess -= 1
    return guess


def compare(data: Dataset, factors: int, threads: int, repeats: int) -> None:
    # On one thread CPU time says the same as the wall clock, and holds on a busy machine too.
    clock = time.process_time if threads == 1 else time.perf_counter

    @cache
    def run(library: Callable[..., Factors], iterations: int, repeat: int = 0) -> tuple[float, float]:
        """Its seconds and its loss."""
        started = clock()
        found = library(data, factors, threads, iterations)
        return clock() - started, loss(data.likes, *found)

    def reaches(library: Callable[..., Factors], iterations: int) -> bool:
        return run(library, iterations)[1] <= goal

    wmf(data, factors, threads, 1)  # loads the kernels
    goal, times = run(implicit, ITERATIONS)[1], {}
    for library, guess in ((implicit, 0), (irspack, ITERATIONS), (wmf, 6)):
        iterations = fewest(partial(reaches, library), guess) if guess else ITERATIONS
        runs = [run(library, iterations), *(run(library, iterations, each) for each in range(1, repeats))]
        times[library], reached = min(runs)
        print(
            f"{factors:4} factors  {library.__name__:9}{iterations:3} iterations{times[library]:7.2f} s"
            f"  loss {reached / goal:.4f} of implicit's"
        )
    ratio = min(times[implicit], times[irspack]) / times[wmf]
    print(f"{factors:4} factors  {ratio:.1f} times as fast as the faster peer (target {TARGET})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--factors", type=int, nargs="+", default=[32, 64, 128, 256])
    parser.add_argument("--threads", type=int, default=cores())
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    data = dataset(gowalla().train)
    with threadpool_limits(1, "blas"):  # as all three advise
        for factors in options.factors:
            compare(data, factors, options.threads, options.repeats)


if __name__ == "__main__":
    main()
