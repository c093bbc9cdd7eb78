"""Asks a model what a server would be asked, and compares its answers with the held-out events."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import Eligible, Floats, Query, RatingPredictor, Rows
from shortlist_engine.data.splits import Split
from shortlist_engine.offline.evaluation import metrics
from shortlist_engine.offline.evaluation.report import Measure
from shortlist_engine.pipeline.eligibility import Constraints
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.run import run
from shortlist_engine.pipeline.stage import Stage, checked_scores


class TestUsers:
    """The users whom every row of the table is scored on."""

    def __init__(self, split: Split, most: int, seed: int, strangers: int = 0) -> None:
        earlier, later = split.earlier, split.later
        self.earlier = earlier
        wanting, known = _filled(split.truth), _filled(earlier.sequences)
        self.users = _sample(wanting & known, most, seed)
        self.truths = [_row(split.truth, user)[0] for user in self.users]
        counts = {
            "they liked no new item in the held-out events": np.count_nonzero(~wanting),
            "they liked nothing in the training events": np.count_nonzero(wanting & ~known) + strangers,
            "they are not in the sample": np.count_nonzero(wanting & known) - len(self.users),
        }
        self.skipped = {why: int(count) for why, count in counts.items() if count}
        raters = _sample(_filled(later.ratings) & _filled(earlier.ratings), most, seed)
        self.ratings = {user: _row(later.ratings, user) for user in raters}


class Evaluator:
    def __init__(self, model: Model, panel: TestUsers, k: int) -> None:
        self.model, self.panel, self.k = model, panel, k
        self.warnings: dict[str, None] = {}  # in order, each once

    def pipeline(self, plan: Plan) -> dict[str, Measure]:
        def slate(query: Query, eligible: Eligible) -> Rows:
            outcome = run(self.model, plan, query, eligible, self.k)
            self.warnings |= dict.fromkeys(outcome.cache.warnings)
            return outcome.top()[0]

        return self._measures(plan, slate)

    def popularity(self, plan: Plan) -> dict[str, Measure]:
        """The most liked of the items that `plan` may give, whichever generators were trained."""
        order = np.argsort(-self.model.catalogue.popularity, kind="stable").astype(np.int32)
        return self._measures(plan, lambda _, eligible: order[eligible.mask[order]][: self.k].copy())

    def ratings(self, stage: Stage) -> dict[str, Measure]:
        """RMSE, if the generator predicts ratings and some were held out."""
        if not (isinstance(stage.component, RatingPredictor) and self.panel.ratings):
            return {}
        errors = []
        try:
            for user, (items, ratings) in self.panel.ratings.items():
                predicted = stage.component.predict_ratings(self.model.histories.query(user), items)
                errors.append(checked_scores(predicted, len(items)) - ratings)
        except Exception as error:
            self.warnings[f"{stage.failure(error)}; it has no RMSE"] = None
            return {}
        return {"rmse": metrics.rmse(errors)}

    def _measures(self, plan: Plan, answer: Callable[[Query, Eligible], Rows]) -> dict[str, Measure]:
        model, slates = self.model, []
        for user in self.panel.users:
            query = model.histories.query(user)
            constraints = Constraints(
                model.availability, query, plan.allow_repeats, plan.filters, exclude=self._unborn
            )
            slates.append(answer(query, constraints.eligible()))
        if not slates:
            return {}
        accuracy = metrics.accuracy(slates, self.panel.truths, self.k)
        return {name: metrics.mean(values) for name, values in accuracy.items()} | {
            "coverage": metrics.coverage(slates, model.availability.passing().without(self._unborn).count),
            "novelty": metrics.novelty(slates, model.catalogue.popularity, len(model.histories.user_ids)),
        }

    @cached_property
    def _unborn(self) -> Rows:
        """Items that only held-out events tell of. To know that they exist is to know the answer."""
        data = self.panel.earlier
        known = np.zeros(data.n_items, bool)
        known[np.concatenate([data.events.items, *data.item_links.nonzero()])] = True
        for column in data.catalogue.attributes.values():
            known |= column.present()
        return np.flatnonzero(~known).astype(np.int32)


def _filled(matrix: sp.csr_array) -> np.ndarray:
    return np.diff(matrix.indptr) > 0


def _row(matrix: sp.csr_array, user: int) -> tuple[Rows, Floats]:
    own = slice(matrix.indptr[user], matrix.indptr[user + 1])
    return matrix.indices[own], matrix.data[own]


def _sample(able: np.ndarray, most: int, seed: int) -> list[int]:
    return sorted(np.random.default_rng(seed).permutation(np.flatnonzero(able))[: most or None].tolist())
