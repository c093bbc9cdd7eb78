"""Recommends by attributes alone, so an item needs no events."""

import copy
from typing import ClassVar, Literal, Self, TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import (
    NO_SCORES,
    CatalogueUpdate,
    Dataset,
    Floats,
    Generator,
    IndexSettings,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
)
from shortlist_plugins.generators.content.guesses import Guesses, fit_guesses, with_guesses
from shortlist_plugins.shared.encoding import AttributeEncoder, Encoding, fit_encoding, usable
from shortlist_plugins.shared.item_features import ItemFeatures, ItemFeaturesState

_RIDGE_HISTORY = 100  # the latest likes, and as many dislikes; the cost grows with the cube


class ContentParams(Settings):
    mode: Literal["similarity", "ridge"] = "similarity"
    """Likeness to the history, or a regression of this user's likes and dislikes on the features."""
    regularization: float = Field(1.0, ge=1e-3, le=1e6)
    """The ridge's λ."""


class ContentConfig(ContentParams):
    attributes: list[str] | None = Field(None, min_length=1)
    """The attributes to read; by default, all."""
    guess: bool = True
    """Whether an item that has text but lacks a category or tags gets the likeliest one."""
    index: IndexSettings = IndexSettings()
    """For supplied vectors. `exact` also lifts the bound on the work for other attributes."""


class ContentState(TypedDict):
    features: Encoding
    guesses: Guesses
    items: ItemFeaturesState


class Content(Generator[ContentConfig, ContentParams, ContentState]):
    """Items whose attributes are like those in the history.

    It scores an item's features x by w · x, where w = Σ_history c_j · x_j.

    For `similarity`, c is each item's share of the history's weight, so a score is a mean cosine. For
    `ridge`, c = (XXᵀ + λI)⁻¹y, so w minimises Σ (y − w·x)² + λ‖w‖² with y a like's weight, or −1 for a
    dislike. With no attributes in the history it proposes nothing.
    """

    name = "content"
    default = True
    cold_start = True
    reason = "Because it is like {items}."
    space: ClassVar = {"mode": ["similarity", "ridge"], "regularization": (0.1, 30.0)}

    def __init__(self, state: ContentState, config: ContentConfig) -> None:
        super().__init__(state, config)
        self._features = AttributeEncoder(state["features"])
        self._items = ItemFeatures.of(state["items"], exact=config.index.method == "exact")

    @classmethod
    def unfit(cls, data: Dataset, config: ContentConfig) -> str | None:
        return None if usable(data.catalogue.attributes) else "no item has attributes"

    @classmethod
    def fit(cls, data: Dataset, config: ContentConfig, run: Run) -> ContentState:
        described = fit_encoding(data.catalogue.attributes, config.attributes)
        features = AttributeEncoder(described)
        matrix = features.matrix(data.catalogue.attributes)
        guesses = fit_guesses(matrix, features) if config.guess else {}
        matrix = with_guesses(matrix, features, guesses)

        dense = features.vector_columns
        histories = data.sequences if data.sequences.nnz else sp.eye_array(data.n_items, format="csr")
        sample = histories[np.random.default_rng(run.seed).permutation(histories.shape[0])[:512]]
        items = ItemFeatures.fit(matrix, dense, data.catalogue.popularity, sample, config.index, run)
        run.notes["features"] = features.width
        return {"features": described, "guesses": guesses, "items": items}

    def score(self, query: Query, params: ContentParams) -> Scores:
        if params.mode == "similarity":
            return self._items.scores(query.items, query.weights, True) if len(query.items) else NO_SCORES
        items, shares = self._shares(query, params)
        return self._items.scores(items, shares) if len(items) else NO_SCORES

    def explain(self, query: Query, scores: Scores, items: Rows, params: ContentParams) -> Floats:
        """A score is exactly Σ c_j · x_j · x. What is left of a ridge's is due to the dislikes."""
        history, shares = self._shares(query, params)
        liked = len(query.items[-_RIDGE_HISTORY:] if params.mode == "ridge" else query.items)
        credit = np.zeros((len(items), len(query.items)), np.float32)
        credit[:, len(query.items) - liked :] = self._items.cosines(items, history[:liked]) * shares[:liked]
        return credit

    def may_name(self, cause: int, item: int) -> bool:
        return self._items.alike(cause, item)

    def update(self, change: CatalogueUpdate) -> Self:
        if not change.affects(self._features.columns):
            return self
        matrix: sp.csr_array = self._features.matrix(change.catalogue.attributes, change.items)
        updated = copy.copy(self)
        updated._items = self._items.with_rows(
            change.items, with_guesses(matrix, self._features, self.state["guesses"])
        )
        return updated

    def _shares(self, query: Query, params: ContentParams) -> tuple[Rows, Floats]:
        """The history's items, likes first, and c."""
        if params.mode == "similarity":
            return query.items, query.weights / (query.weights.sum() or np.float32(1))
        disliked = query.history.items[query.history.strengths < 0][-_RIDGE_HISTORY:]
        items = np.concatenate([query.items[-_RIDGE_HISTORY:], disliked])
        feedback = np.concatenate([query.weights[-_RIDGE_HISTORY:], np.full(len(disliked), -1.0)])
        gram = self._items.cosines(items, items) + params.regularization * np.eye(len(items))
        return items, np.linalg.solve(gram, feedback).astype(np.float32)
