"""Matrix factorisation of explicit ratings, with or without item attributes."""

import copy
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np

from shortlist_engine.api import (
    NO_SCORES,
    CatalogueUpdate,
    Dataset,
    Floats,
    Generator,
    IndexSettings,
    Mask,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    VectorIndex,
)
from shortlist_plugins.generators.rating_mf.training import (
    Baseline,
    RatingSettings,
    item_vectors,
    train_items,
)
from shortlist_plugins.shared.conjugate_gradients import fold_in
from shortlist_plugins.shared.decomposition import singular_vectors
from shortlist_plugins.shared.encoding import AttributeEncoder, Encoding, fit_encoding
from shortlist_plugins.shared.sampling import sample_queries


class RatingParams(Settings):
    by: Literal["rating", "distance"] = "rating"
    """Rank by predicted rating, or by nearness to the mean vector of the history's items."""


class RatingConfig(RatingSettings, RatingParams):
    index: IndexSettings = IndexSettings()


class RatingState(Baseline):
    features: Encoding
    axes: Floats  # (features, content factors)
    rated: Mask  # (items,)
    range: list[float]  # the lowest and the highest rating
    index: VectorIndex  # for each item, what the user's terms multiply, followed by its usual rating
    places: VectorIndex  # the same vectors, in the form for a search by distance


class RatingMF(Generator[RatingConfig, RatingParams, RatingState]):
    """Predicts ratings by biased matrix factorisation, helped by the items' attributes.

    rating ≈ mean + b_item + b_user + z_user · w_item + taste_user · features_item

    The user's terms are solved from their ratings at each call. With no liked item that it knows, it proposes
    nothing, and predicts each item's usual rating.
    """

    name = "rating_mf"
    space: ClassVar = {"factors": [8, 16, 32, 64], "regularization": (3.0, 60.0)}

    def __init__(self, state: RatingState, config: RatingConfig) -> None:
        super().__init__(state, config)
        self._index = state["index"]
        self._features = AttributeEncoder(state["features"])
        self._average = self._unrated(np.zeros((1, state["axes"].shape[1]), np.float32))

    @classmethod
    def unfit(cls, data: Dataset, config: RatingConfig) -> str | None:
        return None if data.ratings.nnz else "no event has a rating"

    @classmethod
    def fit(cls, data: Dataset, config: RatingConfig, run: Run) -> RatingState:
        attributes, ratings = data.catalogue.attributes, data.ratings
        features = fit_encoding(attributes, None if config.content_factors else ())
        matrix = AttributeEncoder(features).matrix(attributes)
        axes = np.zeros((matrix.shape[1], 0), np.float32)
        if matrix.nnz:
            axes = singular_vectors(matrix, config.content_factors, 4, run.seed)
        baseline, vectors = train_items(ratings, matrix @ axes, config, run)
        rated = np.bincount(ratings.indices, minlength=data.n_items) > 0
        vectors = vectors * (rated | (np.diff(matrix.indptr) > 0))[:, None]
        state: RatingState = {
            **baseline,
            "features": features,
            "axes": axes,
            "rated": rated,
            "range": [float(ratings.data.min()), float(ratings.data.max())],
            # The sample queries need a model, so it starts with exact indexes.
            "index": VectorIndex.build(vectors, (), config.index, run),
            "places": VectorIndex.build(_places(vectors), (), config.index, run),
        }
        exact, sample = cls(state, config), partial(sample_queries, data, run.seed)
        places = VectorIndex.build(_places(vectors), map(exact._centre, sample()), config.index, run)
        index = VectorIndex.build(vectors, map(exact._taste, sample()), config.index, run)
        return state | {"index": index, "places": places}

    def predict_ratings(self, query: Query, items: Rows) -> Floats:
        history = query.history
        rated = ~np.isnan(history.ratings)
        vectors = self._vectors(history.items[rated])
        user = fold_in(*_problem(vectors, history.ratings[rated] - vectors[:, -1]))
        lowest, highest = self.state["range"]
        return (self._vectors(items) @ np.append(user, np.float32(1))).clip(lowest, highest)

    def score(self, query: Query, params: RatingParams) -> Scores:
        if not self._index.take(query.items).any():
            return NO_SCORES
        if params.by == "distance":
            return self.state["places"].scores(self._centre(query))
        return self._index.scores(self._taste(query))

    def explain(self, query: Query, scores: Scores, items: Rows, params: RatingParams) -> Floats:
        if params.by == "distance":
            return super().explain(query, scores, items, params)
        liked = len(query.items)
        vectors, pulls = self._pulls(query)
        return self._index.take(items)[:, :-1] @ vectors[:liked].T * pulls[:liked]

    def update(self, change: CatalogueUpdate) -> Self:
        """An item that nobody had rated by the training is known by its attributes."""
        if not change.affects(self._features.columns):
            return self
        state, rated = self.state, self.state["rated"]
        items = change.items[(change.items >= len(rated)) | ~rated.take(change.items, mode="clip")]
        content = self._features.matrix(change.catalogue.attributes, items) @ state["axes"]
        vectors = self._unrated(content) * content.any(axis=1, keepdims=True)
        updated = copy.copy(self)
        updated._index = self._index.with_vectors(items, vectors)
        updated.state = state | {"places": state["places"].with_vectors(items, _places(vectors))}
        return updated

    def _unrated(self, content: Floats) -> Floats:
        unknowns = np.zeros((len(content), self.config.factors + 1), np.float32)
        return item_vectors(unknowns, content, self.state, self.config)

    def _vectors(self, items: Rows) -> Floats:
        """With an average item's in place of one that is unknown."""
        vectors = self._index.take(items)
        vectors[~vectors.any(axis=1)] = self._average
        return vectors

    def _pulls(self, query: Query) -> tuple[Floats, Floats]:
        """The liked items' vectors, then the others'; and the multiple of each in the user's vector."""
        history = query.history
        others = (history.strengths < 0) | ((history.strengths == 0) & ~np.isnan(history.ratings))
        items = np.concatenate([query.items, history.items[others]])
        disliked = np.concatenate([np.zeros(len(query.items), bool), history.strengths[others] < 0])
        given = dict(zip(history.items.tolist(), history.ratings.tolist(), strict=True))
        ratings = np.array([given.get(item, np.nan) for item in items.tolist()], np.float32)
        vectors = self._vectors(items)
        # A like or dislike with no rating counts as one standard deviation from the item's usual rating.
        gaps = np.where(
            np.isnan(ratings), (1 - 2 * disliked) * self.state["spread"], ratings - vectors[:, -1]
        )
        terms, ones, gaps = _problem(vectors, gaps)
        pulls = gaps - terms @ fold_in(terms, ones, gaps)
        # A low rating may still be above what was expected, which is no reason for more of the same.
        pulls[disliked] = pulls[disliked].clip(max=0)
        return terms, pulls

    def _taste(self, query: Query) -> Floats:
        vectors, pulls = self._pulls(query)
        return np.append(pulls @ vectors, np.float32(1))

    def _centre(self, query: Query) -> Floats:
        """q such that q · place = −‖w − centre‖²."""
        total = query.weights @ self.state["places"].take(query.items)
        centre = total[:-2] / max(total[-1], 1e-30)
        return np.array([*(2 * centre), -1, -centre @ centre], np.float32)


def _problem(vectors: Floats, gaps: Floats) -> tuple[Floats, Floats, Floats]:
    return np.ascontiguousarray(vectors[:, :-1]), np.ones(len(gaps), np.float32), gaps.astype(np.float32)


def _places(vectors: Floats) -> Floats:
    """(w, ‖w‖², 1), which turns a distance into an inner product."""
    own = vectors[:, :-1]
    return np.column_stack([own, (own**2).sum(axis=1), vectors.any(axis=1)])
