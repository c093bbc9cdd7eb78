import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from shortlist_engine.api import DenseScores, Eligible, SparseScores, entries, sum_rows

scores = st.lists(
    st.sampled_from([-2.5, -1.0, 0.0, 1e-30, 1.0, 3.0]) | st.floats(-1e6, 1e6, width=32), max_size=150
)


@given(scores, st.integers(0, 200), st.integers(0, 99))
def test_top_is_a_stable_sort_of_the_eligible(values, k, seed):
    values = np.array(values, np.float32) + np.float32(0)  # adding 0 turns -0 into 0
    mask = np.random.default_rng(seed).random(len(values)) < 0.7
    items, found = DenseScores(values).top(k, Eligible(mask))
    expected = [item for item in np.argsort(-values, kind="stable") if mask[item]][:k]
    assert items.tolist() == expected
    assert found.tolist() == values[expected].tolist()


@given(st.sampled_from([20, 50_000]), st.integers(0, 99))
def test_a_sum_of_rows_is_the_matrix_product(width, seed):
    rng = np.random.default_rng(seed)
    matrix = sp.random_array((8, width), density=10 / width, format="csr", dtype=np.float32, rng=rng)
    rows, weights = rng.integers(0, 8, 4).astype(np.int32), rng.random(4, np.float32)
    expected = weights @ matrix[rows].toarray()
    found = sum_rows(matrix, rows, weights)
    assert np.allclose(found.at(np.arange(width, dtype=np.int32)), expected)
    assert set(found.top(100, Eligible(np.ones(width, bool)))[0]) == set(np.flatnonzero(expected))


def test_a_sum_leaves_nothing_behind_for_the_next_and_ignores_items_newer_than_the_request():
    scores, wanted = SparseScores.of([1, 5, 1, 2, 2], [1, 9, 2, 1, -1]), np.array([1, 1, 2, 5], np.int32)
    for _ in range(2):
        assert [each.tolist() for each in scores.top(5, Eligible(np.ones(3, bool)))] == [[1], [3]]
        assert scores.at(wanted).tolist() == [3, 3, 0, 9]


def test_sparse_scores_add_repeats_and_know_nothing_of_other_items():
    assert SparseScores.of([3, 4, 3], [1, 2, 3]).at(np.array([3, 4, 9], np.int32)).tolist() == [4, 2, 0]


def test_entries_are_zero_past_the_edges():
    matrix = sp.csr_array(np.array([[1, 0], [2, 3]], np.float32))
    assert entries(matrix, np.array([1, 5], np.int32), np.array([1, 0, 7], np.int32)).tolist() == [
        [3, 2, 0],
        [0, 0, 0],
    ]
