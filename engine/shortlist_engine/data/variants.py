"""Which items are variants of one product: those with one `variant_of`, and the item that it names."""

from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from shortlist_engine.data.attributes import Column
from shortlist_engine.data.strings import Strings
from shortlist_engine.kernels.arrays import NO_ROWS, Rows

VARIANT_OF = "variant_of"


class Variants:
    def __init__(self, ids: Strings, column: Column, earlier: Self | None = None) -> None:
        """`earlier` is of the same catalogue before some writes, and saves looking up every id again."""
        self.ids, self.column = ids, column
        variants = np.flatnonzero(column.present())
        labels, codes = _labels(column, variants)
        self._labels = labels
        self._parents = earlier._parents_now(ids, labels) if earlier else ids.rows(list(labels))
        # (items,) a product's number: the row of the item that stands for it or, with none, one past the rows
        self.products = np.arange(len(ids) + len(labels), dtype=np.int32)
        self.products[variants] = np.where(self._parents[codes] >= 0, self._parents[codes], len(ids) + codes)
        for _ in range(2):  # a size may be a variant of a colour, and that of a product
            self.products[variants] = self.products[self.products[variants]]
        self.products = self.products[: len(ids)]

    def siblings(self, items: Rows) -> Rows:
        """All variants of these items' products, themselves included."""
        starts, members = self._members.indptr, self._members.indices
        products = set(self.products[items].tolist())
        return np.concatenate([NO_ROWS, *(members[starts[each] : starts[each + 1]] for each in products)])

    @cached_property
    def _members(self) -> sp.csr_array:
        """(products, items)"""
        items = np.arange(len(self.products), dtype=np.int32)
        return sp.csr_array((np.ones(len(items), bool), (self.products, items)))

    def _parents_now(self, ids: Strings, labels: Strings) -> Rows:
        """(labels,) the row of the item that each names, or -1. Writes only add to the ids and the labels."""
        older = len(ids) < len(self.ids) or len(labels) < len(self._labels)
        if older or labels.text is not self._labels.text:
            return ids.rows(list(labels))
        named = ids.rows(labels.take(np.arange(len(self._labels), len(labels))))
        parents, added = np.concatenate([self._parents, named]), np.arange(len(self.ids), len(ids))
        codes = labels.rows(ids.take(added))
        parents[codes[codes >= 0]] = added[codes >= 0]
        return parents


def _labels(column: Column, rows: np.ndarray) -> tuple[Strings, Rows]:
    """The values as ids, and which of them each of `rows` has."""
    if column.labelled:
        return column.labels, column.values.indices[column.values.indptr[rows]]
    numbers, codes = np.unique(column.values[rows], return_inverse=True)
    return Strings.of(repr(number).removesuffix(".0") for number in numbers.tolist()), codes.astype(np.int32)
