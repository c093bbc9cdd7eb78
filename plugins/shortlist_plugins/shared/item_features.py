"""Finds the items whose sparse features best match a profile, at a bounded cost."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self, TypedDict

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import (
    Eligible,
    Floats,
    IndexSettings,
    Mask,
    Rows,
    Run,
    Scores,
    VectorIndex,
    empty_slots,
    find_slot,
    kernel,
    sum_rows,
    top_k,
)
from shortlist_plugins.shared import feature_rows
from shortlist_plugins.shared.feature_rows import FeatureRows, Stack, dots

_EXACT_WORK = 200_000  # entries of lists, or the like: up to this a search is exact
_SAMPLED = 1500  # past it, so many items from the heads of the lists are scored
_WALKED = 50_000  # or fewer, if a filter would have it pass over more entries than this
_LOOSE = 1000  # added rows, from which they get lists
_FEW = 500  # so many items are scored in the time that a search takes to set out


class ItemFeaturesState(TypedDict):
    matrix: sp.csr_array  # (items, features)
    lists: sp.csr_array  # (features, items) the inverted index
    dense: Rows  # the columns of supplied vectors
    index: VectorIndex | None  # of those columns


@dataclass(frozen=True, eq=False)
class ItemFeatures:
    """Each item's features; and for each feature its items, the most promising first.

    Supplied vectors would be in every list, so they are searched through a `VectorIndex`. Items that are
    added or changed after the fit are scored at every search, until they are many and get their own lists.
    """

    rows: FeatureRows
    lists: sp.csr_array
    dense: Rows
    index: VectorIndex | None
    exact: bool
    added_lists: sp.csr_array | None = None  # of the settled rows
    outdated: int = 0  # at most so many of the fitted items' entries in the lists are wrong

    @classmethod
    def of(cls, state: ItemFeaturesState, exact: bool) -> Self:
        return cls(FeatureRows.of(state["matrix"]), state["lists"], state["dense"], state["index"], exact)

    @staticmethod
    def fit(
        matrix: sp.csr_array,
        dense: Rows,
        popularity: Floats,
        sample: sp.csr_array,
        settings: IndexSettings,
        run: Run,
    ) -> ItemFeaturesState:
        """`sample` is (users, items): some histories, on which to tune the index."""
        vectors = matrix[:, dense].toarray()
        return {
            "matrix": matrix,
            "lists": _lists(matrix, dense, popularity),
            "dense": dense,
            "index": VectorIndex.build(vectors, sample @ vectors, settings, run) if len(dense) else None,
        }

    def scores(self, items: Rows, shares: Floats, mean: bool = False) -> Scores:
        """Of the profile Σ share · the item's features; divided by Σ share if `mean`."""
        return _ProfileScores(self, *feature_rows.profile(self.rows.stack, items, shares, mean, self._width))

    def cosines(self, items: Rows, others: Rows) -> Floats:
        """(items, others)"""
        return feature_rows.products(self.rows.stack, items, others, self._width)

    def alike(self, first: int, second: int) -> bool:
        """Whether two items share enough for a person to call them alike, and not just a word or a price."""
        pair = np.array([first, second], np.int32)
        products = self.cosines(pair, pair)
        return bool(products[0, 1] > 0.3 * np.sqrt(products[0, 0] * products[1, 1]))

    def with_rows(self, items: Rows, rows: sp.csr_array) -> Self:
        """A copy in which these distinct items, old or new, have these features."""
        # Most writes, such as hiding an item, leave its features as they were.
        changed = feature_rows.differing(self.rows.stack, items, feature_rows.arrays(rows))
        if not changed.any():
            return self
        if not changed.all():
            items, rows = items[changed], rows[changed]
        updated = replace(
            self,
            rows=self.rows.plus(items, rows),
            index=self.index and self.index.with_vectors(items, rows[:, self.dense].toarray()),
            outdated=self.outdated + int(np.count_nonzero(items < self.lists.shape[1])),
        )
        added, settled = len(updated.rows.items.array), self.rows.settled
        return updated._settled() if added - settled > max(_LOOSE, settled / 16) else updated

    @cached_property
    def unlisted(self) -> Rows:
        """The items that were written and are in no list since."""
        return _distinct(self.rows.items.array[0 if self.added_lists is None else self.rows.settled :])

    @cached_property
    def _width(self) -> int:
        return int(self.lists.shape[0])

    def _settled(self) -> Self:
        """Without the added rows that were replaced, and with lists of the others."""
        items, added_lists = np.unique(self.rows.items.array), None
        rows = self.rows.take(items)
        if not self.exact:
            lists, shape = (
                _lists(rows, self.dense, np.zeros(len(items), np.float32)),
                (self._width, items[-1] + 1),
            )
            added_lists = sp.csr_array((lists.data, items[lists.indices], lists.indptr), shape)
        return replace(
            self,
            rows=FeatureRows.of(self.rows.fitted, items, rows),
            added_lists=added_lists,
            outdated=int(np.count_nonzero(items < self.lists.shape[1])),
        )


def _lists(matrix: sp.csr_array, dense: Rows, popularity: Floats) -> sp.csr_array:
    """(features, rows) each feature's rows, the most promising first. The dense features have none."""
    # A profile that has a feature is expected to have some of every common one too.
    typical = matrix @ ((popularity + 1) @ matrix / (popularity + 1).sum())
    lists = matrix.T.tocsr()
    if len(dense):
        lists.data[np.isin(np.arange(lists.shape[0]), dense).repeat(np.diff(lists.indptr))] = 0
        lists.eliminate_zeros()
    bounds, items, values = feature_rows.arrays(lists)
    for start, stop in pairwise(bounds.tolist()):
        if stop - start > 1:
            span = slice(start, stop)
            order = np.argsort(-(0.2 * values[span] + typical[items[span]]), kind="stable")
            items[span], values[span] = items[span][order], values[span][order]
    return sp.csr_array((values, items, bounds), lists.shape)


@kernel
def _distinct(items: Rows) -> Rows:
    """Each once, in the order given."""
    slots, found, count = empty_slots(len(items)), np.empty(len(items), np.int32), 0
    for item in items:
        at, found[count] = find_slot(slots, item), item
        count += slots[at] != item
        slots[at] = item
    return found[:count]


class _ProfileScores(Scores):
    def __init__(self, items: ItemFeatures, profile: Floats, columns: Rows) -> None:
        self._items, self._profile, self._columns = items, profile, columns

    def at(self, items: Rows) -> Floats:
        return dots(self._items.rows.stack, items, self._profile)

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        known = self._items
        if eligible.count <= _FEW or (known.exact and known.index):
            found = eligible.rows
        else:
            parts = [self._from_lists(known.lists, k, eligible)]
            if known.added_lists is not None:
                parts.append(self._from_lists(known.added_lists, k, eligible))
            if known.index and self._profile[known.dense].any():
                parts.append(
                    known.index.scores(self._profile[known.dense]).top(max(k, _FEW // 2), eligible)[0]
                )
            if len(known.unlisted):
                parts.append(known.unlisted)
            found = parts[0] if len(parts) == 1 else _distinct(np.concatenate(parts))
        return _best(known.rows.stack, found, self._profile, eligible.mask, k)

    def _from_lists(self, lists: sp.csr_array, k: int, eligible: Eligible) -> Rows:
        columns, size = self._columns, lists.shape[1]
        weights, entries = _weights(self._profile, columns, lists.indptr)
        # Beside the entries, there is a hash table or an array of all items to go through.
        if self._items.exact or entries + min(10 * entries, size // 2) <= _EXACT_WORK:
            # A few to spare, since sums in another order may break a near tie the other way, and more for
            # items that have changed since they were listed.
            spare = self._items.outdated if self._items.exact else min(self._items.outdated, _FEW // 2)
            depth = max(k + 8, _FEW if self._items.index else 0) + spare
            return sum_rows(lists, columns, weights).top(depth, eligible)[0]
        if eligible.count <= _SAMPLED:
            return eligible.rows[eligible.rows < size]
        budget = max(min(_SAMPLED, _WALKED * eligible.count // size), 4 * k)
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > 0)]
        return _distinct(
            _heads(lists.indptr, lists.indices, columns[order], weights[order], eligible.mask, budget, k)
        )


@kernel
def _best(stack: Stack, items: Rows, profile: Floats, allowed: Mask, k: int) -> tuple[Rows, Floats]:
    return top_k(items, dots(stack, items, profile), allowed, k, 0.0)


@kernel
def _weights(profile: Floats, columns: Rows, bounds: Rows) -> tuple[Floats, int]:
    """The profile at its columns, and how many entries their lists have."""
    weights, entries = np.empty(len(columns), np.float32), 0
    for i, column in enumerate(columns):
        weights[i] = profile[column]
        entries += bounds[column + 1] - bounds[column]
    return weights, entries


@kernel
def _heads(
    bounds: Rows, items: Rows, columns: Rows, weights: Floats, allowed: Mask, budget: int, k: int
) -> Rows:
    """The first allowed items of the columns' lists, heaviest column first. An item may come twice.

    A list's share of what is left of the budget goes by its squared weight. The first long one gives k.
    """
    found, count, left = np.empty(budget, np.int32), 0, 0.0
    longest = 0
    for weight in weights:
        left += weight * weight
    for i in range(len(columns)):
        square = weights[i] * weights[i]
        share = int((budget - count) * square / max(left, square, 1e-30))
        end = min(count + max(share, 8 if longest >= k else k), budget)
        left, start = left - square, count
        for at in range(bounds[columns[i]], bounds[columns[i] + 1]):
            if count == end:
                break
            if allowed[items[at]]:
                found[count] = items[at]
                count += 1
        longest = max(longest, count - start)
    return found[:count]
