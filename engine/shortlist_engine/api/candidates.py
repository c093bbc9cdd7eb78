"""What rankers and rules are given, and what they give back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.data.catalogue import Catalogue
from shortlist_engine.kernels.arrays import Floats, Mask, Rows


@dataclass(slots=True)
class Candidates:
    """One request's items. A rule gets them best first; a ranker, in no set order."""

    items: Rows  # (n,)
    scores: Floats  # (n,) from the stage before
    catalogue: Catalogue
    features: Callable[[], Floats]  # gives (n, features) in the columns of `Examples`; made on first use
    k: int  # how many will be served, counting from the first
    fixed: Mask | None = None  # (n,) those that an earlier rule has fixed in place, if any
    # For a rule: turns scores into chances of being taken, or gives None if no ranker could tell.
    probability: Callable[[Floats], Floats | None] = lambda scores: None


@dataclass(frozen=True)
class Examples:
    """Candidates drawn from earlier events and labelled by later ones, a query after another.

    Every query has a positive. Negatives are sampled; their weights make up for it.
    """

    features: Floats  # (n, features), all finite
    names: tuple[str, ...]  # of the columns: "wmf", "wmf.recent", "popularity", ...
    labels: Floats  # (n,) 0: not taken; else the strength with which it was (a purchase beats a view)
    weights: Floats  # (n,) how much the row counts; a query's positives come to 1 on average
    starts: Rows  # (queries + 1,) where each query's rows begin
    reach: float = 1.0  # the share of queries that had a positive among their candidates, and so are here


class Breakdown(NamedTuple):
    """score = carry · the score before + baseline + Σ values"""

    names: Sequence[str]
    values: Floats  # (items, names)
    baseline: float = 0.0  # shared by all items
    carry: float = 0.0  # 0 replaces the score before, 1 adds to it


class Ruling(NamedTuple):
    """A rule's verdict."""

    order: NDArray[np.integer]  # positions of the candidates to keep, in their new order
    boosts: Floats | None = None  # (n,) added to the scores, by the positions that the rule was given
    fixed: NDArray[np.integer] | None = None  # positions of those that later rules may drop, but not move
