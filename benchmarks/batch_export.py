"""Every user's top 20 from `wmf`, beside `implicit`'s batch recommend. Both have all cores and write a CSV.

python -m benchmarks.batch_export DATA_DIRECTORY
"""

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
from shortlist_engine.files import write_csv
from shortlist_engine.workspace import Workspace

K = 20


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

    jobs = {
        "implicit, stored vectors": lambda path: theirs(path, False),
        "implicit, folding in": lambda path: theirs(path, True),
        "Shortlist, folding in": ours,
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, job in jobs.items():
            times = []
            for _ in range(2):
                started = time.perf_counter()
                job(Path(scratch, "out.csv"))
                times.append(time.perf_counter() - started)
            print(f"{name:26}{len(users) / min(times):8,.0f} users/s", flush=True)


if __name__ == "__main__":
    main()
