"""Weighted matrix factorisation."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Literal, Self, TypedDict

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from pydantic import Field

from shortlist_engine.api import (
    NO_SCORES,
    CatalogueUpdate,
    Choices,
    Cost,
    Dataset,
    Floats,
    Generator,
    IndexSettings,
    InvalidInput,
    Mask,
    Previous,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    VectorIndex,
)
from shortlist_plugins.generators.wmf.category_means import CategoryMeans, fit_means, guess_vectors
from shortlist_plugins.generators.wmf.sgd import descend
from shortlist_plugins.generators.wmf.weights import Weighting, user_vector, weigh, weigh_one
from shortlist_plugins.shared.conjugate_gradients import fold_in
from shortlist_plugins.shared.least_squares import Entries, alternate, influence, transform, whitening
from shortlist_plugins.shared.requirements import needs_events
from shortlist_plugins.shared.sampling import sample_queries

_WARM_SWEEPS = 3
_BLOCK = 16_384  # rows that are copied at once


class WMFConfig(Settings):
    factors: int = Field(128, ge=1, le=2048)
    """The length of the vectors."""
    iterations: int = Field(6, ge=1, le=10_000)
    """Sweeps over the users and the items. Unless it is set, a warm start takes 3 and SGD 40."""
    regularization: float = Field(10.0, ge=1e-6, le=1e6)
    """λ."""
    confidence: float = Field(10.0, gt=0, le=1e6)
    """An observed pair weighs w = w0 + confidence · strength · rarity · activity scale."""
    frequency: float = Field(0.35, ge=0, le=2)
    """An item's rarity is (its users / a typical event's item's users) ^ -frequency."""
    activity: float = Field(0.3, ge=0, le=1)
    """A user's activity scale is (their history's weight / a typical event's user's) ^ -activity."""
    w0: float = Field(1.0, ge=0, le=1e6)
    """The weight of an unobserved pair. At 0, only observed pairs count."""
    target: Literal["one", "strength"] = "one"
    """m. With w0 = 0, only `strength` leaves something to learn."""
    solver: Literal["als", "sgd"] = "als"
    """Alternating least squares, or stochastic gradient descent."""
    learning_rate: float = Field(0.3, gt=0, le=100)
    """For SGD."""
    similarity: Literal["dot", "cosine"] = "dot"
    """The dot product favours popular items; the cosine does not."""
    category: str | None = None
    """The attribute whose mean vector an item with no events gets. By default, the most telling one."""
    index: IndexSettings = IndexSettings()

    @property
    def weighting(self) -> Weighting:
        return Weighting(self.confidence, self.w0, self.activity, self.target == "strength")


class WMFState(TypedDict):
    """Item vectors are kept in the basis in which w0·VᵀV + λI is the identity, where a fold-in is cheap."""

    index: VectorIndex
    lengths: Floats  # (items,) what the index's vectors were divided by
    white: Floats  # (factors, factors) into that basis
    unwhite: Floats  # and back
    rarity: Floats  # (items + 1,) the last is for any newer item
    learned: Mask  # (items,) False for one that had no events
    means: CategoryMeans
    user_gram: Floats  # (factors, factors) UᵀU
    users: NDArray[np.float16]  # (users, factors) only for a warm start


class WMF(Generator[WMFConfig, Settings, WMFState]):
    """Weighted matrix factorisation (implicit ALS).

    It learns a vector for each item and user, whose product is near 1 for what they took and 0 for the rest.
    It minimises Σ_observed w·(m − u·v)² + w0·Σ_unobserved (u·v)² + λ(‖U‖² + ‖V‖²). A query's vector is solved
    from its history at each call. With no known item in the history it proposes nothing.
    """

    name = "wmf"
    default = True
    cost = Cost(score=25, top=50, at=12)
    space: ClassVar = {
        "factors": [32, 64, 128, 256],
        "regularization": (0.5, 500.0),
        "confidence": (1.0, 200.0),
        "frequency": (0.0, 0.8),
    }

    def __init__(self, state: WMFState, config: WMFConfig) -> None:
        super().__init__(state, config)
        self._index, self._rarity = state["index"], state["rarity"]
        self._weighting, self._cosine = config.weighting, config.similarity == "cosine"

    @classmethod
    def unfit(cls, data: Dataset, config: WMFConfig) -> str | None:
        return needs_events(data)

    @classmethod
    def choices(cls, data: Dataset, config: WMFConfig) -> Choices:
        """Sparser data needs more confidence in what it has, and λ keeps pace with the weights."""
        likes = data.likes
        users, items = np.count_nonzero(np.diff(likes.indptr)), np.count_nonzero(np.bincount(likes.indices))
        confidence = round(float(np.clip(0.29 * (users * items / likes.nnz) ** 0.64, 2, 64)), 1)
        weight = config.w0 + (config.confidence if "confidence" in config.model_fields_set else confidence)
        factors = 2 ** round(np.log2(2.2 * min(users, items) ** 0.5))
        return {
            "factors": [int(np.clip(factors, 16, 256 if users + items < 200_000 else 128))],
            "confidence": [confidence],
            "regularization": [float(f"{0.5 * weight * (likes.nnz / (users + items)) ** 0.5:.2g}")],
            "frequency": [0.35, 0.0],
            "activity": [0.0 if data.ordered else 0.3],  # a history that fades is already kept short
        }

    @classmethod
    def fit(cls, data: Dataset, config: WMFConfig, run: Run) -> WMFState:
        attributes, likes = data.catalogue.attributes, data.likes
        labelled = sorted(name for name, column in attributes.items() if column.labelled)
        if config.category not in (None, *labelled):
            raise InvalidInput(f"category must be a text or list attribute; valid: {', '.join(labelled)}")
        takers = np.bincount(likes.indices, minlength=data.n_items)
        rarity = _rarity(likes, takers, config)
        users, vectors = _factorise(likes, rarity, config, run)
        user_gram, halves = users.T @ users, users.clip(-6e4, 6e4, out=users).astype(np.float16)
        del users
        vectors[takers == 0] = 0
        white = whitening((vectors.T @ vectors).astype(np.float64), config.w0, config.regularization)
        unwhite = np.linalg.inv(white).astype(np.float32)
        transform(vectors, white, run)

        # An item that was only ever disliked must not pass for a typical one of its category.
        learned = takers > 0
        learned[data.histories.items[data.histories.strengths < 0]] = True
        means = fit_means(attributes, vectors, config.category)
        cold = np.flatnonzero(~learned).astype(np.int32)
        vectors[cold] = guess_vectors(means, attributes, cold, config.factors)
        lengths = _lengths(vectors, unwhite, config)
        if config.similarity == "cosine":
            vectors /= lengths[:, None]

        state = WMFState(
            index=VectorIndex.build(vectors, [], config.index, run),
            lengths=lengths,
            white=white.astype(np.float32),
            unwhite=unwhite,
            rarity=rarity,
            learned=learned,
            means=means,
            user_gram=user_gram,
            users=halves,
        )
        exact = cls(state, config)
        queries = map(exact.embed, sample_queries(data, run.seed))
        return state | {"index": VectorIndex.build(vectors, queries, config.index, run)}

    def score(self, query: Query, params: Settings) -> Scores:
        user = self._query_vector(query)
        return self._index.scores(user) if user[0] or user.any() else NO_SCORES

    def embed(self, query: Query) -> Floats:
        """The user's vector, in the basis of the index."""
        items = query.items
        return user_vector(self._vectors(items), items, query.weights, self._rarity, *self._weighting)

    def query_vectors(self, queries: Sequence[Query], params: Settings) -> tuple[VectorIndex, Floats]:
        return self._index, np.array([self._query_vector(query) for query in queries])

    def explain(self, query: Query, scores: Scores, items: Rows, params: Settings) -> Floats:
        """u = A⁻¹ Σ b_j v_j, so with A held fixed a score is exactly a sum over the history."""
        a, b = weigh_one(query.items, query.weights, self._rarity, *self._weighting)
        scale = self._scale(self.embed(query)) if self._cosine else 1.0
        return influence(self._vectors(query.items), a, self._index.take(items)) * (b * scale)

    def update(self, change: CatalogueUpdate) -> Self:
        """An item with no events in the training starts at its category's mean; its first users move it."""
        state, config, learned = self.state, self.config, self.state["learned"]
        items = change.items[(change.items >= len(learned)) | ~learned.take(change.items, mode="clip")]
        if not change.affects(table["attribute"] for table in state["means"].values()):
            items = items[np.isin(items, list(change.first_users))]
        if not len(items):
            return self
        vectors = guess_vectors(state["means"], change.catalogue.attributes, items, config.factors)
        for at, item in enumerate(items.tolist()):
            if takers := change.first_users.get(item):
                vectors[at] += self._turn @ self._pull(item, vectors[at], takers)
        updated, lengths = copy.copy(self), state["lengths"]
        if config.similarity == "cosine":
            lengths = np.pad(lengths, (0, len(change.catalogue) - len(lengths)), constant_values=1)
            lengths[items] = _lengths(vectors, state["unwhite"], config)
            vectors /= lengths[items, None]
        updated._index = self._index.with_vectors(items, vectors)
        updated.state = state | {"index": updated._index, "lengths": lengths}
        return updated

    @cached_property
    def _turn(self) -> Floats:
        """From the users' side of the index's basis, to the one in which w0·UᵀU + λI is the identity."""
        white = whitening(
            self.state["user_gram"].astype(np.float64), self.config.w0, self.config.regularization
        )
        return (self.state["white"].T @ white).astype(np.float32)

    def _pull(self, item: int, start: Floats, takers: list[Query]) -> Floats:
        """One least-squares step for an item against its users, who are known by their trained items."""
        users, strengths = [], []
        for query in takers:
            trained = query.items < len(self.state["learned"])
            users.append(self.embed(query.with_items(query.items[trained], query.weights[trained])))
            strengths.append(query.history.strengths[query.history.items == item].max(initial=0) or 1)
        totals = np.array([query.weights.sum() for query in takers], np.float32)
        scales = self._rarity[-1] * totals.clip(1) ** -self.config.activity
        # Each user's activity goes in as if it were the rarity of an item of their own.
        own, weighting = np.arange(len(takers), dtype=np.int32), self._weighting._replace(activity=0.0)
        a, b = weigh_one(own, np.array(strengths, np.float32), scales, *weighting)
        return fold_in(np.array(users) @ self._turn, a, b - a * (np.array(users) @ start))

    def _vectors(self, items: Rows) -> Floats:
        vectors = self._index.take(items)
        if self._cosine:
            vectors *= self.state["lengths"].take(items, mode="clip")[:, None]
        return vectors

    def _query_vector(self, query: Query) -> Floats:
        user = self.embed(query)
        return user * self._scale(user) if self._cosine else user

    def _scale(self, user: Floats) -> float:
        """For the cosine: 1 / the user's length."""
        return 1 / max(float(np.linalg.norm(self.state["white"] @ user)), 1e-30)


def _rarity(likes: sp.csr_array, takers: NDArray[np.intp], config: WMFConfig) -> Floats:
    """(items + 1,) each item's, times the constant part of the activity scale."""
    takers = np.append(takers, 0)
    typical_item = np.exp(np.average(np.log(takers.clip(1)), weights=takers))
    typical_user = np.exp(np.average(np.log(likes.sum(axis=1).clip(1)), weights=np.diff(likes.indptr)))
    rarity = (takers.clip(1) / typical_item) ** -config.frequency
    return (rarity * typical_user**config.activity).astype(np.float32)


def _lengths(vectors: Floats, unwhite: Floats, config: WMFConfig) -> Floats:
    """What the index's vectors are divided by."""
    if config.similarity == "dot":
        return np.ones(len(vectors), np.float32)
    return np.maximum(np.linalg.norm(vectors @ unwhite, axis=1), np.float32(1e-20))


def _factorise(likes: sp.csr_array, rarity: Floats, config: WMFConfig, run: Run) -> tuple[Floats, Floats]:
    users = np.zeros((likes.shape[0], config.factors), np.float32)
    items = np.random.default_rng(run.seed).random((likes.shape[1], config.factors), np.float32)
    items -= 0.5
    items *= 0.03
    sweeps = 40 if config.solver == "sgd" else config.iterations
    if (previous := run.previous) and previous.state["users"].shape[1] == config.factors:
        _resume(users, items, previous)
        run.release()
        sweeps = max(_WARM_SWEEPS, sweeps // 3)
    run.notes["sweeps"] = sweeps = config.iterations if "iterations" in config.model_fields_set else sweeps
    weights = weigh(likes.indptr, likes.indices, likes.data, rarity, *config.weighting)
    run.release()
    problem = Entries(likes.indptr, likes.indices, *weights), users, items, config.w0, config.regularization
    if config.solver == "sgd":
        return descend(*problem, sweeps, config.learning_rate, run)
    return alternate(*problem, sweeps, run)


def _resume(users: Floats, items: Floats, previous: Previous) -> None:
    """Start from an earlier fit's factors."""
    old = previous.state
    # A trace of the random start stays, since a direction that has died would never grow again.
    items *= 0.03
    for block in _known(previous.items):
        rows = previous.items[block]
        items[block] += old["index"].take(rows) * old["lengths"][rows, None] @ old["unwhite"]
    for block in _known(previous.users):
        users[block] = old["users"][previous.users[block]]


def _known(origins: Rows) -> list[NDArray[np.intp]]:
    """The rows that the earlier fit had too, in blocks."""
    rows = np.flatnonzero(origins >= 0)
    return np.array_split(rows, len(rows) // _BLOCK + 1)
