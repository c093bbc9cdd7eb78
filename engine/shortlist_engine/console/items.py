"""The catalogue as the console shows it: titles, a few attributes to filter by, and finding an item."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shortlist_engine.data.records import shown
from shortlist_engine.data.titles import title_of
from shortlist_engine.pipeline.model import Model

_MOST_FACETS = {"number": 2, "label": 3}
_MOST_CHOICES = 300
_FAMILIAR = ("price", "categor", "genre", "department", "brand", "tag")


class Facet(NamedTuple):
    """An attribute to filter by."""

    name: str
    choices: list[str]  # none for a number


class Items:
    def __init__(self, model: Model) -> None:
        self.catalogue, self._indexes = model.catalogue, model.indexes

    def title(self, item_id: str) -> str:
        return title_of(self.catalogue, item) if (item := self.catalogue.ids.find(item_id)) >= 0 else item_id

    def attributes(self, item_id: str, names: Iterable[str] | None = None) -> dict[str, str]:
        """Those of `names`, or of all, that the item has, as text."""
        item, columns = self.catalogue.ids.find(item_id), self.catalogue.attributes
        wanted = [name for name in (columns if names is None else names) if item >= 0 and name in columns]
        values = {name: value for name in wanted if (value := columns[name].get(item)) is not None}
        return {name: _text(shown(columns[name].kind, value)) for name, value in values.items()}

    def users(self, item_id: str) -> float:
        """How many liked it, as of the training."""
        return self.catalogue.popularity[self.catalogue.ids.find(item_id)]

    @cached_property
    def facets(self) -> list[Facet]:
        """Numbers, then labels that items share. Familiar names and well-filled attributes come first."""
        columns = self.catalogue.attributes

        def priority(name: str) -> tuple[int, int]:
            familiar = (at for at, stem in enumerate(_FAMILIAR) if stem in name.lower())
            return next(familiar, len(_FAMILIAR)), -int(columns[name].present().sum())

        numbers, labels = [], []
        for name in sorted(columns, key=priority):
            column = columns[name]
            if column.kind == "number":
                numbers.append(Facet(name, []))
            elif column.labelled and name != "variant_of":
                counts = np.bincount(column.values.indices)
                used = np.count_nonzero(counts)
                if 2 <= used <= counts.sum() / 2:
                    commonest = np.argsort(-counts, kind="stable")[: min(used, _MOST_CHOICES)]
                    labels.append(Facet(name, sorted(column.labels.take(commonest), key=str.casefold)))
        return numbers[: _MOST_FACETS["number"]] + labels[: _MOST_FACETS["label"]]

    def find(self, text: str, condition: Mapping[str, object]) -> np.ndarray:
        """The rows of the items that a search matches, servable or not. With no text, of all items.

        The item with this id comes first, then the most relevant, then the most popular.
        """
        catalogue = self.catalogue
        relevance = np.full(len(catalogue), 0 if text else 1)
        if text:
            matches = self._indexes.text(catalogue).search(text)
            relevance[matches.items] = matches.relevance
            if (named := catalogue.ids.find(text)) >= 0:
                relevance[named] = relevance.max() + 1
        rows = np.flatnonzero(catalogue.select(condition) & (relevance > 0))
        return rows[np.lexsort((-catalogue.popularity[rows], -relevance[rows]))]


def _text(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.10g}"
        case [float(), *_]:
            return f"{len(value)} numbers"
        case list():
            return ", ".join(value)
    return str(value)
