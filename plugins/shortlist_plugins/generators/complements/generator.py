"""What is bought together with an item or a cart."""

from typing import TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import (
    Attributes,
    Choices,
    Dataset,
    Floats,
    Generator,
    Mask,
    Query,
    Rows,
    Run,
    Scores,
    Settings,
    entries,
    sum_rows,
)
from shortlist_plugins.generators.complements.baskets import find_baskets
from shortlist_plugins.generators.complements.pairs import count_pairs
from shortlist_plugins.generators.complements.regression import learn_coefficients
from shortlist_plugins.shared.encoding import AttributeEncoder, fit_encoding, title_attribute
from shortlist_plugins.shared.similarity import neighbour_limit

# Two items look alike from this cosine of their titles, by TF-IDF or by the words alone.
_ALIKE, _SAME_WORDS = 0.5, 0.7


class ComplementsConfig(Settings):
    neighbours: int = Field(100, ge=1, le=2000)
    """How many complements each item keeps."""
    lift: float = Field(1.1, ge=1, le=1000)
    """A pair must share so many times more baskets than it would by chance."""
    sharpness: float = Field(1.5, ge=0.1, le=4)
    """The power of each chance in a cart's sum. Above 1, one close tie outweighs several loose ones."""
    spacing: int = Field(2, ge=0, le=2000)
    """So many other complements come between look-alikes, such as the same clock in other colours."""


class ComplementsState(TypedDict):
    pairs: sp.csr_array  # (items, items)


class Complements(Generator[ComplementsConfig, Settings, ComplementsState]):
    """Items that are bought together with those in the history, which is an item or a cart.

    score(j) = Σ P(j | i)^sharpness over the cart. P is a Poisson regression on the pair's counts, learned
    from the latest baskets. A best seller that merely turns up in every basket has no lift, and is left out.
    """

    name = "complements"
    default = True
    for_users = False
    reason = "Often chosen along with {items}."
    collaborative = True

    @classmethod
    def unfit(cls, data: Dataset, config: ComplementsConfig) -> str | None:
        return None if len(data.liked_events.items) else "no event puts an item in a basket"

    @classmethod
    def choices(cls, data: Dataset, config: ComplementsConfig) -> Choices:
        return neighbour_limit(config.neighbours, data.n_items)

    @classmethod
    def fit(cls, data: Dataset, config: ComplementsConfig, run: Run) -> ComplementsState:
        baskets = find_baskets(data)
        run.notes["baskets"] = len(baskets.users)
        coefficients = learn_coefficients(baskets, config.neighbours, config.lift, run)
        pairs = count_pairs(
            baskets, np.arange(data.n_items, dtype=np.int32), config.neighbours, config.lift, run
        )
        chances = pairs.predict(coefficients)
        if config.spacing:
            alike = _look_alike(data.catalogue.attributes, pairs.anchors, pairs.items)
            chances = _spaced(pairs.anchors, chances, alike, config.spacing)
        cells = chances**config.sharpness, (pairs.anchors, pairs.items)
        return {"pairs": sp.csr_array(cells, (data.n_items, data.n_items))}

    def score(self, query: Query, params: Settings) -> Scores:
        # The order in which a cart was filled says nothing, so its items weigh the same.
        return sum_rows(self.state["pairs"], query.items, np.ones(len(query.items), np.float32))

    def explain(self, query: Query, scores: Scores, items: Rows, params: Settings) -> Floats:
        return entries(self.state["pairs"], query.items, items).T


def _look_alike(attributes: Attributes, anchors: Rows, items: Rows) -> Mask:
    """(pairs,) whether the two have much the same title."""
    alike, name = np.zeros(len(items), bool), title_attribute(attributes)
    if name:
        titles = AttributeEncoder(fit_encoding(attributes, [name])).matrix(attributes)
        for at in range(0, len(items), 2**18):
            own, other = titles[anchors[at : at + 2**18]], titles[items[at : at + 2**18]]
            shared, lengths = own * other, np.diff(own.indptr) * np.diff(other.indptr)
            same_words = np.diff(shared.indptr) > _SAME_WORDS * np.sqrt(lengths)
            alike[at : at + 2**18] = same_words | (shared.sum(axis=1) >= _ALIKE)
    return alike


def _spaced(anchors: Rows, chances: Floats, alike: Mask, spacing: int) -> Floats:
    """Lower an anchor's n-th look-alike to below its (n · spacing + 1)-th other complement, or its last."""
    order = np.lexsort((-chances, anchors))
    copies, others = order[alike[order]], order[~alike[order]]
    owners = anchors[copies]
    nth = np.arange(len(copies)) - owners.searchsorted(owners) + 1
    first, end = (anchors[others].searchsorted(owners, side) for side in ("left", "right"))
    some = first < end
    ceilings = chances[others[np.minimum(first + nth * spacing, end - 1)[some]]] * 0.999 ** nth[some]
    spaced = chances.copy()
    spaced[copies[some]] = np.minimum(chances[copies[some]], ceilings)
    return spaced
