"""A boost for the items that a random walk over the item graph visits most."""

from typing import TypedDict

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from pydantic import Field

from shortlist_engine.api import (
    Candidates,
    Dataset,
    DenseScores,
    Eligible,
    Examples,
    Floats,
    Query,
    Ranker,
    Rows,
    Run,
    Settings,
    SparseScores,
    sum_rows,
)
from shortlist_plugins.shared.scale import spread

_TOLERANCE = 1e-8  # in L1 distance from the fixed point


class PageRankParams(Settings):
    weight: float = Field(0.25, ge=-1000, le=1000)
    """What the most visited candidate gains, in standard deviations of the scores before."""
    personalised: bool = False
    """Jump back to the history, and not to any item."""
    steps: int = Field(3, ge=1, le=200)
    """How many links a personalised walk follows."""
    beam: int = Field(50, ge=1, le=10_000)
    """From how many of its likeliest items a personalised walk goes on at each step."""


class PageRankConfig(PageRankParams):
    jump: float = Field(0.15, ge=0.01, le=1)
    """The chance ε of jumping in place of following a link."""


class PageRankState(TypedDict):
    moves: sp.csr_array  # (items, items) the chance of following each link
    ranks: Floats  # (items,)


class PageRank(Ranker[PageRankConfig, PageRankParams, PageRankState]):
    """Adds a boost by damped PageRank, on the item links or else on the transitions in the events.

    The boost is linear in log(1 + items · rank): 0 for the lowest candidate, and `weight` for the highest.
    """

    name = "pagerank"
    default = True
    learned = False

    def __init__(self, state: PageRankState, config: PageRankConfig) -> None:
        super().__init__(state, config)
        self._ranks = DenseScores(state["ranks"])
        self._anywhere = Eligible(np.ones(len(state["ranks"]), bool))

    @classmethod
    def fit(cls, data: Dataset, examples: Examples, config: PageRankConfig, run: Run) -> PageRankState:
        linked = data.item_links.nnz > 0
        run.notes["graph"] = "item links" if linked else "transitions"
        moves = _chances(data.item_links if linked else transitions(data))
        return {"moves": moves, "ranks": stationary(moves, config.jump).astype(np.float32)}

    def rank(self, query: Query, candidates: Candidates, params: PageRankParams) -> Floats:
        personal = params.personalised and len(query.items)
        ranks = self.visits(query, candidates.items, params) if personal else self._ranks.at(candidates.items)
        heights = np.log1p(ranks * np.float32(self._anywhere.count))
        heights -= heights.min()
        if top := heights.max():
            return candidates.scores + heights / top * (params.weight * spread(candidates.scores))
        return candidates.scores

    def visits(self, query: Query, items: Rows, params: PageRankParams) -> Floats:
        """(items,) ε Σₜ (1 − ε)ᵗ · history · movesᵗ, cut to `steps` and `beam`.

        A dead end would jump back to the history, which only multiplies every item's visits alike.
        """
        at, mass = query.items, query.weights * np.float32(self.config.jump / query.weights.sum())
        total = SparseScores.of(at, mass).at(items)
        for step in range(1, params.steps + 1):
            arrived = sum_rows(self.state["moves"], at, mass * np.float32(1 - self.config.jump))
            total += arrived.at(items)
            if step < params.steps:
                at, mass = arrived.top(params.beam, self._anywhere)
        return total


def transitions(data: Dataset) -> sp.csr_array:
    """(items, items) how often a user's next event was on that other item."""
    users, items = data.liked_events.users, data.liked_events.items
    moved = (users[1:] == users[:-1]) & (items[1:] != items[:-1])
    ends = items[:-1][moved], items[1:][moved]
    return sp.csr_array((np.ones(len(ends[0])), ends), shape=(data.n_items, data.n_items))


def stationary(moves: sp.csr_array, jump: float) -> NDArray[np.float64]:
    """The p that solves p = (1 − ε) · p · moves + the rest, spread evenly. By power iteration."""
    size = moves.shape[0]
    ranks = np.full(size, 1 / size)
    while True:
        followed = (1 - jump) * (ranks @ moves)
        ranks, before = followed + (1 - followed.sum()) / size, ranks
        # Each step shrinks the error by 1 − ε, which bounds what is left.
        if not np.abs(ranks - before).sum() * (1 - jump) > _TOLERANCE * jump:
            return ranks


def _chances(links: sp.csr_array) -> sp.csr_array:
    """Each row as shares of its sum. A link with no positive weight is not followed."""
    moves = links.astype(float).maximum(0)
    moves.eliminate_zeros()
    moves.data /= np.repeat(moves.sum(axis=1), np.diff(moves.indptr))
    return moves
