"""Asks a model what a server would be asked, and compares its answers with the held-out events."""

import json
from collections.abc import Callable

import numpy as np

from shortlist_engine.api import Eligible, RatingPredictor, Rows
from shortlist_engine.offline.accuracy import accuracy
from shortlist_engine.offline.evaluation import metrics
from shortlist_engine.offline.evaluation.baselines import Baseline
from shortlist_engine.offline.evaluation.questions import Questions
from shortlist_engine.offline.evaluation.report import Measure
from shortlist_engine.offline.training.replay import Case
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.run import run
from shortlist_engine.pipeline.stage import Stage, checked_scores


class Evaluator:
    def __init__(self, model: Model, questions: Questions, k: int) -> None:
        self.model, self.questions, self.k = model, questions, k
        self.warnings: dict[str, None] = {}  # in order, each once

    def pipeline(self, plan: Plan) -> dict[str, Measure]:
        def slate(case: Case, eligible: Eligible) -> Rows:
            outcome = run(case.model, case.plan, case.query, eligible, self.k)
            self.warnings |= dict.fromkeys(outcome.cache.warnings)
            return outcome.top()[0]

        return self._measures(plan, slate)

    def baseline(self, plan: Plan, ranked: Baseline) -> dict[str, Measure]:
        """Among the items that `plan` may give."""
        popular = np.argsort(-self.model.catalogue.popularity, kind="stable").astype(np.int32)

        def slate(case: Case, eligible: Eligible) -> Rows:
            best = np.concatenate(
                [each[eligible.mask[each]][: 2 * self.k] for each in (ranked(case), popular)]
            )
            return np.array([*dict.fromkeys(best.tolist())][: self.k], np.int32)

        return self._measures(plan, slate)

    def ratings(self, stage: Stage) -> dict[str, Measure]:
        """RMSE, if the generator predicts ratings and some were held out."""
        if not (isinstance(stage.component, RatingPredictor) and self.questions.ratings):
            return {}
        errors = []
        try:
            for user, (items, ratings) in self.questions.ratings.items():
                predicted = stage.component.predict_ratings(self.model.histories.query(user), items)
                errors.append(checked_scores(predicted, len(items)) - ratings)
        except Exception as error:
            self.warnings[f"{stage.failure(error)}; it has no RMSE"] = None
            return {}
        return {"rmse": metrics.rmse(errors)}

    def _measures(self, plan: Plan, answer: Callable[[Case, Eligible], Rows]) -> dict[str, Measure]:
        model, questions, catalogue = self.model, self.questions, self.model.catalogue
        if not questions.truths:
            return {}
        passing = catalogue.select({"and": [json.loads(text) for text in plan.filters]})
        offered = model.described_or_taken()

        def ask(case: Case) -> Rows:
            eligible = case.eligible(questions.repeats or plan.allow_repeats)
            slate = answer(case, Eligible(eligible.mask & passing) if plan.filters else eligible)
            offered[slate] = True
            return slate

        slates = questions.each(model, plan, ask)
        each_user = accuracy(slates, questions.truths, self.k)
        return {name: metrics.mean_by_user(values, questions.users) for name, values in each_user.items()} | {
            "coverage": metrics.coverage(slates, int(offered.sum())),
            "novelty": metrics.novelty(slates, catalogue.popularity, len(model.histories.user_ids)),
        }
