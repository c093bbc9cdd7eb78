from collections import Counter
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from shortlist_plugins.generators.association.itemsets import contained, frequent, rules

BASKETS = st.lists(st.frozensets(st.integers(0, 7), min_size=1), min_size=1, max_size=30)


def matrix(baskets):
    _, items = np.unique(np.concatenate([list(basket) for basket in baskets]), return_inverse=True)
    return sp.csr_array((np.ones(len(items)), np.int32(items), np.int32(np.cumsum([0, *map(len, baskets)]))))


def spelled(tree, items):
    sets = [frozenset()]
    for parent, rank in zip(tree.parents[1:], tree.ranks[1:], strict=True):
        sets.append(sets[parent] | {items[rank]})
    return sets


def subsets(items, most):
    return [frozenset(part) for size in range(1, most + 1) for part in combinations(items, size)]


@given(
    BASKETS, st.integers(1, 4), st.integers(1, 4), st.integers(1, 4), st.fractions(0, 1, max_denominator=6)
)
def test_itemsets_and_rules_match_a_direct_count(baskets, least, before, after, confidence):
    baskets = matrix(baskets * 5)  # over one word of bits
    rows = np.split(baskets.indices, baskets.indptr[1:-1])
    counts = Counter(part for row in rows for part in subsets(row, before + after))
    counts = {part: count for part, count in counts.items() if count >= 5 * least}
    tree, items = frequent(baskets, 5 * least, before + after, 1000)
    sets = spelled(tree, items)
    assert Counter(zip(sets[1:], tree.counts[1:], strict=True)) == Counter(counts.items())

    expected = [
        (whole - t, t, whole)
        for whole, count in counts.items()
        for t in subsets(whole, after)
        if 1 <= len(whole - t) <= before and Fraction(count, counts[whole - t]) >= confidence
    ]
    found = rules(tree, confidence, before, after, 10_000)
    assert Counter(tuple(sets[node] for node in rule) for rule in found) == Counter(expected)


@given(BASKETS, st.frozensets(st.integers(0, 7)))
def test_a_history_contains_just_its_subsets(baskets, history):
    tree, items = frequent(matrix(baskets), 1, 8, 1000)
    sets, ranks = spelled(tree, items), np.flatnonzero(np.isin(items, list(history))).astype(np.int32)
    nodes, means = contained(tree, ranks, items[ranks].astype(np.float32))
    assert sorted(nodes) == [node for node, part in enumerate(sets) if part and part <= history]
    assert means.tolist() == pytest.approx([np.mean(list(sets[node])) for node in nodes], abs=1e-5)


def test_the_limit_is_exact():
    baskets = matrix([range(5)])
    assert frequent(baskets, 1, 5, 30) is None
    tree, _ = frequent(baskets, 1, 5, 31)
    assert rules(tree, Fraction(1), 5, 5, 179) is None
    assert len(rules(tree, Fraction(1), 5, 5, 180)) == 180


def test_one_huge_basket_stops_early():
    assert frequent(matrix([range(200)]), 1, 1000, 2_000_000) is None


def test_retail_has_the_known_number_of_itemsets(real_data):
    baskets = matrix([line.split() for line in (real_data / "fimi/retail.dat").read_text().splitlines()])
    tree, _ = frequent(baskets, 89, 1000, 10_000)
    assert len(tree.counts) - 1 == 7589
