"""Every user's top 20 from `wmf`, beside `implicit`'s batch recommend. Both have all cores and write a CSV.

python -m benchmarks.batch_export DATA_DIRECTORY
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from benchmarks import serving_peer
from shortlist_engine import export
from shortlist_engine.engine import Engine
from shortlist_engine.files import write_csv
from shortlist_engine.workspace import Workspace

K, ROUNDS = 20, 3


def main() -> None:
    directory = Path(sys.argv[1])
    data, model = serving_peer.data_of(directory), serving_peer.trained(directory)
    likes, users, items = (
        sp.csr_matrix(data.likes),
        pl.Series(list(data.user_ids)),
        pl.Series(list(data.catalogue.ids)),
    )

    def theirs(path: Path, fold_in: bool) -> None:
        with threadpool_limits(1, "blas"):
            best, scores = model.recommend(np.arange(len(users)), likes, N=K, recalculate_user=fold_in)
        rows = {"user": users.gather(np.arange(best.size) // K), "item": items.gather(best.ravel())}
        pl.DataFrame(rows | {"rank": np.arange(best.size) % K + 1, "score": scores.ravel()}).write_csv(path)

    def ours(path: Path) -> None:
        with Workspace(directory) as workspace:
            write_csv(export.recommendations(workspace, K, "default", ["wmf"], []), path)

    def command(path: Path) -> None:
        options = [f"--dir={directory}", "--generators=wmf", "--rankers=none"]
        words = [sys.executable, "-m", "shortlist_engine.cli", "export", "recommendations", path, *options]
        subprocess.run(words, check=True, capture_output=True)

    jobs = {
        "implicit, stored vectors": lambda path: theirs(path, False),
        "implicit, folding in": lambda path: theirs(path, True),
        "Shortlist, folding in": ours,
        "the command, start to end": command,
    }
    with tempfile.TemporaryDirectory() as scratch:
        path, times = Path(scratch, "out.csv"), {name: [] for name in jobs}
        for _, (name, job) in itertools.product(range(ROUNDS), jobs.items()):
            started = time.perf_counter()
            job(path)
            times[name].append(time.perf_counter() - started)
        rates = {name: len(users) / np.median(each) for name, each in times.items()}
        for name, rate in rates.items():
            print(f"{name:26}{rate:8,.0f} users/s {rate / rates['implicit, stored vectors']:6.2f} times")
        print(f"Recall of the exact top {K}: {recall(directory, pl.read_csv(path, infer_schema=False)):.3f}")


def recall(directory: Path, exported: pl.DataFrame) -> float:
    """Over every tenth user, against scoring all items."""
    with Workspace(directory) as workspace:
        engine = Engine(workspace)
        engine.refresh(warm=False)
        model = engine.live.read("").model
    wmf, shares = model.generators["wmf"].component, []
    for user, items in exported.group_by("user", maintain_order=True).agg("item")[::10].iter_rows():
        query = model.data.query(model.data.user_ids.find(user))
        scores = wmf.state["index"].vectors @ wmf.embed(query)
        scores[query.history.items] = -np.inf
        shares.append(np.isin(np.argpartition(-scores, K)[:K], model.catalogue.ids.rows(items)).mean())
    return float(np.mean(shares))


if __name__ == "__main__":
    main()
