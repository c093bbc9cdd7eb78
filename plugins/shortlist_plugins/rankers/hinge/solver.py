"""Finds the linear model with the least hinge loss.

The loss is smoothed, and the smoothing is narrowed until the duality gap shows that it no longer matters.
Each round is L-BFGS, in the basis where a sample of the Hessian is the identity, so that it takes few passes.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from shortlist_engine.api import Floats, Rows, Run
from shortlist_plugins.rankers.hinge.loss import Comparisons, Loss, curvature_sample, measure

Weights = NDArray[np.float64]

_GAP = 6e-4  # as a share of the objective
_BLOCK = 16_384
_ROUND = {"ftol": 2e-5, "gtol": 0, "maxiter": 100, "maxcor": 20}


def solve(
    design: Callable[[slice | Rows], sp.csr_array],
    rows: int,
    comparisons: Comparisons,
    l2: float,
    centre: Weights,
    run: Run,
) -> tuple[Weights, Floats]:
    """Minimise loss(x · w) + l2/2 · ‖w − centre‖², where `design` gives rows of x. Gives w and the scores.

    `centre` and w are (columns, classes).
    """
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import minimize

    spans = [slice(start, start + _BLOCK) for start in range(0, rows, _BLOCK)]
    blocks = [design(span) for span in spans]

    def scores_of(w: Weights) -> Floats:
        return np.concatenate([block @ w.astype(np.float32) for block in blocks])

    def penalty(w: Weights) -> float:
        return float(l2 / 2 * np.sum((w - centre) ** 2))

    def moved(step: Weights) -> Weights:
        return w + solve_triangular(root, step, check_finite=False).reshape(w.shape)

    def objective(step: Weights) -> tuple[float, Weights]:
        tried = moved(step)
        loss = measure(comparisons, scores_of(tried), softness)
        slope = sum((x.T @ loss.slopes[s] for x, s in zip(blocks, spans, strict=True)), l2 * (tried - centre))
        slope = solve_triangular(root, slope.ravel(), trans="T", check_finite=False)
        return (loss.smooth + penalty(tried)) / unit, slope / unit

    w, softness = np.zeros_like(centre), 0.5
    scores = scores_of(w)
    for done in range(1, 30):
        loss = measure(comparisons, scores, softness)
        unit = loss.exact + penalty(w) + 1e-9
        hessian = _hessian(design, scores.shape, comparisons, loss, softness) + l2 * np.eye(w.size)
        root = cholesky(hessian / unit)
        found = minimize(objective, np.zeros(w.size), jac=True, method="L-BFGS-B", options=_ROUND)
        w = moved(found.x)
        scores = scores_of(w)
        loss = measure(comparisons, scores, softness)
        if loss.duality_gap < _GAP * (loss.exact + penalty(w)):
            break
        softness /= 3
        run.progress(1 - 0.6**done)
    return w, scores


def _hessian(
    design: Callable[[slice | Rows], sp.csr_array],
    shape: tuple[int, ...],
    comparisons: Comparisons,
    loss: Loss,
    softness: float,
) -> Weights:
    rows, classes = shape
    cells, weights = curvature_sample(comparisons, loss, softness, int(np.clip(rows // 20, 4000, 16_000)))

    def lifted(cells: Rows) -> sp.csr_array:
        """The cells' rows of x, each in the columns of its class."""
        x = design(np.minimum(cells // classes, rows - 1))
        counts = np.diff(x.indptr)
        data = x.data * np.repeat(np.sqrt(weights) * (cells < rows * classes), counts)
        columns = x.indices * classes + np.repeat(cells % classes, counts)
        return sp.csr_array((data, columns, x.indptr), (len(cells), x.shape[1] * classes))

    differences = lifted(cells[:, 0]).toarray() - lifted(cells[:, 1]).toarray()
    gram = (differences.T @ differences).astype(float)
    # Splines make it singular, and rounding could then make it indefinite.
    return gram + np.diag(1e-4 * gram.diagonal())
