"""Finds the items whose sparse features best match a profile, at a bounded cost."""

import copy
from typing import Self, TypedDict

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import (
    NO_ROWS,
    Eligible,
    Floats,
    IndexSettings,
    Mask,
    Rows,
    Run,
    Scores,
    VectorIndex,
    kernel,
    sum_rows,
    top_k,
)

_EXACT_WORK = 200_000  # entries of lists, or the like: up to this a search is exact
_SAMPLED = 1500  # past it, so many items from the heads of the lists are scored
_WALKED = 50_000  # or fewer, if a filter would have it pass over more entries than this
_FEW = 500  # so many items are scored in the time that a search takes to set out

_Stack = tuple[Rows, Rows, Floats, Rows, Rows, Floats, Rows]


class ItemFeaturesState(TypedDict):
    matrix: sp.csr_array  # (items, features)
    lists: sp.csr_array  # (features, items) the inverted index
    dense: Rows  # the columns of supplied vectors
    index: VectorIndex | None  # of those columns


class ItemFeatures:
    """Each item's features; and for each feature its items, the most promising first.

    Supplied vectors would be in every list, so they are searched through a `VectorIndex`. Items that are
    added or changed after the fit are in no list, and are scored at every search.
    """

    def __init__(self, state: ItemFeaturesState, exact: bool) -> None:
        self.matrix, self.lists = state["matrix"], state["lists"]
        self.dense, self.index = state["dense"], state["index"]
        self.exact = exact
        self._set_added(NO_ROWS, self.matrix[:0])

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
        entries = matrix.tocoo()
        listed = np.flatnonzero(~np.isin(entries.col, dense))
        items, columns, values = entries.row[listed], entries.col[listed], entries.data[listed]
        # A profile that has a feature is expected to have some of every common one too.
        typical = matrix @ ((popularity + 1) @ matrix / (popularity + 1).sum())
        order = np.lexsort((-(0.2 * values + typical[items]), columns))
        bounds = np.append(0, np.bincount(columns, minlength=matrix.shape[1]).cumsum())
        vectors = matrix[:, dense].toarray()
        return {
            "matrix": matrix,
            "lists": sp.csr_array((values[order], items[order], bounds.astype(np.int32)), matrix.shape[::-1]),
            "dense": dense,
            "index": VectorIndex.build(vectors, sample @ vectors, settings, run) if len(dense) else None,
        }

    def scores(self, items: Rows, shares: Floats) -> Scores:
        """Of the profile Σ share · the item's features."""
        return _ProfileScores(self, _profile(*_entries(self.stack, items), shares, self.matrix.shape[1]))

    def rows(self, items: Rows) -> sp.csr_array:
        """(items, features)"""
        return sp.csr_array(_entries(self.stack, items)[::-1], (len(items), self.matrix.shape[1]))

    def cosines(self, items: Rows, others: Rows) -> Floats:
        """(items, others)"""
        return _cosines(*_entries(self.stack, items), _entries(self.stack, others), self.matrix.shape[1])

    def with_rows(self, items: Rows, rows: sp.csr_array) -> Self:
        """A copy in which these distinct items, old or new, have these features."""
        # Most writes, such as hiding an item, leave its features as they were, and so in the lists.
        listed = np.flatnonzero(items < self.matrix.shape[0])
        changed = np.ones(len(items), bool)
        changed[listed] = abs(rows[listed] - self.matrix[items[listed]]).sum(axis=1) > 1e-5
        kept = ~np.isin(self.added, items)
        updated = copy.copy(self)
        updated._set_added(
            np.concatenate([self.added[kept], items[changed]]),
            sp.vstack([self._added_rows[kept], rows[changed]], format="csr"),
        )
        return updated

    def _set_added(self, items: Rows, rows: sp.csr_array) -> None:
        self.added, self._added_rows, old = items, rows, self.matrix
        self.stale = items[items < old.shape[0]]
        places = np.full(items.max(initial=-1) + 1, -1, np.int32)
        places[items] = np.arange(len(items))
        new = rows.indptr.astype(np.int32), rows.indices.astype(np.int32), rows.data
        self.stack: _Stack = (old.indptr, old.indices, old.data, *new, places)


class _ProfileScores(Scores):
    def __init__(self, items: ItemFeatures, profile: Floats) -> None:
        self._items, self._profile = items, profile

    def at(self, items: Rows) -> Floats:
        return _dots(*_entries(self._items.stack, items), self._profile)

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        known = self._items
        if eligible.count <= _FEW or (known.exact and known.index):
            found = eligible.rows
        else:
            listed = eligible.without(known.stale)
            found = self._from_lists(k, listed)
            if known.index and self._profile[known.dense].any():
                near, _ = known.index.scores(self._profile[known.dense]).top(max(k, _FEW // 2), listed)
                found = np.union1d(found, near)
            found = np.concatenate([found, known.added])
        return top_k(found, self.at(found), eligible.mask, k, 0.0)

    def _from_lists(self, k: int, eligible: Eligible) -> Rows:
        lists, columns = self._items.lists, (self._profile != 0).nonzero()[0].astype(np.int32)
        weights, size = self._profile[columns], lists.shape[1]
        entries = int((lists.indptr[columns + 1] - lists.indptr[columns]).sum())
        # Beside the entries, there is a hash table or an array of all items to go through.
        if self._items.exact or entries + min(10 * entries, size // 2) <= _EXACT_WORK:
            # A few to spare, since sums in another order may break a near tie the other way.
            depth = max(k, _FEW) if self._items.index else k + 8
            return sum_rows(lists, columns, weights).top(depth, eligible)[0]
        if eligible.count <= _SAMPLED:
            return eligible.rows[eligible.rows < size]
        budget = max(min(_SAMPLED, _WALKED * eligible.count // size), 4 * k)
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > 0)]
        heads = np.sort(
            _heads(lists.indptr, lists.indices, columns[order], weights[order], eligible.mask, budget, k)
        )
        return heads[np.diff(heads, prepend=-1) > 0]


@kernel
def _entries(stack: _Stack, items: Rows) -> tuple[Rows, Rows, Floats]:
    """The items' rows as CSR: as changed since the fit, or as fitted, or empty.

    Finding them all before copying any lets the processor wait for many cache misses at once.
    """
    bounds, columns, values, new_bounds, new_columns, new_values, places = stack
    starts, ends, last = np.empty(len(items), np.int32), np.zeros(len(items) + 1, np.int32), len(bounds) - 1
    for i in range(len(items)):
        item = items[i]
        if item < len(places) and places[item] >= 0:
            start, end = len(values) + new_bounds[places[item]], len(values) + new_bounds[places[item] + 1]
        else:
            start, end = bounds[min(item, last)], bounds[min(item + 1, last)]
        starts[i], ends[i + 1] = start, ends[i] + end - start
    found, weights = np.empty(ends[-1], np.int32), np.empty(ends[-1], np.float32)
    for i in range(len(items)):
        for to in range(ends[i], ends[i + 1]):
            at = starts[i] + to - ends[i]
            if at < len(values):
                found[to], weights[to] = columns[at], values[at]
            else:
                found[to], weights[to] = new_columns[at - len(values)], new_values[at - len(values)]
    return ends, found, weights


@kernel
def _profile(bounds: Rows, columns: Rows, values: Floats, shares: Floats, width: int) -> Floats:
    profile = np.zeros(width, np.float32)
    for i in range(len(shares)):
        for at in range(bounds[i], bounds[i + 1]):
            profile[columns[at]] += shares[i] * values[at]
    return profile


@kernel
def _dots(bounds: Rows, columns: Rows, values: Floats, profile: Floats) -> Floats:
    dots = np.zeros(len(bounds) - 1, np.float32)
    for i in range(len(dots)):
        for at in range(bounds[i], bounds[i + 1]):
            dots[i] += profile[np.uint32(columns[at])] * values[at]
    return dots


@kernel
def _cosines(
    bounds: Rows, columns: Rows, values: Floats, others: tuple[Rows, Rows, Floats], width: int
) -> Floats:
    cosines, spread = np.empty((len(bounds) - 1, len(others[0]) - 1), np.float32), np.zeros(width, np.float32)
    for i in range(len(cosines)):
        for at in range(bounds[i], bounds[i + 1]):
            spread[columns[at]] = values[at]
        for j, dot in enumerate(_dots(others[0], others[1], others[2], spread)):
            cosines[i, j] = dot
        for at in range(bounds[i], bounds[i + 1]):
            spread[columns[at]] = 0
    return cosines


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
