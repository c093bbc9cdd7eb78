from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from shortlist_engine.api import Run
from shortlist_plugins.generators.wmf.sgd import descend
from shortlist_plugins.shared.conjugate_gradients import fold_in
from shortlist_plugins.shared.least_squares import Entries, alternate, influence

RANDOM = np.random.default_rng(0)
TAKEN = RANDOM.random((60, 40)) < np.where(np.arange(60)[:, None] % 4 == np.arange(40) % 4, 0.6, 0.05)
TAKEN[7], TAKEN[:, 9] = False, False
EXTRA = (TAKEN * RANDOM.uniform(1, 9, TAKEN.shape)).astype(np.float32)
START = np.zeros((60, 4), np.float32), RANDOM.normal(0, 0.1, (40, 4)).astype(np.float32)
L2 = 2.0


def entries(w0):
    matrix = sp.csr_array(EXTRA)
    return Entries(matrix.indptr, matrix.indices, matrix.data, matrix.data + np.float32(w0))


def loss(users, items, w0):
    return np.sum((w0 + EXTRA) * (TAKEN - users @ items.T) ** 2) + L2 * (np.sum(users**2) + np.sum(items**2))


def textbook(w0):
    """Dense alternating least squares, each row solved outright."""

    def solve(weights, targets, other):
        systems = np.einsum("ij,jf,jg->ifg", weights, other, other) + L2 * np.eye(4)
        return np.linalg.solve(systems, ((weights * targets) @ other)[..., None])[..., 0]

    items = START[1].astype(float)
    for _ in range(200):
        users = solve(w0 + EXTRA, TAKEN, items)
        items = solve(w0 + EXTRA.T, TAKEN.T, users)
    return loss(users, items, w0)


@pytest.mark.parametrize("w0", [1.0, 0.1, 0.0])
def test_both_solvers_reach_the_textbook_loss(w0):
    best = textbook(w0)
    assert loss(*alternate(entries(w0), *START, w0, L2, 100, Run()), w0) == pytest.approx(best, rel=1e-3)
    assert loss(*descend(entries(w0), *START, w0, L2, 150, 0.5, Run()), w0) == pytest.approx(best, rel=0.03)


def test_every_sweep_lowers_the_loss():
    losses = [loss(*alternate(entries(1), *START, 1, L2, sweeps, Run()), 1) for sweeps in range(1, 7)]
    assert all(later < earlier for earlier, later in pairwise(losses))


def test_the_threads_do_not_change_the_factors():
    matrix = sp.random_array((3000, 2000), density=0.02, format="csr", dtype=np.float32, rng=0)
    observed = Entries(matrix.indptr, matrix.indices, matrix.data, matrix.data + 1)

    def factors(threads):
        start = np.zeros((3000, 64), np.float32), np.random.default_rng(0).random((2000, 64), np.float32)
        return alternate(observed, *start, 1, L2, 2, Run(threads=threads))

    one, three = factors(1), factors(3)
    assert all(map(np.array_equal, one, three))


@given(st.integers(0, 70), st.integers(1, 33), st.integers(0, 999))
def test_a_fold_in_solves_its_equations_and_splits_by_entry(length, size, seed):
    random = np.random.default_rng(seed)
    vectors, targets = (random.normal(0, 0.3, (count, size)).astype(np.float32) for count in (length, 3))
    a, b = random.uniform(0, 30, (2, length)).astype(np.float32)
    exact = np.linalg.solve(np.eye(size) + vectors.T.astype(float) * a @ vectors, b @ vectors)
    assert np.allclose(fold_in(vectors, a, b), exact, atol=1e-3)
    assert np.allclose(influence(vectors, a, targets) @ b, targets @ exact, atol=1e-3)
