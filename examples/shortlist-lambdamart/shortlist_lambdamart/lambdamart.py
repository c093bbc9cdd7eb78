"""Gradient-boosted trees that optimise NDCG."""

from typing import ClassVar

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

_FEWEST_QUERIES = 50
_TOP_GRADE = 4


class LambdaMartConfig(Settings):
    trees: int = Field(150, ge=1, le=10_000)
    """How many trees are added up."""
    leaves: int = Field(15, ge=2, le=1024)
    """The most leaves in a tree."""
    learning_rate: float = Field(0.05, gt=0, le=1)
    """How much of each tree is added."""


class LambdaMart(Ranker):
    """LambdaMART on LightGBM. With too few examples to grow trees from, it keeps the scores before."""

    name = "lambdamart"
    api_version = 1
    default = True
    Config = LambdaMartConfig
    space: ClassVar = {"trees": (50, 500), "leaves": (7, 63), "learning_rate": (0.02, 0.2)}

    def __init__(self, state: State, config: LambdaMartConfig) -> None:
        import lightgbm  # Every command loads every plugin's module, so slow imports wait until here.

        super().__init__(state, config)
        self._trees = lightgbm.Booster(model_str=state["trees"].decode()) if state else None

    @classmethod
    def fit(cls, data: Dataset, examples: Examples, config: LambdaMartConfig, run: Run) -> State:
        import lightgbm

        sizes = np.diff(examples.starts)
        if len(sizes) < _FEWEST_QUERIES:
            return {}
        grades = np.minimum(np.ceil(examples.labels), _TOP_GRADE)
        settings = {
            "objective": "lambdarank",
            "label_gain": list(range(_TOP_GRADE + 1)),
            "num_leaves": config.leaves,
            "learning_rate": config.learning_rate,
            "feature_fraction": 0.5,
            "lambda_l2": 10,
            "max_bin": 63,
            "seed": run.seed,
            # On few rows, threads mostly wait for each other.
            "num_threads": min(run.threads, len(grades) // 100_000 + 1),
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        trees = lightgbm.train(
            settings,
            lightgbm.Dataset(examples.features, grades, group=sizes),
            config.trees,
            callbacks=[lambda step: run.progress(step.iteration / config.trees)],
        )
        return {"trees": trees.model_to_string().encode(), "names": examples.names}

    def rank(self, query: Query, candidates: Candidates, params: Settings) -> Floats:
        if self._trees is None:
            return candidates.scores
        # The server already runs a request a core.
        return np.asarray(self._trees.predict(candidates.features(), num_threads=1), np.float32)

    def explain(self, query: Query, candidates: Candidates, positions: Rows, params: Settings) -> Breakdown:
        if self._trees is None:
            return super().explain(query, candidates, positions, params)
        features = candidates.features()[positions]
        # A SHAP value for each feature, then the expected score. Each row adds up to its item's score.
        parts = np.asarray(self._trees.predict(features, pred_contrib=True, num_threads=1), np.float32)
        return Breakdown(self.state["names"], parts[:, :-1], baseline=float(parts[0, -1]))
