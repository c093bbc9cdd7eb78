"""Weighted matrix factorisation."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Literal, Self, TypedDict

import numpy as np
from pydantic import Field

from shortlist_engine.api import (
    NO_SCORES,
    CatalogueUpdate,
    Choices,
    Dataset,
    Floats,
    Generator,
    IndexSettings,
    InvalidInput,
    Mask,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    VectorIndex,
)
from shortlist_plugins.generators.wmf.category_means import CategoryMeans, fit_means, guess_vectors
from shortlist_plugins.generators.wmf.sgd import descend
from shortlist_plugins.shared.least_squares import (
    Entries,
    alternate,
    fold_in,
    fold_in_each,
    influence,
    whitening,
)
from shortlist_plugins.shared.requirements import needs_events
from shortlist_plugins.shared.sampling import sample_queries

_WARM_SWEEPS = 3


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
    users: Floats  # (users, factors) only for a warm start


class WMF(Generator[WMFConfig, Settings, WMFState]):
    """Weighted matrix factorisation (implicit ALS).

    It learns a vector for each item and user, whose product is near 1 for what they took and 0 for the rest.
    It minimises Σ_observed w·(m − u·v)² + w0·Σ_unobserved (u·v)² + λ(‖U‖² + ‖V‖²). A query's vector is solved
    from its history at each call. With no known item in the history it proposes nothing.
    """

    name = "wmf"
    default = True
    space: ClassVar = {
        "factors": [32, 64, 128, 256],
        "regularization": (0.5, 500.0),
        "confidence": (1.0, 200.0),
        "frequency": (0.0, 0.8),
    }

    def __init__(self, state: WMFState, config: WMFConfig) -> None:
        super().__init__(state, config)
        self._index, self._rarity = state["index"], state["rarity"]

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
        typical = np.exp(np.log(takers[likes.indices]).mean())
        rarity = ((np.append(takers, 0).clip(1) / typical) ** -config.frequency).astype(np.float32)
        totals = likes.sum(axis=1).repeat(np.diff(likes.indptr)).clip(1)
        rarity *= np.exp(np.log(totals).mean()) ** config.activity  # the constant part of the activity scale
        scales = rarity[likes.indices] * totals**-config.activity
        entries = Entries(likes.indptr, likes.indices, *_weigh(likes.data, scales, config))
        users, items = _factorise(entries, data.n_items, config, run)
        items[takers == 0] = 0

        # An item that was only ever disliked must not pass for a typical one of its category.
        judged = data.histories.items[data.histories.strengths != 0]
        white = whitening((items.T @ items).astype(np.float64), config.w0, config.regularization)
        unwhite = np.linalg.inv(white).astype(np.float32)
        learned = np.bincount(judged, minlength=len(items)) > 0
        vectors = items @ white.astype(np.float32)
        means = fit_means(attributes, vectors, config.category)
        cold = np.flatnonzero(~learned).astype(np.int32)
        vectors[cold] = guess_vectors(means, attributes, cold, config.factors)
        lengths = _lengths(vectors, unwhite, config)
        vectors /= lengths[:, None]

        state = WMFState(
            index=VectorIndex.build(vectors, [], config.index, run),
            lengths=lengths,
            white=white.astype(np.float32),
            unwhite=unwhite,
            rarity=rarity,
            learned=learned,
            means=means,
            user_gram=users.T @ users,
            users=users,
        )
        exact = cls(state, config)
        queries = map(exact.embed, sample_queries(data, run.seed))
        return state | {"index": VectorIndex.build(vectors, queries, config.index, run)}

    def score(self, query: Query, params: Settings) -> Scores:
        user = self.embed(query)
        return self._index.scores(user * self._scale(user)) if np.count_nonzero(user) else NO_SCORES

    def embed(self, query: Query) -> Floats:
        """The user's vector, in the basis of the index."""
        return fold_in(
            *self._history(query.items, query.weights, _activity_scale(query.weights, self.config))
        )

    def query_vectors(self, queries: Sequence[Query], params: Settings) -> tuple[VectorIndex, Floats]:
        items, weights = [query.items for query in queries], [query.weights for query in queries]
        starts = np.cumsum([0, *map(len, items)], dtype=np.int32)
        activity = np.array([_activity_scale(each, self.config) for each in weights], np.float32)
        history = np.concatenate(items), np.concatenate(weights), activity.repeat(np.diff(starts))
        users = fold_in_each(starts, *self._history(*history))
        return self._index, users * np.array([self._scale(user) for user in users], np.float32)[:, None]

    def explain(self, query: Query, scores: Scores, items: Rows, params: Settings) -> Floats:
        """u = A⁻¹ Σ b_j v_j, so with A held fixed a score is exactly a sum over the history."""
        vectors, a, b = self._history(query.items, query.weights, _activity_scale(query.weights, self.config))
        scale = self._scale(fold_in(vectors, a, b)) if self.config.similarity == "cosine" else 1.0
        return influence(vectors, a, self._index.take(items)) * (b * scale)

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
        activity = np.array([_activity_scale(query.weights, self.config) for query in takers], np.float32)
        a, b = _weigh(np.array(strengths, np.float32), self._rarity[-1] * activity, self.config)
        return fold_in(np.array(users) @ self._turn, a, b - a * (np.array(users) @ start))

    def _history(
        self, items: Rows, weights: Floats, activity: float | Floats
    ) -> tuple[Floats, Floats, Floats]:
        vectors = self._index.take(items)
        if self.config.similarity == "cosine":
            vectors *= self.state["lengths"].take(items, mode="clip")[:, None]
        return vectors, *_weigh(weights, self._rarity.take(items, mode="clip") * activity, self.config)

    def _scale(self, user: Floats) -> float:
        if self.config.similarity == "dot":
            return 1.0
        return 1 / max(float(np.linalg.norm(self.state["white"] @ user)), 1e-30)


def _weigh(strengths: Floats, scales: Floats, config: WMFConfig) -> tuple[Floats, Floats]:
    """The weight beyond w0, and weight · target. At strength 0, a pair is as if unobserved."""
    a = config.confidence * strengths * scales
    b = a + strengths.clip(max=1) * np.float32(config.w0)
    return a, b * strengths if config.target == "strength" else b


def _activity_scale(weights: Floats, config: WMFConfig) -> float:
    return float(max(float(weights.sum()), 1) ** -config.activity)


def _lengths(vectors: Floats, unwhite: Floats, config: WMFConfig) -> Floats:
    """What the index's vectors are divided by."""
    if config.similarity == "dot":
        return np.ones(len(vectors), np.float32)
    return np.maximum(np.linalg.norm(vectors @ unwhite, axis=1), np.float32(1e-20))


def _factorise(entries: Entries, n_items: int, config: WMFConfig, run: Run) -> tuple[Floats, Floats]:
    random, sweeps = np.random.default_rng(run.seed), config.iterations
    users = np.zeros((len(entries.indptr) - 1, config.factors), np.float32)
    items = (random.random((n_items, config.factors), np.float32) - 0.5) * 0.03
    if "iterations" not in config.model_fields_set and config.solver == "sgd":
        sweeps = 40
    if (previous := run.previous) and previous.state["users"].shape[1] == config.factors:
        old, known = previous.state, previous.items >= 0
        rows = previous.items[known]
        # A trace of the random start stays, since a direction that has died would never grow again.
        items *= 0.03
        items[known] += old["index"].take(rows) * old["lengths"][rows, None] @ old["unwhite"]
        users[previous.users >= 0] = old["users"][previous.users[previous.users >= 0]]
        if "iterations" not in config.model_fields_set:
            sweeps = max(_WARM_SWEEPS, sweeps // 3)
    run.notes["sweeps"] = sweeps
    problem = entries, users, items, config.w0, config.regularization, sweeps
    return (
        descend(*problem, config.learning_rate, run) if config.solver == "sgd" else alternate(*problem, run)
    )
