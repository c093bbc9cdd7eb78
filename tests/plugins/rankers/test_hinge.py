from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.svm import LinearSVC

from shortlist_engine.api import Candidates, Examples, Run
from shortlist_plugins.rankers.hinge.loss import relevance_classes
from shortlist_plugins.rankers.hinge.ranker import Hinge, HingeConfig, comparisons_for
from shortlist_plugins.rankers.hinge.solver import solve

LOSSES = ["pairwise", "pointwise", "classes_sum", "classes_worst"]
L2 = 2.0


def examples(merit=lambda x: x[:, 0] + 0.5 * x[:, 1], queries=60, seed=0, noise=0.5):
    """Twenty rows a query. By merit, the best is bought and the next three are viewed."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(queries * 20, 4)).astype(np.float32)
    places = (-merit(x) + random.normal(0, noise, len(x))).reshape(-1, 20).argsort().argsort().ravel()
    labels = np.select([places == 0, places < 4], [2.5, 1.0]).astype(np.float32)
    weights = np.where(labels > 0, 1, random.uniform(1, 5, len(x))).astype(np.float32)
    return Examples(x, ("a", "b", "c:standard", "d"), labels, weights, np.arange(0, len(x) + 1, 20, np.int32))


def fitted(taught, **settings):
    config = HingeConfig(**settings)
    return Hinge(Hinge.fit(None, taught, config, Run(threads=1)), config)


def candidates(features):
    return Candidates(np.arange(len(features)), np.zeros(len(features)), None, lambda: features, 10)


def ordered_share(ranker, unseen, better, worse):
    scores = ranker.rank(None, candidates(unseen.features), None)
    return (scores[unseen.labels == better, None] > scores[unseen.labels == worse]).mean()


def ours(taught, loss):
    comparisons, blend = comparisons_for(taught, HingeConfig(loss=loss))
    x = sp.csr_array(taught.features)
    return solve(lambda rows: x[rows], x.shape[0], comparisons, L2, np.zeros((4, len(blend))), Run())[0]


def balanced(classes, weights):
    totals = np.bincount(classes, weights)
    return weights / totals[classes] * totals[1:].mean()


def assert_as_low_as_scikit_learn(w, margins, costs):
    """For Σ cost · max(0, 1 − margin · w) + L2. Half of the rows are mirrored, to make two classes."""
    signs = np.resize([1, -1], len(margins))
    svm = LinearSVC(C=1 / L2, loss="hinge", fit_intercept=False, tol=1e-7, max_iter=10**6, random_state=0)
    svm.fit(margins * signs[:, None], signs, costs)
    mine, theirs = (
        costs @ np.maximum(1 - margins @ v, 0) + L2 / 2 * v @ v for v in (w.ravel(), svm.coef_[0])
    )
    assert mine == pytest.approx(theirs, rel=1e-3)


def test_the_pairwise_objective_is_within_a_thousandth_of_scikit_learns():
    taught = examples()
    x, y, weights = taught.features, taught.labels, taught.weights
    pairs = [
        (x[i] - x[j], weights[i] * weights[j] / weights[a:b][y[a:b] == 0].sum())
        for a, b in pairwise(taught.starts)
        for i in range(a, b)
        for j in range(a, b)
        if y[i] > y[j]
    ]
    assert_as_low_as_scikit_learn(ours(taught, "pairwise"), *map(np.array, zip(*pairs, strict=True)))


def test_the_pointwise_objective_is_within_a_thousandth_of_scikit_learns():
    taught = examples()
    taken = taught.labels > 0
    margins = taught.features * np.where(taken, 1, -1)[:, None]
    assert_as_low_as_scikit_learn(ours(taught, "pointwise"), margins, balanced(taken * 1, taught.weights))


def test_the_sum_over_classes_is_within_a_thousandth_of_scikit_learns():
    taught = examples()
    classes, one_hot = np.ceil(taught.labels / 2).astype(int), np.eye(3)
    margins = [
        np.kron(x, one_hot[own] - one_hot[other])
        for x, own in zip(taught.features, classes, strict=True)
        for other in range(3)
        if other != own
    ]
    costs = np.repeat(balanced(classes, taught.weights), 2)
    assert_as_low_as_scikit_learn(ours(taught, "classes_sum"), np.array(margins), costs)


def test_the_worst_class_objective_is_within_a_thousandth_of_crammer_and_singers():
    taught = examples()
    taught = replace(taught, weights=np.ones_like(taught.weights))
    x, classes = taught.features, np.ceil(taught.labels / 2).astype(int)
    costs = balanced(classes, taught.weights)
    by_class = dict(zip(classes, costs, strict=True))
    svm = LinearSVC(
        C=1 / L2, multi_class="crammer_singer", fit_intercept=False, tol=1e-5, class_weight=by_class
    )

    def objective(w):
        scores = x @ w
        violations = scores + (classes[:, None] != range(3)) - scores[np.arange(len(x)), classes, None]
        return costs @ violations.max(axis=1) + L2 / 2 * (w**2).sum()

    theirs = objective(svm.set_params(max_iter=10**5, random_state=0).fit(x, classes).coef_.T)
    assert objective(ours(taught, "classes_worst")) == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_purchase_beats_a_view_which_beats_nothing(loss):
    ranker, unseen = fitted(examples(queries=150), loss=loss), examples(seed=1)
    assert ordered_share(ranker, unseen, 1, 0) > 0.85
    assert ordered_share(ranker, unseen, 2.5, 1) > 0.7


@pytest.mark.parametrize("loss", LOSSES)
def test_only_the_hidden_layer_learns_what_takes_two_features(loss):
    taught, unseen = (examples(lambda x: x[:, 0] * x[:, 1], 150, seed, noise=0.1) for seed in (0, 1))
    assert ordered_share(fitted(taught, loss=loss), unseen, 1, 0) < 0.8
    assert ordered_share(fitted(taught, loss=loss, hidden=16), unseen, 1, 0) > 0.9


@pytest.mark.parametrize("hidden", [0, 8])
@pytest.mark.parametrize("loss", LOSSES)
def test_contributions_add_up_to_the_score(loss, hidden):
    ranker = fitted(examples(lambda x: x[:, 0] * x[:, 1] + x[:, 0]), loss=loss, hidden=hidden)
    given, positions = candidates(examples(seed=1).features * 3), np.arange(0, 1200, 7)
    split = ranker.explain(None, given, positions, None)
    assert split.baseline + split.values.sum(axis=1) == pytest.approx(
        ranker.rank(None, given, None)[positions], abs=1e-4
    )
    assert np.abs(split.values).mean(axis=0).argmax() == 0


@pytest.mark.parametrize("loss", LOSSES)
def test_with_no_examples_it_follows_the_generators(loss):
    some = examples()
    none = Examples(some.features[:0], some.names, some.labels[:0], some.weights[:0], some.starts[:1])
    features = np.array([[9, 9, 0.1, 9], [0, 0, 0.9, 0], [5, 5, 0.5, 5]], np.float32)
    assert fitted(none, loss=loss, hidden=4).rank(None, candidates(features), None).argsort().tolist() == [
        0,
        2,
        1,
    ]


@pytest.mark.parametrize(
    ("labels", "most", "classes"),
    [
        ([0, 1, 1, 0], 3, [0, 1, 1, 0]),
        ([0, 1, 1, 1, 1, 4], 3, [0, 1, 1, 1, 1, 2]),
        ([0, 1, 2, 3, 4], 3, [0, 1, 1, 2, 2]),
        ([0, 1, 2, 3, 4], 2, [0, 1, 1, 1, 1]),
    ],
)
def test_labels_fall_into_relevance_classes(labels, most, classes):
    assert relevance_classes(np.array(labels, np.float32), most).tolist() == classes


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("regularization", [1e-3, 1e9])
def test_it_trains_on_separable_examples_at_either_end_of_the_penalty(loss, regularization):
    taught = examples(lambda x: x[:, 2], queries=10, noise=0)
    assert ordered_share(fitted(taught, loss=loss, regularization=regularization), taught, 2.5, 0) > 0.95
