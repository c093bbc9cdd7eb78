"""What a user would build instead: `implicit` ALS behind grpcio, folding in the history on each call."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path

import grpc
import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from shortlist.v1 import recommender_pb2 as pb
from shortlist.v1 import recommender_pb2_grpc as stubs
from shortlist_engine.api import Dataset
from shortlist_engine.workspace import Workspace

FACTORS = 128
KINDS = ("empty RPC", "implicit", "implicit with Faiss")


def data_of(directory: Path) -> Dataset:
    repository = Workspace(directory).snapshots
    return repository.load(repository.activated()[0]).data


def trained(directory: Path) -> AlternatingLeastSquares:
    """On the same likes as the snapshot in `directory`. It is kept there for the next run."""
    path = directory / "implicit.npz"
    with threadpool_limits(1, "blas"):
        if not path.exists():
            model = AlternatingLeastSquares(
                FACTORS, regularization=60, alpha=30, iterations=10, random_state=0
            )
            model.fit(sp.csr_matrix(data_of(directory).likes), show_progress=False)
            model.save(path)
        return AlternatingLeastSquares.load(path)


class Empty(stubs.RecommenderServicer):
    def Rank(self, request: pb.RankRequest, context: object) -> pb.RankResponse:
        return pb.RankResponse()


class Implicit(stubs.RecommenderServicer):
    def __init__(self, directory: Path) -> None:
        data = data_of(directory)
        self.model, self.likes = trained(directory), sp.csr_matrix(data.likes)
        self.model.num_threads = 1
        self.users, self.items = {id: row for row, id in enumerate(data.user_ids)}, list(data.catalogue.ids)

    def Rank(self, request: pb.RankRequest, context: object) -> pb.RankResponse:
        items, scores = self.best(self.users[request.query.user], request.k or 10)
        pairs = zip(items.tolist(), scores.tolist(), strict=True)
        return pb.RankResponse(
            items=[pb.ScoredItem(id=self.items[item], score=score) for item, score in pairs]
        )

    def best(self, user: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.model.recommend(user, self.likes[user], N=k, recalculate_user=True)


class WithFaiss(Implicit):
    """The same fold-in, and an inverted-file index like implicit's own, probing as few lists as give 0.95."""

    def __init__(self, directory: Path) -> None:
        import faiss

        super().__init__(directory)
        faiss.omp_set_num_threads(1)
        vectors = self.model.item_factors
        lists = min(400, len(vectors) // 40)
        self.index = faiss.index_factory(FACTORS, f"IVF{lists},Flat", faiss.METRIC_INNER_PRODUCT)
        self.index.train(vectors)
        self.index.add(vectors)
        users = np.random.default_rng(0).choice(np.flatnonzero(np.diff(self.likes.indptr)), 200)
        exact = [Implicit.best(self, user, 10)[0] for user in users]
        while (
            np.mean(
                [np.isin(top, self.best(user, 10)[0]).mean() for user, top in zip(users, exact, strict=True)]
            )
            < 0.95
        ):
            self.index.nprobe += 1 + self.index.nprobe // 4

    def best(self, user: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        history = self.likes[user]
        scores, items = self.index.search(self.model.recalculate_user(user, history)[None], k + history.nnz)
        kept = ~np.isin(items[0], history.indices)
        return items[0][kept][:k], scores[0][kept][:k]


@contextmanager
def peer(kind: str, directory: Path) -> Iterator[str]:
    """Serves from a process of its own, on the cores that this one has now. Gives the address."""
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(kind, directory, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield ours.recv()
    finally:
        process.terminate()


def _serve(kind: str, directory: Path, pipe: Connection) -> None:
    servicer = Empty() if kind == KINDS[0] else (Implicit if kind == KINDS[1] else WithFaiss)(directory)
    threadpool_limits(len(os.sched_getaffinity(0)))
    server = grpc.server(ThreadPoolExecutor(2))
    stubs.add_RecommenderServicer_to_server(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    pipe.send(f"127.0.0.1:{port}")
    server.wait_for_termination()
