import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from shortlist_engine.api import Run
from shortlist_plugins.generators.user_knn.search import NeighbourSearch
from shortlist_plugins.shared.selection import strongest
from shortlist_plugins.shared.similarity import Similarity, indexed, latest, most_similar

MATRICES = arrays(
    np.float32,
    array_shapes(min_dims=2, max_dims=2, max_side=12),
    elements=st.sampled_from([0, 0, 0.5, 1, 2]),
    fill=st.nothing(),
)


def brute_force(matrix, config):
    x = matrix.astype(float)
    weights = np.maximum((x > 0).sum(axis=0), 1) ** -config.rarity
    if config.similarity == "pearson":
        x = x - np.average(x, axis=1, weights=weights, keepdims=True)
        x[abs(x) < 1e-9] = 0
    if config.similarity == "jaccard":
        x = np.sign(x)
    dot = (x * weights) @ x.T
    own = dot.diagonal()
    divisor = {
        "dot": 1,
        "jaccard": own[:, None] + own - dot,
        "rp3beta": np.outer(abs(x).sum(axis=1) ** config.alpha, abs(x).sum(axis=1) ** config.beta),
    }.get(config.similarity, np.sqrt(np.outer(own, own)))
    with np.errstate(invalid="ignore"):
        similarities = np.nan_to_num(dot / (divisor + config.shrinkage)).clip(0)
    np.fill_diagonal(similarities, 0)
    return similarities


@pytest.mark.parametrize("kind", ["cosine", "dot", "jaccard", "pearson", "rp3beta"])
@given(matrix=MATRICES, shrinkage=st.sampled_from([0, 3]), rarity=st.sampled_from([0, 0.7]))
def test_similarities_match_brute_force_in_a_fit_and_in_a_request(kind, matrix, shrinkage, rarity):
    config = Similarity(similarity=kind, shrinkage=shrinkage, rarity=rarity, alpha=0.8, beta=0.3)
    sparse, expected = sp.csr_array(matrix), brute_force(matrix, config)
    np.testing.assert_allclose(
        most_similar(sparse, config, 20, Run(threads=1)).toarray(), expected, 1e-4, 1e-4
    )

    first = sparse[:1]
    rows, found = NeighbourSearch(indexed(sparse, config), config).nearest(
        first.indices, first.data, 0, 20, 1000
    )
    np.testing.assert_allclose(np.bincount(rows, found, len(matrix)), expected[0], 1e-4, 1e-4)


def test_pearson_is_numpys_correlation():
    matrix = sp.random_array((30, 40), density=0.3, format="csr", dtype=np.float32, rng=0)
    found = most_similar(matrix, Similarity(similarity="pearson"), 30, Run()).toarray()
    np.testing.assert_allclose(found + np.eye(30), np.corrcoef(matrix.toarray()).clip(0), atol=1e-5)


def test_each_row_keeps_its_best_whatever_the_threads():
    matrix = sp.random_array((200, 60), density=0.2, format="csr", dtype=np.float32, rng=0)
    one, four = (most_similar(matrix, Similarity(), 7, Run(threads=n)).toarray() for n in (1, 4))
    np.testing.assert_array_equal(one, four)
    best = np.sort(brute_force(matrix.toarray(), Similarity()))[:, -7:]
    np.testing.assert_allclose(np.sort(one)[:, -8:], np.pad(best, [(0, 0), (1, 0)]), 1e-5)


@given(
    st.lists(st.sampled_from([-1, 0, 1, 1.01, 2]) | st.floats(-(2.0**100), 2.0**100, width=32), max_size=80),
    st.integers(0, 40),
)
def test_selection_agrees_with_sorting(values, k):
    rows = np.arange(len(values), dtype=np.int32)[::-1].copy()
    expected = sorted((-value, row) for row, value in zip(rows, np.float32(values), strict=True) if value > 0)
    found = strongest(rows, np.array(values, np.float32), k)
    assert sorted((-value, row) for row, value in zip(*found, strict=True)) == expected[:k]


def test_a_search_short_of_effort_reads_the_rare_column_first():
    config = Similarity(similarity="dot", rarity=0.5)
    matrix = sp.csr_array(np.float32([[1, 0]] * 50 + [[0, 1]]))
    rows, _ = NeighbourSearch(indexed(matrix, config), config).nearest(
        np.int32([0, 1]), np.float32([1, 1]), -1, 99, 3
    )
    assert sorted(rows) == [0, 1, 50]


def test_a_long_row_is_cut_to_its_latest_entries():
    rows = sp.csr_array((np.float32([1, 2, 3, 4]), np.int32([2, 0, 1, 2]), np.int32([0, 3, 4])))
    assert latest(rows, 2).toarray().tolist() == [[2, 3, 0], [0, 0, 4]]
