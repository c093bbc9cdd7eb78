"""The search over one component's settings."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from shortlist_engine.api import Floats
from shortlist_engine.errors import InvalidInput, PluginFailed
from shortlist_engine.offline.training.fitter import Fit
from shortlist_engine.offline.training.replay import Replay
from shortlist_engine.offline.training.search import clearly_better
from shortlist_engine.offline.tuning.budget import Budget, OutOfTime
from shortlist_engine.registry.instances import Instance


@dataclass
class Finding:
    name: str
    role: str
    trials: int = 0
    # NDCG with training's own settings and with the search's best, for users whom the search did not see.
    before: float | None = None
    after: float | None = None
    settings: dict[str, object] = field(default_factory=dict)  # empty unless they are clearly better

    def __str__(self) -> str:
        if not self.trials:
            return f"{self.name}: its share of the budget was too small for a trial."
        tried = f"{self.name}: {self.trials} tried"
        if not self.settings:
            return f"{tried}; none is clearly better than the defaults' {self.before:.4f}."
        found = ", ".join(f"{name} = {value}" for name, value in self.settings.items())
        return f"{tried}; from {self.before:.4f} to {self.after:.4f} with {found}."


@dataclass(frozen=True)
class Study:
    """The best of many trials owes part of its score to luck, so other users must confirm it."""

    searching: Replay
    confirming: Replay
    budget: Budget
    most_trials: int
    seed: int

    def run(
        self,
        usual: Fit,
        refit: Callable[[dict[str, object]], Fit],
        gains: Callable[[Fit, Replay], Floats],
    ) -> Finding:
        """`refit` fits with other settings, and `gains` gives each user's NDCG."""
        instance = usual.job.instance
        finding, space = Finding(instance.name, instance.plugin.role), open_space(instance)
        defaults = dict(instance.settings(usual.job.chosen))
        best, before = float(gains(usual, self.searching).mean()), gains(usual, self.confirming)
        finding.before = float(before.mean())

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=self.seed))
        start = {name: defaults[name] for name in space}
        with suppress(ValueError, TypeError):  # A default may lie outside the space.
            study.add_trial(optuna.trial.create_trial(params=start, distributions=space, value=best))
        scores = {repr(start): best}

        with suppress(OutOfTime):
            for _ in range(self.most_trials):
                if self.budget.left < usual.seconds:
                    break
                trial = study.ask(space)
                settings = {name: _rounded(value) for name, value in trial.params.items()}
                if (key := repr(settings)) not in scores:
                    fit = _unless_refused(refit, {**usual.job.chosen, **settings})
                    scores[key] = score = float(gains(fit, self.searching).mean()) if fit else 0.0
                    finding.trials += 1
                    if fit and score > best:
                        best, after = score, gains(fit, self.confirming)
                        changed = {name: value for name, value in settings.items() if value != start[name]}
                        finding.after = float(after.mean())
                        finding.settings = changed if clearly_better(after, before) else {}
                study.tell(trial, scores[key])
        return finding


def open_space(instance: Instance) -> dict[str, BaseDistribution]:
    """Where to search, for the settings that the config leaves open."""
    space = instance.plugin.cls.space
    if unknown := space.keys() - instance.plugin.cls.Config.model_fields.keys():
        raise PluginFailed(
            f"the space of {instance.name} names {min(unknown)!r}, which is not a setting of it"
        )
    return {name: _distribution(values) for name, values in space.items() if name not in instance.given}


def _distribution(values: tuple[float, float] | Sequence[object]) -> BaseDistribution:
    match values:
        case tuple((int(low), int(high))):
            return IntDistribution(low, high, log=0 < 10 * low <= high)
        case tuple((int() | float() as least, int() | float() as most)):
            return FloatDistribution(least, most, log=0 < 10 * least <= most)
    # TOML has no null, so that could not be written.
    return CategoricalDistribution([value for value in values if isinstance(value, str | int | float)])


def _rounded(value: object) -> object:
    """Before the fit, so that what is written is what was tried."""
    return float(f"{value:.3g}") if isinstance(value, float) else value


def _unless_refused(refit: Callable[[dict[str, object]], Fit], settings: dict[str, object]) -> Fit | None:
    """A corner of the space may clash with the config's settings, or diverge."""
    try:
        return refit(settings)
    except (InvalidInput, PluginFailed):
        return None
