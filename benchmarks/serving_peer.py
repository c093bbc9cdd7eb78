"""What a user would build instead, behind grpcio: `implicit`'s ALS, alone, with Faiss, or in two stages.

A peer keeps fresh events in its own memory, logs nothing, and folds in only the users who have any.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from hashlib import blake2b
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path

import grpc
import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import ItemItemRecommender, normalize
from threadpoolctl import threadpool_limits

from benchmarks.running import Running
from shortlist.v1 import data_pb2, data_pb2_grpc, recommender_pb2_grpc
from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine.api import Dataset
from shortlist_engine.workspace import Workspace

FACTORS = 128
RECALL = 0.95
CANDIDATES = 100  # from each of the two-stage peer's sources
MODELS = Path(__file__).parents[1] / ".tools/bench/peers"

_HELD_OUT_USERS = 2_000


def data_of(directory: Path) -> Dataset:
    repository = Workspace(directory).snapshots
    return repository.load(repository.activated()[0]).data


def trained(directory: Path) -> AlternatingLeastSquares:
    """On the same likes as the snapshot in `directory`."""
    return _als(sp.csr_matrix(data_of(directory).likes))


def _kept(likes: sp.csr_matrix, name: str) -> Path:
    """Where a model of these likes is kept for the next run."""
    MODELS.mkdir(parents=True, exist_ok=True)
    return MODELS / f"{blake2b(likes.indices.tobytes(), digest_size=8).hexdigest()}-{name}"


def _als(likes: sp.csr_matrix) -> AlternatingLeastSquares:
    path = _kept(likes, "als.npz")
    with threadpool_limits(1, "blas"):
        if not path.exists():
            model = AlternatingLeastSquares(
                FACTORS, regularization=60, alpha=30, iterations=10, random_state=0
            )
            model.fit(likes, show_progress=False)
            model.save(path)
        model = AlternatingLeastSquares.load(path)
    model.num_threads = 1
    return model


def _knn(likes: sp.csr_matrix) -> ItemItemRecommender:
    if not (path := _kept(likes, "knn.npz")).exists():
        model = ItemItemRecommender(CANDIDATES)  # by the cosine
        model.fit(normalize(likes.T.astype(float)).T.tocsr(), show_progress=False)
        model.save(path)
    return ItemItemRecommender.load(path)


class Empty(recommender_pb2_grpc.RecommenderServicer, data_pb2_grpc.DataServicer):
    def __init__(self, data: Dataset) -> None:
        pass

    def Rank(self, request: pb.RankRequest, context: object) -> pb.RankResponse:
        return pb.RankResponse()

    def RecordEvents(
        self, request: data_pb2.RecordEventsRequest, context: object
    ) -> data_pb2.RecordEventsResponse:
        return data_pb2.RecordEventsResponse()


class Implicit(Empty):
    def __init__(self, data: Dataset) -> None:
        self.likes = sp.csr_matrix(data.likes)
        self.als = _als(self.likes)
        self.users, self.ids = {id: row for row, id in enumerate(data.user_ids)}, list(data.catalogue.ids)
        self.items = {id: row for row, id in enumerate(self.ids)}
        self.fresh: defaultdict[int, list[int]] = defaultdict(list)

    def RecordEvents(
        self, request: data_pb2.RecordEventsRequest, context: object
    ) -> data_pb2.RecordEventsResponse:
        for event in request.events:
            self.fresh[self.users[event.user]].append(self.items[event.item])
        return data_pb2.RecordEventsResponse(stored=len(request.events))

    def Rank(self, request: pb.RankRequest, context: object) -> pb.RankResponse:
        items, scores = self.best(self.users[request.query.user], request.k or 10)
        pairs = zip(items.tolist(), scores.tolist(), strict=True)
        return pb.RankResponse(items=[pb.ScoredItem(id=self.ids[item], score=score) for item, score in pairs])

    def history(self, user: int) -> sp.csr_matrix:
        """(1, items)"""
        own = slice(*self.likes.indptr[user : user + 2])
        items, strengths = self.likes.indices[own], self.likes.data[own]
        if new := self.fresh.get(user):
            items = np.concatenate([items, new], dtype=np.int32)
            strengths = np.concatenate([strengths, np.ones(len(new), np.float32)])
        return sp.csr_matrix((strengths, items, np.array([0, len(items)], np.int32)), (1, len(self.ids)))

    def vector(self, user: int, history: sp.csr_matrix) -> np.ndarray:
        return self.als.recalculate_user(user, history) if user in self.fresh else self.als.user_factors[user]

    def best(self, user: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.als.recommend(user, self.history(user), N=k, recalculate_user=user in self.fresh)


class WithFaiss(Implicit):
    """An inverted-file index like implicit's own, which probes as few lists as give Shortlist's recall."""

    def __init__(self, data: Dataset) -> None:
        import faiss

        super().__init__(data)
        faiss.omp_set_num_threads(1)
        vectors = self.als.item_factors
        lists = min(400, len(vectors) // 40)
        self.index = faiss.index_factory(FACTORS, f"IVF{lists},Flat", faiss.METRIC_INNER_PRODUCT)
        self.index.train(vectors)
        self.index.add(vectors)
        users = np.random.default_rng(0).choice(np.flatnonzero(np.diff(self.likes.indptr)), 200)
        exact = {user: Implicit.best(self, user, 10)[0] for user in users}
        while np.mean([np.isin(top, self.best(user, 10)[0]).mean() for user, top in exact.items()]) < RECALL:
            self.index.nprobe += 1 + self.index.nprobe // 8

    def best(self, user: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        history = self.history(user)
        scores, items = self.index.search(self.vector(user, history)[None], k + history.nnz)
        kept = (items[0] >= 0) & ~np.isin(items[0], history.indices)
        return items[0][kept][:k], scores[0][kept][:k]


class Sources:
    """The first stage: the best items of ALS and of item kNN, with the features to rank them by."""

    def __init__(self, likes: sp.csr_matrix) -> None:
        self.als, self.similarity = _als(likes), _knn(likes).similarity.astype(np.float32)
        self.popularity = np.log1p(likes.getnnz(axis=0))

    def candidates(self, vector: np.ndarray, history: sp.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
        """The items, and their features as (items, 6)."""
        by_als, near = self.als.item_factors @ vector, history @ self.similarity
        by_knn = near.toarray()[0]
        by_als[history.indices] = by_knn[history.indices] = -np.inf
        best_near = near.indices[np.argsort(-by_knn[near.indices])[:CANDIDATES]]
        items = np.union1d(np.argpartition(-by_als, CANDIDATES)[:CANDIDATES], best_near)
        items = items[by_als[items] > -np.inf]
        scores = by_als[items], by_knn[items]
        ranks = (np.argsort(np.argsort(-each)) for each in scores)
        columns = *scores, *ranks, self.popularity[items], np.full(len(items), history.nnz)
        return items, np.column_stack(columns)


class TwoStage(Implicit):
    """LightGBM's LambdaRank, with its default 100 trees, over the candidates of `Sources`."""

    def __init__(self, data: Dataset) -> None:
        import lightgbm

        super().__init__(data)
        self.sources = Sources(self.likes)
        if not (path := _kept(self.likes, "ranker.txt")).exists():
            features, labels = _examples(data)
            examples = lightgbm.Dataset(np.vstack(features), np.hstack(labels), group=[*map(len, labels)])
            lightgbm.train({"objective": "lambdarank", "verbose": -1}, examples).save_model(path)
        self.ranker = lightgbm.Booster(model_file=path)

    def best(self, user: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        history = self.history(user)
        items, features = self.sources.candidates(self.vector(user, history), history)
        scores = np.asarray(self.ranker.predict(features, num_threads=1))
        best = np.argsort(-scores)[:k]
        return items[best], scores[best]


def _examples(data: Dataset) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For some users, the candidates of models that lack their latest likes, and which are those likes."""
    earlier, held = sp.csr_matrix(data.sequences, copy=True), {}
    users = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(earlier.indptr) > 1))
    for user in users[:_HELD_OUT_USERS]:
        start, end = earlier.indptr[user : user + 2]
        latest = slice(end - max(1, (end - start) // 5), end)
        held[user], earlier.data[latest] = earlier.indices[latest].copy(), 0
    earlier.eliminate_zeros()
    sources = Sources(earlier)
    drawn = {user: sources.candidates(sources.als.user_factors[user], earlier[user]) for user in held}
    return [each for _, each in drawn.values()], [np.isin(drawn[user][0], held[user]) for user in held]


PEERS = {"empty RPC": Empty, "implicit": Implicit, "implicit with Faiss": WithFaiss, "two stages": TwoStage}


@contextmanager
def peer(name: str, directory: Path) -> Iterator[Running]:
    """Serves from a process of its own, on the cores that this one has now."""
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(name, directory, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield Running(*ours.recv())
    finally:
        process.terminate()


def _serve(name: str, directory: Path, pipe: Connection) -> None:
    servicer = PEERS[name](data_of(directory))
    threadpool_limits(1)
    server = grpc.server(ThreadPoolExecutor(2))
    recommender_pb2_grpc.add_RecommenderServicer_to_server(servicer, server)
    data_pb2_grpc.add_DataServicer_to_server(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    pipe.send((f"127.0.0.1:{port}", os.getpid()))
    server.wait_for_termination()
