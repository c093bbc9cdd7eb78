"""Every user's top 20 from `wmf`, beside `implicit`'s batch recommend. Both have all cores and write a CSV.

python -m benchmarks.batch_export DATA_DIRECTORY
"""

import itertools
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from benchmarks import serving_peer
from benchmarks.commands import shortlist
from shortlist_engine.files import write_csv
from shortlist_engine.offline import export
from shortlist_engine.serving.engine import Engine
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

    with tempfile.TemporaryDirectory() as scratch:
        path, alike = Path(scratch, "out.csv"), Path(scratch, "alike")
        train_alike(directory, alike)
        jobs = {
            "implicit, stored vectors": lambda path: theirs(path, False),
            "implicit, folding in": lambda path: theirs(path, True),
            f"wmf, {serving_peer.FACTORS} factors too": partial(ours, alike),
            "  the command, start to end": partial(command, alike),
            "wmf, as trained by default": partial(ours, directory),
        }
        times: dict[str, list[float]] = {name: [] for name in jobs}
        for _, (name, job) in itertools.product(range(ROUNDS), jobs.items()):
            started = time.perf_counter()
            job(path)
            times[name].append(time.perf_counter() - started)
        rates = {name: len(users) / np.median(each) for name, each in times.items()}
        print(f"{'':28}{'users/s':>8}{'× implicit':>12}")
        for name, rate in rates.items():
            print(f"{name:28}{rate:8,.0f}{rate / rates['implicit, stored vectors']:12.2f}")
        print(f"Recall of the exact top {K}: {recall(alike, path):.3f} and {recall(directory, path):.3f}")


def train_alike(directory: Path, alike: Path) -> None:
    """`wmf` on the same events, with the peer's number of factors."""
    alike.mkdir()
    shutil.copy(directory / "store.db", alike)
    (alike / "shortlist.toml").write_text(f"[generators.wmf]\nfactors = {serving_peer.FACTORS}\n")
    shortlist("train", "--only=wmf", f"--dir={alike}")


def ours(directory: Path, path: Path) -> None:
    with Workspace(directory) as workspace:
        write_csv(export.recommendations(workspace, K, "default", ["wmf"], []), path)


def command(directory: Path, path: Path) -> None:
    shortlist("export", "recommendations", path, f"--dir={directory}", "--generators=wmf", "--rankers=none")


def recall(directory: Path, path: Path) -> float:
    """Over every tenth user, against scoring all items."""
    ours(directory, path)
    exported = pl.read_csv(path, infer_schema=False)
    with Workspace(directory) as workspace:
        engine = Engine(workspace)
        engine.refresh(warm=False)
        model = engine.live.read("").model
    wmf, shares = model.generators["wmf"].component, []
    for user, items in exported.group_by("user", maintain_order=True).agg("item")[::10].iter_rows():
        query = model.histories.query(model.histories.user_ids.find(user))
        scores = wmf.state["index"].vectors @ wmf.embed(query)
        scores[query.history.items] = -np.inf
        shares.append(np.isin(np.argpartition(-scores, K)[:K], model.catalogue.ids.rows(items)).mean())
    return float(np.mean(shares))


if __name__ == "__main__":
    main()
