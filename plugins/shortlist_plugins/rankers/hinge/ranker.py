"""Ranking by a margin: a better item should outscore a worse one by 1."""

from typing import ClassVar, Literal, NotRequired, TypedDict

import numpy as np
from pydantic import Field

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
from shortlist_plugins.rankers.hinge.hidden_layer import HiddenLayer, HiddenLayerState
from shortlist_plugins.rankers.hinge.loss import (
    Comparisons,
    class_comparisons,
    pairwise_comparisons,
    pointwise_comparisons,
    relevance_classes,
)
from shortlist_plugins.rankers.hinge.solver import solve
from shortlist_plugins.shared.curves import Curves, CurvesState, design, place_knots, prior


class HingeConfig(Settings):
    loss: Literal["pairwise", "pointwise", "classes_sum", "classes_worst"] = "pairwise"
    """Compare the items of a query, or each item with 0, or an item's scores for each relevance class."""
    regularization: float = Field(5.0, ge=1e-3, le=1e9)
    """The L2 penalty. It pulls towards the plain mean of the generators' standardised scores."""
    knots: int = Field(6, ge=2, le=32)
    """The points of each feature's curve; 2 makes it a straight line."""
    classes: int = Field(3, ge=2, le=5)
    """With a loss over classes, at most how many: not taken, then grades of taken."""
    hidden: int = Field(0, ge=0, le=256)
    """The units of a hidden layer that is added to the curves. With 0 the model is linear."""
    iterations: int = Field(60, ge=1, le=10_000)
    """How many steps train the hidden layer."""


class HingeState(TypedDict):
    curves: CurvesState
    network: NotRequired[HiddenLayerState]


class Hinge(Ranker[HingeConfig, Settings, HingeState]):
    """A ranking SVM on splines of the features.

    It minimises Σ max(0, 1 − s(better) + s(worse)) with L2. The score splits exactly by feature.
    """

    name = "hinge"
    default = True
    space: ClassVar = {"regularization": (1.0, 300.0), "knots": (3, 12), "hidden": [0, 16]}

    def __init__(self, state: HingeState, config: HingeConfig) -> None:
        super().__init__(state, config)
        self._curves = Curves(state["curves"])
        self._hidden = HiddenLayer(state["network"]) if "network" in state else None

    @classmethod
    def fit(cls, data: Dataset, examples: Examples, config: HingeConfig, run: Run) -> HingeState:
        knots = place_knots(examples, config.knots)
        usual, taken = prior(examples.names, knots), examples.labels > 0
        if taken.all() or not taken.any():
            return {"curves": Curves.centred(examples, knots, usual, 0.0).state()}
        comparisons, blend = comparisons_for(examples, config)
        heights, scores = solve(
            lambda rows: design(examples.features[rows], knots),
            len(taken),
            comparisons,
            config.regularization,
            np.outer(usual, blend > 0).astype(float),
            run,
        )
        state: HingeState = {"curves": Curves.centred(examples, knots, heights @ blend, 0.0).state()}
        if config.hidden:
            state["network"] = HiddenLayer.fit(
                examples,
                knots,
                comparisons,
                scores,
                blend,
                units=config.hidden,
                iterations=config.iterations,
                l2=config.regularization,
                run=run,
            ).state()
        return state

    def rank(self, query: Query, candidates: Candidates, params: Settings) -> Floats:
        scores = self._curves.scores(candidates.features())
        return scores + self._hidden.scores(candidates.features()) if self._hidden else scores

    def explain(self, query: Query, candidates: Candidates, positions: Rows, params: Settings) -> Breakdown:
        features = candidates.features()[positions]
        split = self._curves.breakdown(features)
        if self._hidden:
            more = self._hidden.breakdown(features)
            return Breakdown(split.names, split.values + more.values, split.baseline + more.baseline)
        return split


def comparisons_for(examples: Examples, config: HingeConfig) -> tuple[Comparisons, Floats]:
    """The loss, and (classes,) how the model's scores for a row blend into the one that is served."""
    if config.loss in ("pairwise", "pointwise"):
        make = pairwise_comparisons if config.loss == "pairwise" else pointwise_comparisons
        return make(examples), np.ones(1, np.float32)
    classes = relevance_classes(examples.labels, config.classes)
    # How far the relevant classes lead class 0, each by its mean label. Unlike an argmax, it stays a sum.
    grades = np.bincount(classes, examples.labels) / np.bincount(classes)
    blend = np.append(-1, grades[1:] / grades.sum()).astype(np.float32)
    return class_comparisons(classes, examples.weights, config.loss == "classes_worst"), blend
