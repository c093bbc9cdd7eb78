"""The catalogue as the console shows it: titles, a few attributes to filter by, and finding an item."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from shortlist_engine.api import Catalogue
from shortlist_engine.data.records import shown
from shortlist_engine.pipeline.explain import title_of

_MOST_FACETS = {"number": 2, "label": 3}
_MOST_CHOICES = 300
_FAMILIAR = ("price", "categor", "genre", "department", "brand", "tag")


class Facet(NamedTuple):
    """An attribute to filter by."""

    name: str
    choices: list[str]  # none for a number


class Items:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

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
        """The rows of items whose titles hold every word, servable or not.

        The item with this id comes first, then exact titles, then whole words before parts of words, and
        within each the most popular.
        """
        passing = self.catalogue.select(condition)
        if not text:
            rows = np.flatnonzero(passing)
            return rows[np.argsort(-self.catalogue.popularity[rows], kind="stable")]
        words = _words(pl.Series([text]))[0].split()
        title, named = pl.col("title"), pl.col("item") == self.catalogue.ids.find(text)
        holds = pl.all_horizontal(bool(words), *(title.str.contains(word, literal=True) for word in words))
        exact = pl.col("bare").str.extract_all(r"\S+").list.sort().list.join(" ") == " ".join(sorted(words))
        whole = pl.sum_horizontal(0, *(title.str.contains(f" {word} ", literal=True) for word in words))
        found = self._titles.filter(pl.Series(passing)).filter(named | holds)
        found = found.with_columns(named=named, exact=exact, whole=whole)
        order = ["named", "exact", "whole", "popularity"]
        return found.sort(order, descending=True, maintain_order=True)["item"].to_numpy()

    @cached_property
    def _titles(self) -> pl.DataFrame:
        """`bare` lacks what is in brackets, such as a year."""
        titles = pl.Series(
            [title_of(self.catalogue, item) for item in range(len(self.catalogue))], dtype=pl.String
        )
        columns = {"title": _words(titles), "bare": _words(titles.str.replace_all(r"\(.*?\)", ""))}
        return pl.DataFrame(columns | {"popularity": pl.Series(self.catalogue.popularity)}).with_row_index(
            "item"
        )


def _words(texts: pl.Series) -> pl.Series:
    """In lower case, with no accents or punctuation, and a space on each side of every word."""
    plain = texts.str.normalize("NFKD").str.to_lowercase().str.replace_all(r"[\p{M}'’]", "")
    return " " + plain.str.replace_all(r"\W+", " ") + " "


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
