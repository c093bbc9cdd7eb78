"""More from the same category, brand or author."""

from typing import Self

import numpy as np

from shortlist_engine.api import (
    NO_SCORES,
    Catalogue,
    CatalogueUpdate,
    Dataset,
    DenseScores,
    Generator,
    Query,
    Run,
    Scores,
    Settings,
    State,
)


class SameShelfConfig(Settings):
    attribute: str = "category"
    """The text or list attribute whose values are the shelves."""


class SameShelf(Generator):
    """score = the history's weight on the item's shelves · log(2 + the item's likes)"""

    name = "same_shelf"
    api_version = 1
    cold_start = True
    reason = "From the same shelf as {items}."
    Config = SameShelfConfig

    @classmethod
    def unfit(cls, data: Dataset, config: SameShelfConfig) -> str | None:
        column = data.catalogue.attributes.get(config.attribute)
        return None if column and column.labelled else f"no item has a text or list {config.attribute!r}"

    @classmethod
    def fit(cls, data: Dataset, config: SameShelfConfig, run: Run) -> State:
        return _shelved(data.catalogue, config)

    def score(self, query: Query, params: Settings) -> Scores:
        if not len(query.items):
            return NO_SCORES
        shelves = self.state["shelves"]
        return DenseScores(shelves @ (query.weights @ shelves[query.items]) * self.state["appeal"], floor=0)

    def update(self, change: CatalogueUpdate) -> Self:
        """An item is on its shelf as soon as it is added or moved."""
        return type(self)(_shelved(change.catalogue, self.config), self.config)


def _shelved(catalogue: Catalogue, config: SameShelfConfig) -> State:
    return {
        "shelves": catalogue.attributes[config.attribute].values,
        "appeal": np.log(2 + catalogue.popularity),
    }
