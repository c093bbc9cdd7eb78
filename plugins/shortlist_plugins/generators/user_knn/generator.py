"""What the most similar users took."""

from dataclasses import dataclass
from typing import ClassVar, TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import (
    NO_SCORES,
    Choices,
    Cost,
    Dataset,
    Eligible,
    Floats,
    Generator,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    entries,
    scratch,
    sum_rows,
    top_k,
)
from shortlist_plugins.generators.user_knn.attributes import AttributeNeighbours, AttributesState
from shortlist_plugins.generators.user_knn.search import NeighbourSearch
from shortlist_plugins.shared.requirements import needs_events
from shortlist_plugins.shared.similarity import IndexState, Kind, Similarity, indexed, latest
from shortlist_plugins.shared.successors import SequenceWindow, Votes, among, placed


class UserKnnParams(Settings):
    neighbours: int = Field(150, ge=1, le=2000)
    """How many similar users vote."""
    sharpness: float = Field(1.5, ge=0, le=8)
    """A vote weighs the similarity to this power."""
    anchors: int = Field(5, ge=0, le=50)
    """Where order matters, neighbours vote for what they took near so many latest items. With 0, for all."""
    effort: int = Field(10_000, ge=1, le=10_000_000)
    """How many (item, user) pairs a search reads. Past that, it skips the history's least telling items."""


class UserKnnConfig(SequenceWindow, Similarity, UserKnnParams):
    similarity: Kind = "cosine"
    """How two users are compared."""
    rarity: float = Field(0.3, ge=0, le=2)
    """A shared item that n users took weighs n^-rarity."""
    discount: float = Field(0.1, ge=0, le=2)
    """The power of an item's popularity that divides its score."""
    attributes: list[str] | None = None
    """The attributes that match a user who has no history. By default all but vectors."""


@dataclass
class _VotedScores(Scores):
    """The scores, with the vote behind them, so that an explanation need not search again."""

    sums: Scores
    users: Rows
    weights: Floats
    votes: Votes | None

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        return self.sums.top(k, eligible)

    def at(self, items: Rows) -> Floats:
        return self.sums.at(items)


class UserKnnState(TypedDict):
    index: IndexState  # each item's users
    likes: sp.csr_array  # (users, items) oldest first, with the discount applied
    places: Rows | None  # where order matters: for each entry of the index, its place in `likes`
    lookalikes: AttributesState


class UserKnn(Generator[UserKnnConfig, UserKnnParams, UserKnnState]):
    """User-based nearest neighbours: items that the most similar users took.

    score(j) = Σ similarity(v)^sharpness · strength(v, j) / popularity(j)^discount, over the neighbours v.

    Where order matters, each term is also weighed by how soon after the query's latest items v took j.
    With no history the neighbours are matched by attributes. With neither, there is nothing.
    """

    name = "user_knn"
    default = True
    reason = "People with tastes like yours, who also liked {items}, liked this."
    collaborative = True
    cost = Cost(score=30, top=22, at=6)
    space: ClassVar = {
        "neighbours": (20, 500),
        "sharpness": (0.5, 3.0),
        "rarity": (0.0, 1.0),
        "discount": (0.0, 0.5),
        "anchors": [0, 3, 5, 10],
    }

    def __init__(self, state: UserKnnState, config: UserKnnConfig) -> None:
        super().__init__(state, config)
        self._search, self._lookalikes = (
            NeighbourSearch(state["index"], config),
            AttributeNeighbours(state["lookalikes"]),
        )
        self._likes, self._curve = state["likes"], config.curve()

    @classmethod
    def unfit(cls, data: Dataset, config: UserKnnConfig) -> str | None:
        return needs_events(data)

    @classmethod
    def choices(cls, data: Dataset, config: UserKnnConfig) -> Choices:
        return {"anchors": [5, 0], "sharpness": [1.5, 1.0]} if data.ordered else {"neighbours": [150, 60]}

    @classmethod
    def fit(cls, data: Dataset, config: UserKnnConfig, run: Run) -> UserKnnState:
        likes = latest(data.sequences, data.recency.longest).copy()
        index = indexed(likes, config)
        likes.data *= data.catalogue.popularity[likes.indices] ** -config.discount
        return {
            "index": index,
            "likes": likes,
            "places": placed(likes).data if data.ordered else None,
            "lookalikes": AttributeNeighbours.fit(data, config.attributes),
        }

    def similar_users(self, query: Query, k: int) -> tuple[Rows, Floats]:
        return top_k(*self._neighbours(query, k, self.config.effort), np.empty(0, bool), k, 0.0)

    def score(self, query: Query, params: UserKnnParams) -> Scores:
        users, weights, votes = self._vote(query, params)
        if votes:
            anchors = votes.shape[0]
            sums = sum_rows(votes, np.arange(anchors, dtype=np.int32), query.weights[-anchors:])
        else:
            sums = sum_rows(self._likes, users, weights)
        return _VotedScores(sums, users, weights, votes) if len(users) else NO_SCORES

    def explain(self, query: Query, scores: Scores, items: Rows, params: UserKnnParams) -> Floats:
        """A vote goes to its anchor; with none, to the items that made the voter a neighbour."""
        credit = np.zeros((len(items), len(query.items)), np.float32)
        if not isinstance(scores, _VotedScores):
            return credit
        users, weights, votes = scores.users, scores.weights, scores.votes
        if votes:
            by_anchor = sp.csr_array(votes[:3], votes.shape)
            by_anchor.sum_duplicates()
            anchors = np.arange(votes.shape[0], dtype=np.int32)
            credit[:, -len(anchors) :] = entries(by_anchor, anchors, items).T * query.weights[-len(anchors) :]
            return credit
        overlaps = self._search.overlaps(query.items, query.weights, users, params.effort)
        shares = overlaps / np.maximum(overlaps.sum(axis=0), 1e-30)
        return (entries(self._likes, users, items).T * weights) @ shares.T

    def _neighbours(self, query: Query, k: int, effort: int) -> tuple[Rows, Floats]:
        found = self._search.nearest(query.items, query.weights, query.user, k, effort)
        return found if len(found[0]) or not query.attributes else self._lookalikes.nearest(query, k, effort)

    def _vote(self, query: Query, params: UserKnnParams) -> tuple[Rows, Floats, Votes | None]:
        """The neighbours, their weights, and their votes by anchor if order matters and they have any."""
        users, similarities = self._neighbours(query, params.neighbours, params.effort)
        weights = similarities**params.sharpness
        if self.state["places"] is None or not params.anchors:
            return users, weights, None
        index, likes, anchors = self._search.index, self._likes, query.items[-params.anchors :]
        by_item = index.starts, index.rows, self.state["places"]
        sequences = likes.indptr, likes.indices, likes.data
        zeros = scratch.floats(likes.shape[0])
        arrays = among(users, weights, anchors, by_item, sequences, self._curve, params.effort, zeros)
        return users, weights, Votes(*arrays, (len(anchors), likes.shape[1])) if len(arrays[0]) else None
