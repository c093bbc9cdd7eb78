"""How long Shortlist, mlxtend and PyFIM take to find the same frequent itemsets.

    python -m benchmarks.mining

Each starts from baskets in memory, in the form that it likes best, and gives the itemsets in its own form:
arrays for Shortlist, Python objects for the others. A peer's time is that of its faster algorithm; mlxtend's
apriori takes minutes on two of the sets, and is not run. Times are CPU time, the best of three runs. PyFIM is
left out unless `pyfim` is installed.
"""

import importlib.util
import math
import time
import timeit
from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy.sparse as sp
from mlxtend.frequent_patterns import fpgrowth

from benchmarks.datasets import DATA
from shortlist_plugins.generators.association.itemsets import frequent

TARGET = 10.0  # times as fast as mlxtend
TASKS = [
    ("groceries/groceries.csv", ",", 0.001),
    ("fimi/retail.dat", None, 0.001),
    ("fimi/mushroom.dat", None, 0.2),
]

Miner = Callable[[], int]  # gives the number of itemsets


def miners(lines: list[list[str]], support: float) -> dict[str, Miner]:
    names, items = np.unique(np.concatenate(lines), return_inverse=True)
    starts = np.cumsum([0, *map(len, lines)], dtype=np.int32)
    baskets = sp.csr_array((np.ones(len(items), np.float32), items.astype(np.int32), starts))
    least = math.ceil(support * len(lines))
    # Dense is mlxtend's faster form, and only fits in memory without the rare items.
    frame = pd.DataFrame(baskets[:, np.bincount(items) >= least].astype(bool).toarray())
    found: dict[str, Miner] = {
        "shortlist": lambda: len(frequent(baskets, least, len(names), 2_000_000)[0].counts) - 1,
        "mlxtend fpgrowth": lambda: len(fpgrowth(frame, support)),
    }
    if importlib.util.find_spec("fim"):
        import fim

        numbered = [basket.tolist() for basket in np.split(items, starts[1:-1])]
        for algorithm in (fim.eclat, fim.fpgrowth):
            found[f"PyFIM {algorithm.__name__}"] = lambda mine=algorithm: len(mine(numbered, supp=-least))
    return found


def main() -> None:
    for path, separator, support in TASKS:
        lines = [line.split(separator) for line in (DATA / path).read_text().splitlines()]
        print(f"{path} at support {support}")
        times = {}
        for name, mine in miners(lines, support).items():
            count = mine()
            times[name] = min(timeit.repeat(mine, timer=time.process_time, repeat=3, number=1))
            print(f"  {name:18}{count:8,} itemsets{times[name] * 1000:10.1f} ms", flush=True)
        for peer, target in (("mlxtend", f" (target {TARGET})"), ("PyFIM", "")):
            if theirs := [seconds for name, seconds in times.items() if name.startswith(peer)]:
                print(f"  {min(theirs) / times['shortlist']:.1f} times as fast as {peer}{target}")


if __name__ == "__main__":
    main()
