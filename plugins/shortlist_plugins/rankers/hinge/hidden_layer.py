"""One hidden layer on top of the curves, for what depends on several features at once."""

from typing import Self, TypedDict

import numpy as np

from shortlist_engine.api import Breakdown, Examples, Floats, Run
from shortlist_plugins.rankers.hinge.loss import Comparisons, measure
from shortlist_plugins.shared.curves import Curves, CurvesState

_SOFTNESS = 0.1


class HiddenLayerState(TypedDict):
    places: CurvesState  # they turn features into z
    inputs: Floats  # (features, units)
    biases: Floats  # (units,)
    outputs: Floats  # (units,)


class HiddenLayer:
    """score = Σ output · relu(z · input + bias) over units; z is each feature's place among its knots."""

    def __init__(self, state: HiddenLayerState) -> None:
        self._state, self._places = state, Curves(state["places"])
        self._inputs, self._biases, self._outputs = state["inputs"], state["biases"], state["outputs"]

    @classmethod
    def fit(
        cls,
        examples: Examples,
        knots: Floats,
        comparisons: Comparisons,
        linear: Floats,
        blend: Floats,
        *,
        units: int,
        iterations: int,
        l2: float,
        run: Run,
    ) -> Self:
        """Learn what to add to the `linear` scores, (rows, classes). `blend` makes them one score."""
        from scipy.optimize import minimize

        steps = np.cumsum(np.diff(knots, prepend=knots[:, :1]) > 0, axis=1)
        places = Curves.centred(examples, knots, 4 * steps / np.maximum(steps[:, -1:], 1), 0.0)
        z = np.column_stack([places.breakdown(examples.features).values, np.ones(len(linear), np.float32)])
        cut = z.shape[1] * units

        def layers(flat: np.ndarray) -> tuple[Floats, Floats]:
            flat = flat.astype(np.float32)
            return flat[:cut].reshape(-1, units), flat[cut:].reshape(units, -1)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            inputs, outputs = layers(flat)
            hidden = np.maximum(z @ inputs, 0)
            loss = measure(comparisons, linear + hidden @ outputs, _SOFTNESS)
            slopes = z.T @ (loss.slopes @ outputs.T * (hidden > 0)), hidden.T @ loss.slopes
            return loss.smooth + l2 / 2 * flat @ flat, np.concatenate(slopes, axis=None) + l2 * flat

        start = np.random.default_rng(run.seed).normal(0, z.shape[1] ** -0.5, cut + units * len(blend))
        start[cut:] = 0
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": iterations})
        inputs, outputs = layers(found.x)
        return cls(
            {
                "places": places.state(),
                "inputs": inputs[:-1],
                "biases": inputs[-1],
                "outputs": outputs @ blend,
            }
        )

    def state(self) -> HiddenLayerState:
        return self._state

    def scores(self, features: Floats) -> Floats:
        z = self._places.breakdown(features).values
        return np.maximum(z @ self._inputs + self._biases, 0) @ self._outputs

    def breakdown(self, features: Floats) -> Breakdown:
        """A unit's change from the average candidate is shared among the features as they moved its input.

        These are the integrated gradients, which for one layer have this closed form and add up exactly.
        """
        places = self._places.breakdown(features)
        moved, at_rest = places.values.astype(float) @ self._inputs, np.maximum(self._biases, 0)
        change = np.maximum(moved + self._biases, 0) - at_rest
        slopes = np.divide(change, moved, out=np.zeros_like(moved), where=moved != 0)
        values = places.values * (slopes * self._outputs @ self._inputs.T)
        return Breakdown(places.names, values.astype(np.float32), float(at_rest @ self._outputs))
