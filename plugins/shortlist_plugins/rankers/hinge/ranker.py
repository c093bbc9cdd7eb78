"""Ranking by a margin: a better item should outscore a worse one by 1."""

from typing import ClassVar, Literal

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
    State,
)
from shortlist_plugins.rankers.hinge.hidden_layer import Network
from shortlist_plugins.rankers.hinge.loss import (
    Contests,
    class_contests,
    pairwise_contests,
    pointwise_contests,
    relevance_classes,
)
from shortlist_plugins.rankers.hinge.solver import solve
from shortlist_plugins.shared.curves import Curves, design, place_knots, prior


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


class Hinge(Ranker):
    """Minimises Σ max(0, 1 − s(better) + s(worse)) with L2. The score splits exactly by feature."""

    name = "hinge"
    default = True
    Config = HingeConfig
    space: ClassVar = {"regularization": (1.0, 300.0), "knots": (3, 12), "hidden": [0, 16]}

    def __init__(self, state: State, config: HingeConfig) -> None:
        super().__init__(state, config)
        self._curves = Curves(state["curves"])
        self._network = Network(state["network"]) if "network" in state else None

    @classmethod
    def fit(cls, data: Dataset, examples: Examples, config: HingeConfig, run: Run) -> State:
        knots = place_knots(examples, config.knots)
        usual, taken = prior(examples.names, knots), examples.labels > 0
        if taken.all() or not taken.any():
            return {"curves": Curves.centred(examples, knots, usual, 0.0).state()}
        contests, blend = contests_for(examples, config)
        heights, scores = solve(
            lambda rows: design(examples.features[rows], knots),
            len(taken),
            contests,
            config.regularization,
            np.outer(usual, blend > 0).astype(float),
            run,
        )
        state = {"curves": Curves.centred(examples, knots, heights @ blend, 0.0).state()}
        if config.hidden:
            state["network"] = Network.fit(
                examples,
                knots,
                contests,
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
        return scores + self._network.scores(candidates.features()) if self._network else scores

    def explain(self, query: Query, candidates: Candidates, positions: Rows, params: Settings) -> Breakdown:
        features = candidates.features()[positions]
        split = self._curves.breakdown(features)
        if self._network:
            more = self._network.breakdown(features)
            return Breakdown(split.names, split.values + more.values, split.baseline + more.baseline)
        return split


def contests_for(examples: Examples, config: HingeConfig) -> tuple[Contests, Floats]:
    """The loss, and (classes,) how the model's scores for a row blend into the one that is served."""
    if config.loss in ("pairwise", "pointwise"):
        make = pairwise_contests if config.loss == "pairwise" else pointwise_contests
        return make(examples), np.ones(1, np.float32)
    classes = relevance_classes(examples.labels, config.classes)
    # How far the relevant classes lead class 0, each by its mean label. Unlike an argmax, it stays a sum.
    grades = np.bincount(classes, examples.labels) / np.bincount(classes)
    blend = np.append(-1, grades[1:] / grades.sum()).astype(np.float32)
    return class_contests(classes, examples.weights, config.loss == "classes_worst"), blend
