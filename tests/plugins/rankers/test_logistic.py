import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from shortlist_engine.api import Examples, Run
from shortlist_plugins.rankers.logistic import Logistic, solve
from shortlist_plugins.shared.curves import Curves, design, place_knots


@pytest.fixture(scope="module")
def examples():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 3)).astype(np.float32)
    labels = (rng.random(len(x)) < expit(2 * x[:, 0] - x[:, 1] ** 2 - 1)).astype(np.float32)
    weights = rng.uniform(0.5, 2, len(x)).astype(np.float32)
    return Examples(x, ("line", "bump", "noise"), labels, weights, np.arange(0, len(x) + 1, 20, np.int32))


@pytest.mark.parametrize("l2", [0.1, 20.0])
def test_the_objective_is_within_a_thousandth_of_scikit_learns_optimum(examples, l2):
    x, y = design(examples.features, place_knots(examples, 6)), examples.labels > 0

    def objective(w, b):
        logits = x @ w + b
        return examples.weights @ np.logaddexp(0, np.where(y, -logits, logits)) + l2 / 2 * w @ w

    theirs = LogisticRegression(C=1 / l2, tol=1e-10, max_iter=5000).fit(x.astype(float), y, examples.weights)
    ours = solve(x, y, examples.weights, l2, np.zeros(x.shape[1], np.float32), Run())
    assert objective(*ours) == pytest.approx(objective(theirs.coef_[0], theirs.intercept_[0]), rel=1e-3)


def test_served_curves_bend_and_are_calibrated(examples):
    curves = Curves(Logistic.fit(None, examples, Logistic.Config(regularization=1), Run()))
    left, middle, right = curves.scores(np.array([[0, -2, 0], [0, 0, 0], [0, 2, 0]], np.float32))
    assert middle > max(left, right) + 1
    chances = expit(curves.scores(examples.features))
    assert examples.weights @ chances == pytest.approx(examples.weights @ examples.labels, rel=0.02)
