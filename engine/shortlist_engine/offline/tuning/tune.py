"""Shares a budget among the components that have settings to search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from shortlist_engine.api import Dataset, Floats
from shortlist_engine.errors import InvalidInput, NotReady
from shortlist_engine.offline.evaluation import trials
from shortlist_engine.offline.evaluation.options import EvaluationOptions
from shortlist_engine.offline.training import search
from shortlist_engine.offline.training.examples import examples
from shortlist_engine.offline.training.fitter import Fit, Fitter, Job
from shortlist_engine.offline.training.holdout import hold_out
from shortlist_engine.offline.training.replay import Replay
from shortlist_engine.offline.training.trim import trim
from shortlist_engine.offline.tuning.budget import Budget, OutOfTime, TimedReplay
from shortlist_engine.offline.tuning.study import Finding, Study, open_space
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.registry.instances import Instance, to_train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.workspace import Workspace

_FEWEST_USERS = 120
_JUDGING_USERS = 2000  # to search with, and as many to confirm with
_TAUGHT_USERS = 10_000


def tune(
    workspace: Workspace,
    budget: Budget,
    only: Sequence[str] | None = None,
    most_trials: int = 200,
    registry: PluginRegistry | None = None,
) -> Iterator[Finding]:
    """A finding for each component, as its search ends. Nothing is written."""
    config = workspace.config
    instances, fitter = to_train(config, registry or PluginRegistry(), only), Fitter(config.training, budget)
    holdout = TimedReplay(**vars(_validation_replay(workspace, fitter)), budget=budget)
    data = holdout.earlier
    if len(holdout) < _FEWEST_USERS:
        raise NotReady(
            f"{len(holdout)} users have events to validate with, and it takes {_FEWEST_USERS} to tell better "
            "settings from luck; keep the defaults, or import more events"
        )

    able = [each for each in instances if not each.plugin.cls.unfit(data, each.settings())]
    generators = [each for each in able if each.plugin.role == "generator" and each.plugin.cls.for_users]
    rankers = [
        each for each in able if each.plugin.role == "ranker" and each.plugin.cls.learned and open_space(each)
    ]
    if not generators or not (rankers or any(map(open_space, generators))):
        raise InvalidInput(
            "there is nothing to tune; what shortlist.toml sets is left alone, so remove settings from it"
        )

    cut = min(_JUDGING_USERS, len(holdout) // (3 if rankers else 2))
    study = Study(holdout[:cut], holdout[cut : 2 * cut], budget, most_trials, fitter.seed)
    with threadpool_limits(1, "blas"):
        fits = fitter.fit([search.rule_of_thumb(each, data) for each in generators], data, trial=True)
        if config.training.search and data.ordered and config.events.fade is None:
            data = search.with_fade(data, search.best_fade(fits, data, study.searching))
        tuner = _Tuner(data, fitter, study, fits, holdout[2 * cut :][:_TAUGHT_USERS], config.training.search)
        # The quick ones go first, so that the slow ones inherit the time that they leave.
        queue = [fit.job.instance for fit in sorted(fits, key=lambda fit: fit.seconds)]
        queue = [*filter(open_space, queue), *rankers]
        for done, instance in enumerate(queue):
            try:
                with budget.share(len(queue) - done):
                    finding = tuner.ranker(instance) if instance in rankers else tuner.generator(instance)
            except OutOfTime:
                finding = Finding(instance.name, instance.plugin.role)
            yield finding


def _validation_replay(workspace: Workspace, fitter: Fitter) -> Replay:
    """Within the events that `evaluate` trains on by default, so that it stays a fair test of the result."""
    config = workspace.config
    data = trials.from_store(workspace.store.read(), config, EvaluationOptions()).replay.earlier
    return Replay.of(data, hold_out(data, fitter.seed)[1], config.events, fitter.seed, fitter.threads)


@dataclass(frozen=True)
class _Tuner:
    data: Dataset
    fitter: Fitter
    study: Study
    generators: list[Fit]  # by their rules of thumb
    taught: Replay
    training_searches: bool

    def generator(self, instance: Instance) -> Finding:
        """Judged alone, against what training would choose for it."""
        usual = next(fit for fit in self.generators if fit.job.instance is instance)
        if self.training_searches:
            usual = search.improve(usual, self.fitter, self.data, self.study.searching)
        return self.study.run(
            usual,
            lambda chosen: self.fitter.fit([Job(instance, chosen)], self.data, trial=True)[0],
            lambda fit, holdout: search.alone(fit, self.data, holdout),
        )

    def ranker(self, instance: Instance) -> Finding:
        """Judged on the generators' candidates, and taught by other users than those who judge it."""
        data, seed = self.data, self.fitter.seed
        components = {fit.job.instance.name: fit.component() for fit in self.generators}
        defaults = trim(data, components, self.taught)
        model = Model.of(data, components, defaults)
        labelled = examples(model, Plan.of(model, defaults.candidates), self.taught, seed)

        def fitted(job: Job) -> Fit:
            return self.fitter.fit([job], data, labelled)[0]

        def gains(fit: Fit, holdout: Replay) -> Floats:
            whole = Model.of(data, {**components, instance.name: fit.component()}, defaults)
            return holdout.ndcg(whole, Plan.of(whole, defaults.candidates, [*whole.rankers.values()]))

        usual = fitted(search.rule_of_thumb(instance, data))
        return self.study.run(usual, lambda chosen: fitted(Job(instance, chosen)), gains)
