"""Logistic regression on spline forms of the features."""

from typing import ClassVar

import numpy as np
import scipy.sparse as sp
from pydantic import Field
from scipy.special import expit

from shortlist_engine.api import (
    Breakdown,
    Candidates,
    Dataset,
    Examples,
    Floats,
    Query,
    Ranker,
    Rows,
    Run,
    Settings,
)
from shortlist_plugins.shared.curves import Curves, CurvesState, design, place_knots, prior

_BLOCK = 8192
_SAMPLED = 4 * _BLOCK  # rows, from which the Hessian is estimated


class LogisticConfig(Settings):
    regularization: float = Field(20.0, gt=0)
    """The L2 penalty. It pulls towards the plain mean of the generators' standardised scores."""
    knots: int = Field(6, ge=2, le=32)
    """The points of each feature's curve; 2 makes it a straight line."""


class Logistic(Ranker[LogisticConfig, Settings, CurvesState]):
    """Logistic regression on splines of the features.

    p = 1 / (1 + exp(−wᵀx)), with L2. The score is the logit, which splits exactly by feature.
    """

    name = "logistic"
    default = True
    space: ClassVar = {"regularization": (1.0, 300.0), "knots": (3, 12)}

    def __init__(self, state: CurvesState, config: LogisticConfig) -> None:
        super().__init__(state, config)
        self._curves = Curves(state)

    @classmethod
    def fit(cls, data: Dataset, examples: Examples, config: LogisticConfig, run: Run) -> CurvesState:
        knots = place_knots(examples, config.knots)
        start = prior(examples.names, knots).ravel()
        x = design(examples.features, knots)
        heights, bias = solve(x, examples.labels > 0, examples.weights, config.regularization, start, run)
        return Curves.centred(examples, knots, heights, bias + np.log(examples.reach)).state()

    def rank(self, query: Query, candidates: Candidates, params: Settings) -> Floats:
        return self._curves.scores(candidates.features())

    def explain(self, query: Query, candidates: Candidates, positions: Rows, params: Settings) -> Breakdown:
        return self._curves.breakdown(candidates.features()[positions])

    def probability(self, scores: Floats) -> Floats:
        return expit(scores)


def solve(
    x: sp.csr_array, y: np.ndarray, weights: Floats, l2: float, centre: Floats, run: Run
) -> tuple[np.ndarray, float]:
    """Minimise Σ weight · logloss(y, x·w + b) + l2/2 · ‖w − centre‖², by Newton's method. Gives w and b."""
    w = np.append(centre, 0).astype(float)
    if y.all() or not y.any():
        return w[:-1], 0.0
    penalty, origin = np.append(np.full(len(centre), l2), 1e-9), w.copy()
    w[:-1], w[-1] = 0, np.log(weights[y].sum() / weights[~y].sum())

    def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (x @ w[:-1].astype(np.float32)) + w[-1]
        loss = weights @ np.logaddexp(0, np.where(y, -logits, logits))
        return loss + penalty @ (w - origin) ** 2 / 2, expit(logits)

    loss, p = objective(w)
    for iteration in range(50):
        slopes, curvatures = weights * (p - y), weights * p * (1 - p)
        gradient = np.append(slopes @ x, slopes.sum()) + penalty * (w - origin)
        rows, shares = _sample(curvatures)
        blocks = ((x[rows[at : at + _BLOCK]], shares[at : at + _BLOCK]) for at in range(0, len(rows), _BLOCK))
        hessian = sum(run.map(_gram, blocks), np.diag(penalty))
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 2e-5 * loss:
            break
        for _ in range(30):
            if (tried := objective(w - step))[0] <= loss:
                w, (loss, p) = w - step, tried
                break
            step /= 2
        run.progress(1 - 0.7 ** (iteration + 1))
    return w[:-1], float(w[-1])


def _sample(curvatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows in proportion to their curvature, and what each stands for. The gradient stays exact."""
    if len(curvatures) <= _SAMPLED:
        return np.arange(len(curvatures)), curvatures
    totals = np.cumsum(curvatures, dtype=float)
    marks = (np.arange(_SAMPLED) + 0.5) * totals[-1] / _SAMPLED
    rows, counts = np.unique(np.searchsorted(totals, marks), return_counts=True)
    return rows, counts * totals[-1] / _SAMPLED


def _gram(x: sp.csr_array, weights: np.ndarray) -> np.ndarray:
    """[x 1]ᵀ · diag(weights) · [x 1]"""
    dense = (
        np.column_stack([x.toarray(), np.ones(len(weights), np.float32)])
        * np.sqrt(weights, dtype=np.float32)[:, None]
    )
    return dense.T @ dense
