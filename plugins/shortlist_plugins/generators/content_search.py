"""Finds the items whose sparse features best match a profile, at a bounded cost."""

import copy
from typing import Self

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
    SparseScores,
    State,
    VectorIndex,
    kernel,
    sum_rows,
    top_k,
)

_EXACT_ENTRIES = 200_000  # a profile whose features' lists are no longer than this in all has them read whole
_SAMPLED_ENTRIES = 6000  # else only so many, from their heads
_RESCORED = 500  # of which so many items are scored in full

_Stack = tuple[Rows, Rows, Floats, Rows, Rows, Floats, Rows]


class ItemFeatures:
    """Each item's features; and for each feature its items, those in which it weighs most first.

    Supplied vectors would be in every list, so they are searched through a `VectorIndex`. Items that are
    added or changed after the fit are in no list, and are scored at every search.
    """

    def __init__(self, state: State, exact: bool) -> None:
        self.matrix: sp.csr_array = state["matrix"]
        self.lists: sp.csr_array = state["lists"]
        self.dense: Rows = state["dense"]  # the columns of supplied vectors
        self.index: VectorIndex | None = state["index"]
        self.exact = exact
        self._set_added(NO_ROWS, self.matrix[:0])

    @staticmethod
    def fit(
        matrix: sp.csr_array,
        dense: Mask,
        popularity: Floats,
        sample: sp.csr_array,
        settings: IndexSettings,
        run: Run,
    ) -> State:
        """`sample` is (users, items): some histories, on which to tune the index."""
        entries = matrix.tocoo()
        listed = np.flatnonzero(~dense[entries.col])
        items, columns, values = entries.row[listed], entries.col[listed], entries.data[listed]
        order = np.lexsort((-popularity[items], -values, columns))
        bounds = np.cumsum([0, *np.bincount(columns, minlength=len(dense))])
        vectors = matrix[:, dense].toarray()
        return {
            "matrix": matrix,
            "lists": sp.csr_array((values[order], items[order], bounds.astype(np.int32)), matrix.shape[::-1]),
            "dense": np.flatnonzero(dense).astype(np.int32),
            "index": VectorIndex.build(vectors, sample @ vectors, settings, run) if dense.any() else None,
        }

    def scores(self, items: Rows, shares: Floats) -> Scores:
        """Of the profile Σ share · the item's features."""
        return _ProfileScores(self, _profile(self.stack, items, shares, self.matrix.shape[1]))

    def cosines(self, items: Rows, others: Rows) -> Floats:
        """(items, others)"""
        return _cosines(self.stack, items, others, self.matrix.shape[1])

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
        return _dots(self._items.stack, items, self._profile)

    def top(self, k: int, eligible: Eligible) -> tuple[Rows, Floats]:
        known = self._items
        if eligible.count <= _RESCORED or (known.exact and known.index):
            found = eligible.rows
        else:
            listed = eligible.without(known.stale)
            found = self._from_lists(k, listed)
            if known.index and self._profile[known.dense].any():
                near, _ = known.index.scores(self._profile[known.dense]).top(max(k, _RESCORED // 2), listed)
                found = np.union1d(found, near)
            found = np.concatenate([found, known.added])
        return top_k(found, self.at(found), eligible.mask, k, 0.0)

    def _from_lists(self, k: int, eligible: Eligible) -> Rows:
        lists, columns = self._items.lists, (self._profile != 0).nonzero()[0].astype(np.int32)
        weights, depth = self._profile[columns], max(k, _RESCORED)
        entries = (lists.indptr[columns + 1] - lists.indptr[columns]).sum()
        if self._items.exact or entries <= _EXACT_ENTRIES:
            # A few to spare, since sums in another order may break a near tie the other way.
            return sum_rows(lists, columns, weights).top(depth if self._items.index else k + 8, eligible)[0]
        if eligible.count <= _SAMPLED_ENTRIES:
            return eligible.rows[eligible.rows < lists.shape[1]]
        # A strict filter makes the walk longer for each item that it finds, so it settles for fewer.
        budget = max(min(_SAMPLED_ENTRIES, _EXACT_ENTRIES * eligible.count // len(eligible.mask)), 2 * k)
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > 0)]
        heads = _heads(
            lists.indptr, lists.indices, lists.data, columns[order], weights[order], eligible.mask, budget, k
        )
        return SparseScores.of(*heads).top(depth, eligible)[0]


@kernel
def _row(stack: _Stack, item: int) -> tuple[Rows, Floats]:
    """An item's columns and values: as changed since the fit, or as fitted, or none."""
    bounds, columns, values, new_bounds, new_columns, new_values, places = stack
    if item < len(places) and places[item] >= 0:
        start, end = new_bounds[places[item]], new_bounds[places[item] + 1]
        return new_columns[start:end], new_values[start:end]
    start, end = bounds[min(item, len(bounds) - 1)], bounds[min(item + 1, len(bounds) - 1)]
    return columns[start:end], values[start:end]


@kernel
def _profile(stack: _Stack, items: Rows, shares: Floats, width: int) -> Floats:
    profile = np.zeros(width, np.float32)
    for i in range(len(items)):
        columns, values = _row(stack, items[i])
        for j in range(len(columns)):
            profile[columns[j]] += shares[i] * values[j]
    return profile


@kernel
def _dots(stack: _Stack, items: Rows, profile: Floats) -> Floats:
    dots = np.zeros(len(items), np.float32)
    for i in range(len(items)):
        columns, values = _row(stack, items[i])
        for j in range(len(columns)):
            dots[i] += profile[columns[j]] * values[j]
    return dots


@kernel
def _cosines(stack: _Stack, items: Rows, others: Rows, width: int) -> Floats:
    cosines, spread = np.empty((len(items), len(others)), np.float32), np.zeros(width, np.float32)
    for i in range(len(items)):
        columns, values = _row(stack, items[i])
        for j in range(len(columns)):
            spread[columns[j]] = values[j]
        for j, dot in enumerate(_dots(stack, others, spread)):
            cosines[i, j] = dot
        for column in columns:
            spread[column] = 0
    return cosines


@kernel
def _heads(
    bounds: Rows,
    items: Rows,
    values: Floats,
    columns: Rows,
    weights: Floats,
    allowed: Mask,
    budget: int,
    k: int,
) -> tuple[Rows, Floats]:
    """The first allowed items of the columns' lists, heaviest column first, each with its term of the score.

    A list's share of what is left of the budget goes by its squared weight. The first long one gives k.
    """
    found, terms = np.empty(budget, np.int32), np.empty(budget, np.float32)
    count, left = 0, 0.0
    for weight in weights:
        left += weight * weight
    for i in range(len(columns)):
        square = weights[i] * weights[i]
        share = int((budget - count) * square / max(left, square, 1e-30))
        end = min(count + max(share, 16 if count >= k else k), budget)
        left -= square
        for at in range(bounds[columns[i]], bounds[columns[i] + 1]):
            if count == end:
                break
            if allowed[items[at]]:
                found[count], terms[count] = items[at], weights[i] * values[at]
                count += 1
    return found[:count], terms[:count]
