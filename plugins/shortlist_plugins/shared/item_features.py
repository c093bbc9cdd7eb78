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
_LOOSE = 1000  # added rows, from which they get lists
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
    added or changed after the fit are scored at every search, until they are many and get their own lists.
    """

    def __init__(self, state: ItemFeaturesState, exact: bool) -> None:
        self.matrix, self.lists = state["matrix"], state["lists"]
        self.dense, self.index = state["dense"], state["index"]
        self.exact = exact
        self.added_lists: sp.csr_array | None = None
        self._listed = 0  # of the added rows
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
        vectors = matrix[:, dense].toarray()
        return {
            "matrix": matrix,
            "lists": _lists(matrix, dense, popularity),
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

    def alike(self, first: int, second: int) -> bool:
        """Whether two items share enough for a person to call them alike, and not just a word or a price."""
        pair = np.array([first, second], np.int32)
        products = self.cosines(pair, pair)
        return bool(products[0, 1] > 0.3 * np.sqrt(products[0, 0] * products[1, 1]))

    def with_rows(self, items: Rows, rows: sp.csr_array) -> Self:
        """A copy in which these distinct items, old or new, have these features."""
        # Most writes, such as hiding an item, leave its features as they were.
        changed = abs(rows - self.rows(items)).sum(axis=1) > 1e-5
        if not changed.any():
            return self
        items, rows, updated = items[changed], rows[changed], copy.copy(self)
        if self.index:
            updated.index = self.index.with_vectors(items, rows[:, self.dense].toarray())
        updated._set_added(
            np.concatenate([self._added, items]), sp.vstack([self._added_rows, rows], format="csr")
        )
        if len(updated._added) - self._listed > max(_LOOSE, self._listed / 16):
            updated._list_added()
        return updated

    def _list_added(self) -> None:
        """Drop the added rows that were replaced, and make lists of the others."""
        places = self.stack[-1]
        items = np.flatnonzero(places >= 0).astype(np.int32)
        rows = self._added_rows[places[items]]
        if not self.exact:
            lists, self._listed = _lists(rows, self.dense, np.zeros(len(items), np.float32)), len(items)
            self.added_lists = sp.csr_array(
                (lists.data, items[lists.indices], lists.indptr), (rows.shape[1], len(places))
            )
        self._set_added(items, rows)

    def _set_added(self, items: Rows, rows: sp.csr_array) -> None:
        """An item may come again, and its last row counts."""
        self._added, self._added_rows, old = items, rows, self.matrix
        self.unlisted = np.unique(items[self._listed :])
        self.outdated = int(np.count_nonzero(items < old.shape[0]))  # rows whose list entries are wrong
        places = np.full(items.max(initial=-1) + 1, -1, np.int32)
        places[items] = np.arange(len(items))
        new = rows.indptr.astype(np.int32), rows.indices.astype(np.int32), rows.data
        self.stack: _Stack = (old.indptr, old.indices, old.data, *new, places)


def _lists(matrix: sp.csr_array, dense: Rows, popularity: Floats) -> sp.csr_array:
    """(features, rows) each feature's rows, the most promising first. The dense features have none."""
    entries = matrix.tocoo()
    listed = np.flatnonzero(~np.isin(entries.col, dense))
    items, columns, values = entries.row[listed], entries.col[listed], entries.data[listed]
    # A profile that has a feature is expected to have some of every common one too.
    typical = matrix @ ((popularity + 1) @ matrix / (popularity + 1).sum())
    order = np.lexsort((-(0.2 * values + typical[items]), columns))
    bounds = np.append(0, np.bincount(columns, minlength=matrix.shape[1]).cumsum())
    return sp.csr_array((values[order], items[order], bounds.astype(np.int32)), matrix.shape[::-1])


def _distinct(items: Rows) -> Rows:
    """Faster than `np.unique`."""
    ordered = np.sort(items)
    return ordered[np.diff(ordered, prepend=-1) > 0]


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
        return top_k(found, self.at(found), eligible.mask, k, 0.0)

    def _from_lists(self, lists: sp.csr_array, k: int, eligible: Eligible) -> Rows:
        columns = (self._profile != 0).nonzero()[0].astype(np.int32)
        weights, size = self._profile[columns], lists.shape[1]
        entries = int((lists.indptr[columns + 1] - lists.indptr[columns]).sum())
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
