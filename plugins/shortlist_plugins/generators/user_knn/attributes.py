"""Users whose attributes are alike: the neighbours of someone who has no history."""

from typing import TypedDict

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import Dataset, Floats, InvalidInput, Query, Rows
from shortlist_plugins.generators.user_knn.search import NeighbourSearch
from shortlist_plugins.shared.encoding import AttributeEncoder, Encoding, fit_encoding, unit_rows, usable
from shortlist_plugins.shared.similarity import IndexState, Similarity, indexed

# The rarity is slight, as the features weigh rare labels up already. It has the search read those first.
_SIMILARITY = Similarity(similarity="cosine", rarity=0.05)


class AttributesState(TypedDict):
    features: Encoding
    index: IndexState


class AttributeNeighbours:
    def __init__(self, state: AttributesState) -> None:
        self._features, self._search = (
            AttributeEncoder(state["features"]),
            NeighbourSearch(state["index"], _SIMILARITY),
        )

    @staticmethod
    def fit(data: Dataset, names: list[str] | None) -> AttributesState:
        attributes = data.user_attributes
        # Everyone has every dimension of a vector, so an inverted index cannot search them.
        sparse = [name for name in usable(attributes) if attributes[name].kind != "vector"]
        if unknown := sorted(set(names or ()) - set(sparse)):
            raise InvalidInput(
                f"users cannot be matched by {unknown[0]!r}; valid: {', '.join(sparse) or 'none'}"
            )
        features = fit_encoding(attributes, sparse if names is None else names)
        # A neighbour who likes nothing has nothing to offer.
        active = sp.diags_array(np.diff(data.sequences.indptr) > 0, dtype=np.float32)
        matrix = unit_rows(active @ AttributeEncoder(features).matrix(attributes))
        return {"features": features, "index": indexed(matrix, _SIMILARITY)}

    def nearest(self, query: Query, k: int, effort: int) -> tuple[Rows, Floats]:
        return self._search.nearest(*self._features.row(query.attributes), query.user, k, effort)
