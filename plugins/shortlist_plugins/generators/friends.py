"""What linked users took."""

from typing import ClassVar, TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import (
    Choices,
    Dataset,
    Floats,
    Generator,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    sum_rows,
    top_k,
)
from shortlist_plugins.shared.requirements import needs_events
from shortlist_plugins.shared.similarity import latest


class FriendsParams(Settings):
    friends: int = Field(300, ge=1, le=5000)
    """How many of a user's links count: those that weigh most."""


class FriendsConfig(FriendsParams):
    damping: float = Field(0.3, ge=0, le=1)
    """A friend who likes n items weighs n^-damping, so that the busiest does not drown the rest."""
    discount: float = Field(0.0, ge=0, le=2)
    """The power of an item's popularity that divides its score."""


class FriendsState(TypedDict):
    likes: sp.csr_array  # (users, items) with the damping and the discount applied


class Friends(Generator[FriendsConfig, FriendsParams, FriendsState]):
    """Items that the user's friends liked.

    score(j) = Σ link(v) · strength(v, j) / (likes(v)^damping · popularity(j)^discount), over friends v.

    It needs no history. A user with no links gets nothing.
    """

    name = "friends"
    reason = "People you know liked this."
    space: ClassVar = {"damping": (0.0, 1.0), "discount": (0.0, 0.6)}

    @classmethod
    def unfit(cls, data: Dataset, config: FriendsConfig) -> str | None:
        if data.user_links.nnz:
            return needs_events(data)
        return "no user links to another; add some with `shortlist import links`"

    @classmethod
    def choices(cls, data: Dataset, config: FriendsConfig) -> Choices:
        return {"discount": [0.0, 0.2]}

    @classmethod
    def fit(cls, data: Dataset, config: FriendsConfig, run: Run) -> FriendsState:
        likes = latest(data.sequences, data.recency.longest).copy()
        lengths = np.diff(likes.indptr)
        likes.data *= np.repeat(lengths, lengths).astype(np.float32) ** -config.damping
        likes.data *= data.catalogue.popularity[likes.indices] ** -config.discount
        return {"likes": likes}

    def score(self, query: Query, params: FriendsParams) -> Scores:
        others = query.link_weights * (query.links != query.user)
        return sum_rows(
            self.state["likes"], *top_k(query.links, others, np.empty(0, bool), params.friends, 0.0)
        )

    def reason_for(self, query: Query, item: int, params: FriendsParams) -> str | None:
        return self.reason if self.score(query, params).at(np.array([item], np.int32))[0] > 0 else None

    def explain(self, query: Query, scores: Scores, items: Rows, params: FriendsParams) -> Floats:
        """The user's own history plays no part."""
        return np.zeros((len(items), len(query.items)), np.float32)
