"""Frequent itemsets and the rules among them, counted exactly.

An itemset is only counted if two of its subsets are frequent (Apriori pruning). Counting goes depth first,
on bit sets of just those baskets that hold the itemset's rarest item.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from shortlist_engine.api import Floats, Rows, kernel

_Bits = NDArray[np.uint64]
# An itemset of this size has more subsets than any limit allows.
_DEEPEST = 30
_MATCH_EFFORT = 20_000


class Tree(NamedTuple):
    """Itemsets as nodes. Node 0 is the empty set; any other is its parent and one item. All are (nodes,)."""

    parents: Rows
    ranks: Rows  # the added item's place among frequent ones, rarest first; alone it is node 1 + rank
    counts: Rows  # of baskets
    firsts: Rows  # a node's children are firsts..ends, by rank
    ends: Rows


def frequent(baskets: sp.csr_array, least: int, longest: int, limit: int) -> tuple[Tree, Rows] | None:
    """The itemsets in `least` baskets or more, and the item of each rank. None if there are over `limit`."""
    counts = np.bincount(baskets.indices, minlength=baskets.shape[1]).astype(np.int32)
    items = np.argsort(counts, kind="stable")[np.count_nonzero(counts < least) :].astype(np.int32)
    if len(items) > limit:
        return None
    by_rank = baskets.T.tocsr()[items]
    by_basket = by_rank.T.tocsr()
    tree = Tree._make(np.zeros(limit + 1, np.int32) for _ in Tree._fields)
    singles = slice(1, len(items) + 1)
    tree.ranks[singles], tree.counts[singles] = np.arange(len(items)), counts[items]
    tree.counts[0], tree.firsts[0], tree.ends[0] = baskets.shape[0], singles.start, singles.stop
    nodes = singles.stop
    if longest > 1:
        nodes = _mine(
            by_rank.indptr, by_rank.indices, by_basket.indptr, by_basket.indices, least, longest, tree
        )
    return (Tree._make(array[:nodes].copy() for array in tree), items) if nodes else None


def rules(tree: Tree, confidence: Fraction, most_before: int, most_after: int, limit: int) -> Rows | None:
    """(rules, 3) the nodes of S, T and S ∪ T for each rule S ⇒ T. None if there are over `limit`."""
    found = np.empty((limit, 3), np.int32)
    n = _rules(tree, confidence.numerator, confidence.denominator, most_before, most_after, found)
    return found[:n].copy() if n >= 0 else None


@kernel
def _ones(word: np.uint64) -> int:
    """The bits that are set. The compiler knows this idiom, and makes it one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@kernel
def _mine(
    starts: Rows, holders: Rows, bounds: Rows, contents: Rows, least: int, longest: int, tree: Tree
) -> int:
    """Add the sets of two and more to a tree of single items. Gives the nodes, or 0 if they do not fit."""
    width, n = len(starts) - 1, tree.ends[0] + 0
    tally = np.zeros(width, np.int32)
    # Ranks are taken in order and baskets are sorted, so what is left of a basket is the more frequent items.
    rest = np.zeros(len(bounds) - 1, np.int32)
    for rank in range(width):
        baskets, first = holders[starts[rank] : starts[rank + 1]], n
        for basket in baskets:
            rest[basket] += 1
            for other in contents[bounds[basket] + rest[basket] : bounds[basket + 1]]:
                tally[np.uint32(other)] += 1
        for other in range(rank + 1, width):
            count, tally[other] = tally[other], 0
            if count >= least:
                if n == len(tree.counts):
                    return 0
                tree.parents[n], tree.ranks[n], tree.counts[n] = rank + 1, other, count
                n += 1
        tree.firsts[rank + 1], tree.ends[rank + 1] = first, n
        pairs = n - first
        if pairs < 2 or longest == 2:
            continue

        # Row 0 takes the items that are not frequent with this one, which saves a branch.
        words = (len(baskets) + 63) // 64
        bits = np.zeros((1 + pairs * min(pairs, longest - 1, _DEEPEST), words), np.uint64)
        for pair in range(pairs):
            tally[tree.ranks[first + pair]] = 1 + pair
        for i, basket in enumerate(baskets):
            word, bit = np.uint32(i >> 6), np.uint64(1) << np.uint64(i & 63)
            for other in contents[bounds[basket] + rest[basket] : bounds[basket + 1]]:
                bits[np.uint32(tally[np.uint32(other)]), word] |= bit
        for pair in range(pairs):
            tally[tree.ranks[first + pair]] = 0
        n = _extend(bits, first, n, least, longest, tree)
        if n == 0:
            return 0
    return n


@kernel
def _extend(bits: _Bits, first: int, n: int, least: int, longest: int, tree: Tree) -> int:
    """Add what descends from the sibling pairs first..n, whose baskets are in `bits` from row 1 on."""
    # For each depth: the next node to extend, the end of its siblings, and its row of `bits`.
    stack, depth = np.empty((_DEEPEST, 3), np.int64), 0
    stack[0, 0], stack[0, 1], stack[0, 2] = first, n, 1
    while depth >= 0:
        node, end, row = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        if node + 1 >= end:
            depth -= 1
            continue
        stack[depth, 0], stack[depth, 2] = node + 1, row + 1
        first, free = n, row + end - node
        for sibling in range(node + 1, end):
            theirs, both, count = np.uint64(row + sibling - node), np.uint64(free + n - first), 0
            for word in range(bits.shape[1]):
                bits[both, word] = common = bits[np.uint64(row), word] & bits[theirs, word]
                count += _ones(common)
            if count >= least:
                if n == len(tree.counts) or depth + 3 >= _DEEPEST:
                    return 0
                tree.parents[n], tree.ranks[n], tree.counts[n] = node, tree.ranks[sibling], count
                n += 1
        tree.firsts[node], tree.ends[node] = first, n
        if depth + 3 < longest:
            depth += 1
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = first, n, free
    return n


@kernel
def _child(ranks: Rows, low: int, end: int, rank: int) -> int:
    """The node of that rank among the siblings low..end, or 0."""
    high = end
    while low < high:
        middle = (low + high) // 2
        if ranks[middle] < rank:
            low = middle + 1
        else:
            high = middle
    return low if low < end and ranks[low] == rank else 0


@kernel
def _rules(
    tree: Tree, numerator: int, denominator: int, most_before: int, most_after: int, found: Rows
) -> int:
    parents, ranks, counts, firsts, ends = tree
    members, stack, n = np.empty(_DEEPEST, np.int32), np.empty((_DEEPEST**2, 3), np.int64), 0
    for whole in range(ends[0], len(counts)):
        size, node = 0, whole
        while node:
            members[size], size, node = ranks[node], size + 1, parents[node]
        # Moving an item from S to T never raises the confidence, so only a T that holds is grown.
        # An entry is T as a mask over the members, its size, and the first member that may join it.
        stack[0, 0], stack[0, 1], stack[0, 2], top = 0, 0, 0, 1
        while top:
            top -= 1
            smaller, after = stack[top, 0], stack[top, 1] + 1
            for joiner in range(stack[top, 2], size):
                mask, s, t = smaller | 1 << joiner, 0, 0
                for i in range(size - 1, -1, -1):
                    node = t if mask >> i & 1 else s
                    node = _child(ranks, firsts[node], ends[node], members[i]) if node else 1 + members[i]
                    s, t = (s, node) if mask >> i & 1 else (node, t)
                if counts[whole] * denominator < numerator * counts[s]:
                    continue
                if size - after <= most_before:
                    if n == len(found):
                        return -1
                    found[n, 0], found[n, 1], found[n, 2] = s, t, whole
                    n += 1
                if after < min(most_after, size - 1):
                    stack[top, 0], stack[top, 1], stack[top, 2] = mask, after, joiner + 1
                    top += 1
    return n


@kernel
def contained(tree: Tree, ranks: Rows, weights: Floats) -> tuple[Rows, Floats]:
    """The itemsets within ascending `ranks`, smallest first, and the mean weight of each one's items.

    The work is bounded, so a very long history may miss its largest itemsets.
    """
    room = len(ranks) + _MATCH_EFFORT
    nodes, means = np.empty(room, np.int32), np.empty(room, np.float32)
    lasts, sizes = np.empty(room, np.int32), np.empty(room, np.int32)
    for i, rank in enumerate(ranks):
        nodes[i], means[i], lasts[i], sizes[i] = 1 + rank, weights[i], i, 1
    at, n, effort = 0, len(ranks), _MATCH_EFFORT
    while at < n:
        first, end, size = tree.firsts[nodes[at]], tree.ends[nodes[at]], sizes[at] + 1
        for i in range(lasts[at] + 1, len(ranks)):
            if first == end or effort == 0:
                break
            effort -= 1
            child = _child(tree.ranks, first, end, ranks[i])
            if child:
                nodes[n], lasts[n], sizes[n] = child, i, size
                means[n] = means[at] + (weights[i] - means[at]) / size
                n += 1
        at += 1
    return nodes[:n], means[:n]
