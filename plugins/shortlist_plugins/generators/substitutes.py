"""Items of the same kind, which a shopper might take in place of one."""

import copy
from typing import Self, TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import (
    NO_SCORES,
    Attributes,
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
from shortlist_plugins.shared.encoding import (
    AttributeEncoder,
    Encoding,
    fit_encoding,
    title_attribute,
    unit_rows,
    usable,
)
from shortlist_plugins.shared.item_features import ItemFeatures, ItemFeaturesState
from shortlist_plugins.shared.similarity import Similarity, latest, most_similar

_LATEST = 50  # items of each user
_COMPANIONS = 30  # of each item
_CONTEXTS = 50_000  # only so many of the most taken items can be companions, which bounds a request's work
_TITLE = 2.5  # times the other attributes together, at least
_SAMPLE = 20_000  # pairs, on which the attributes' weights are learned
_SIMILARITY = Similarity(similarity="pearson", rarity=0.5, shrinkage=1)


class SubstitutesConfig(Settings):
    attributes: list[str] | None = None
    """The attributes to read; by default, all."""
    behaviour: float = Field(0.3, ge=0, le=100)
    """What being taken by the same kind of user counts for, where having the same attributes counts 1."""
    index: IndexSettings = IndexSettings()
    """For supplied vectors."""


class SubstitutesState(TypedDict):
    encoding: Encoding
    scales: Floats  # (attribute features,) the learned weights
    items: ItemFeaturesState  # the attribute features, followed by the companions


class Substitutes(Generator[SubstitutesConfig, Settings, SubstitutesState]):
    """Items of the same kind as those in the history, by their attributes and by the company that they keep.

    score(j) = cos(attributes) + behaviour · cos(companions), averaged over the history. An item's companions
    are the items that correlate with it over users. Two brands of ink are seldom bought together, but share
    their companions. A best seller correlates with little, so its sales do not help it.
    """

    name = "substitutes"
    default = True
    for_users = False
    reason = "Similar to {items}."

    def __init__(self, state: SubstitutesState, config: SubstitutesConfig) -> None:
        super().__init__(state, config)
        self._encoder = AttributeEncoder(state["encoding"])
        self._items = ItemFeatures.of(state["items"], exact=config.index.method == "exact")

    @classmethod
    def unfit(cls, data: Dataset, config: SubstitutesConfig) -> str | None:
        known = data.sequences.nnz or usable(data.catalogue.attributes)
        return None if known else "no item has attributes or events"

    @classmethod
    def fit(cls, data: Dataset, config: SubstitutesConfig, run: Run) -> SubstitutesState:
        encoding = fit_encoding(data.catalogue.attributes, config.attributes)
        encoder = AttributeEncoder(encoding)
        described = encoder.matrix(data.catalogue.attributes)
        takers = latest(data.sequences, _LATEST).T.tocsr().sign()
        correlations = most_similar(takers, _SIMILARITY, _COMPANIONS, run)
        scales = _attribute_scales(encoder, described, correlations, run)
        _stress_title(scales, encoding, described, data.catalogue.attributes)

        contexts = np.sort(np.argsort(-data.catalogue.popularity, kind="stable")[:_CONTEXTS])
        # An item is its own closest companion, so that two which go together count as a little alike.
        own = sp.diags_array(correlations.max(axis=1).toarray())
        companions = unit_rows((correlations + own).tocsr()[:, contexts]) * np.float32(config.behaviour**0.5)
        matrix = sp.hstack([unit_rows(described * scales), companions], format="csr")
        sample = sp.eye_array(data.n_items, format="csr")[
            np.random.default_rng(run.seed).permutation(data.n_items)[:512]
        ]
        items = ItemFeatures.fit(
            matrix, encoder.vector_columns, data.catalogue.popularity, sample, config.index, run
        )
        return {"encoding": encoding, "scales": scales, "items": items}

    def score(self, query: Query, params: Settings) -> Scores:
        return self._items.scores(query.items, query.weights, True) if len(query.items) else NO_SCORES

    def explain(self, query: Query, scores: Scores, items: Rows, params: Settings) -> Floats:
        return self._items.cosines(items, query.items) * _shares(query)

    def may_name(self, cause: int, item: int) -> bool:
        return self._items.alike(cause, item)

    def update(self, change: CatalogueUpdate) -> Self:
        """An item gets its new attributes, and keeps its companions."""
        if not change.affects(self._encoder.columns):
            return self
        rows = self._encoder.matrix(change.catalogue.attributes, change.items)
        rows.data *= self.state["scales"][rows.indices]
        rows, companions = unit_rows(rows), self._items.rows.take(change.items)
        rows.resize(companions.shape)
        companions.data *= companions.indices >= self._encoder.width
        updated = copy.copy(self)
        updated._items = self._items.with_rows(change.items, rows + companions if companions.nnz else rows)
        return updated


def _shares(query: Query) -> Floats:
    return query.weights / (query.weights.sum() or np.float32(1))


def _attribute_scales(
    encoder: AttributeEncoder, described: sp.csr_array, correlations: sp.csr_array, run: Run
) -> Floats:
    """Weigh each attribute by the log of how much more correlated items agree on it than random ones do.

    That tells a category from a colour. With few events all weigh the same.
    """
    random, pairs = np.random.default_rng(run.seed), correlations.tocoo()
    sample = random.integers(pairs.nnz, size=min(pairs.nnz, _SAMPLE))
    anchors, related = described[pairs.row[sample]], described[pairs.col[sample]]
    agreement = [
        (anchors * others).sum(axis=0) for others in (related, related[random.permutation(len(sample))])
    ]
    scales, trust = np.ones(encoder.width, np.float32), len(sample) / (len(sample) + 500)
    for columns in encoder.columns.values():
        near, far = (max(each[columns].sum(), 0) / max(len(sample), 1) + 0.005 for each in agreement)
        scales[columns] = (trust * max(np.log(near / far), 0.05) + 1 - trust) ** 0.5
    return scales


def _stress_title(
    scales: Floats, encoding: Encoding, described: sp.csr_array, attributes: Attributes
) -> None:
    """Make the title outweigh all the other attributes together, since it says what a thing is.

    Items that go together often share a brand, which does not make them of one kind. So a word that mostly
    repeats another attribute, as a brand's name or a colour does, counts for little in the title.
    """
    title, encoder = title_attribute(attributes), AttributeEncoder(encoding)
    if title not in encoding:
        return
    columns = encoder.columns[title]
    words = described[:, columns].sign()
    for name in encoder.categories:
        repeated = words * AttributeEncoder({name: encoding[title]}).matrix(attributes).sign()
        scales[columns][repeated.sum(axis=0) > 0.8 * words.sum(axis=0)] *= 0.3
    energy = (described * scales).power(2).sum(axis=0)
    own = energy[columns].sum()
    scales[columns] *= max((energy.sum() - own) / (own or 1) * _TITLE, 1) ** 0.5
