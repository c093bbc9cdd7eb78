"""From a data set to a snapshot.

Generators are fitted on the earlier events, rankers on those generators' candidates as the later events are
replayed, and then the generators again on everything. So no feature comes from a model that saw its label.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
from threadpoolctl import threadpool_limits

from shortlist_engine.api import Dataset, Previous
from shortlist_engine.config import Config
from shortlist_engine.errors import InvalidInput, NotReady
from shortlist_engine.offline.training import search
from shortlist_engine.offline.training.calibration import calibration
from shortlist_engine.offline.training.examples import examples, joined
from shortlist_engine.offline.training.fitter import Fit, Fitter, Job
from shortlist_engine.offline.training.holdout import hold_out
from shortlist_engine.offline.training.replay import Replay
from shortlist_engine.offline.training.trim import trim
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import DEPTH, Plan
from shortlist_engine.registry.instances import Instance
from shortlist_engine.snapshots import Defaults, Manifest, Snapshot

_CHECKED_MOMENTS = 2000
_TAUGHT_MOMENTS = 25_000


@dataclass
class TrialFit:
    """What training on the earlier events settled."""

    defaults: Defaults
    fade: float | None = None
    generators: list[Fit] = field(default_factory=list)
    rankers: list[Fit] = field(default_factory=list)
    choices: dict[str, object] = field(default_factory=dict)
    validation: dict[str, float] = field(default_factory=dict)


def fit_snapshot(
    data: Dataset,
    config: Config,
    instances: Sequence[Instance],
    fitter: Fitter,
    validate: bool = True,
    last: Snapshot | None = None,
) -> Snapshot:
    """With no `validate` and no ranker to teach, each generator is fitted once. `last` is a warm start."""
    if not data.sequences.nnz and not data.catalogue.attributes:
        raise NotReady(
            "no event shows that a user likes an item; add some with `shortlist import events FILE`"
        )
    left_out = {each.name: why for each in instances if (why := each.plugin.cls.unfit(data, each.settings()))}
    generators, rankers = (
        [each for each in instances if each.plugin.role == role and each.name not in left_out]
        for role in ("generator", "ranker")
    )
    # The first that gives everyone the same is the fallback, and one that the config sets up has precedence.
    generators.sort(key=lambda each: not (each.plugin.cls.personal or each.given))
    if not generators:
        raise InvalidInput(
            "no generator can be trained: " + "; ".join(f"{n}: {why}" for n, why in left_out.items())
        )

    for_users = [each for each in generators if each.plugin.cls.for_users] or generators
    with threadpool_limits(1, "blas"):
        if data.sequences.nnz and (validate or any(each.plugin.cls.learned for each in rankers)):
            trial = _trial(data, config, for_users, rankers, fitter, validate and config.training.search)
        else:
            trial = TrialFit(_untrimmed(for_users))
        data = search.with_fade(data, data.recency.fade if trial.fade is None else trial.fade)
        with fitter.reporter.stage("fit on all events"):
            fits = fitter.fit([_final_job(each, data, trial, last) for each in generators], data)
            fits += trial.rankers
            plain = [search.rule_of_thumb(each, data) for each in rankers if not each.plugin.cls.learned]
            fits += fitter.fit(plain, data, joined([], ()))

    now = datetime.now(UTC)
    manifest = Manifest(
        id=f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{os.urandom(2).hex()}",
        created=now.timestamp(),
        counts={"events": len(data.events.items), "users": data.n_users, "items": data.n_items},
        components={fit.job.instance.name: fit.record() for fit in fits},
        left_out=left_out,
        defaults=trial.defaults,
        choices={"order matters": data.ordered, "fade": data.recency.fade, **trial.choices},
        validation=trial.validation,
        stages=fitter.reporter.seconds,
    )
    if data.ratings.nnz:
        manifest.choices["dislike below"] = data.meaning.dislike_below
    return Snapshot(manifest, data, {fit.job.instance.name: fit.state for fit in fits})


def _trial(
    data: Dataset,
    config: Config,
    generators: Sequence[Instance],
    rankers: Sequence[Instance],
    fitter: Fitter,
    searching: bool,
) -> TrialFit:
    stage, result = fitter.reporter.stage, TrialFit(_untrimmed(generators))
    with stage("hold events out"):
        result.choices["held out"], held = hold_out(data, fitter.seed)
        replay = Replay.of(data, held, config.events, fitter.seed, fitter.threads)
        earlier = replay.earlier
        checks, taught = replay.divided(_CHECKED_MOMENTS, share=0.2)
        taught, tried = taught[:_TAUGHT_MOMENTS], taught[-_CHECKED_MOMENTS:]

    with stage("fit on earlier events"):
        able = [each for each in generators if not each.plugin.cls.unfit(earlier, each.settings())]
        fits = fitter.fit([search.rule_of_thumb(each, earlier) for each in able], earlier, trial=True)
    if searching and fits and len(replay) >= 100:
        with stage("choose settings"):
            if data.ordered and config.events.fade is None:
                result.fade = result.choices["fade"] = search.best_fade(fits, earlier, tried)
                earlier = search.with_fade(earlier, result.fade)
            fits = [search.improve(fit, fitter, earlier, tried) for fit in fits]
    result.generators = fits
    components = {fit.job.instance.name: fit.component() for fit in fits}

    if learned := [search.rule_of_thumb(each, earlier) for each in rankers if each.plugin.cls.learned]:
        with stage("draw examples"):
            result.defaults = trim(earlier, components, taught) if fits else result.defaults
            model = Model.of(earlier, components, result.defaults)
            plan = Plan.of(model, result.defaults.candidates)
            drawn = examples(model, plan, taught if fits else taught[:0], fitter.seed)
        with stage("fit the rankers"):
            result.rankers = fitter.fit(learned, earlier, drawn)
            # The first that trains by default, so that a ranker which the config adds does not displace it.
            first = max(learned, key=lambda job: job.instance.plugin.cls.default)
            result.defaults.rankers = [first.instance.name]

    if fits and len(checks):
        with stage("validate"):
            components |= {fit.job.instance.name: fit.component() for fit in result.rankers}
            _validate(result, Model.of(earlier, components, result.defaults), checks)
    result.defaults.earlier_share = earlier.sequences.nnz / max(data.sequences.nnz, 1) or 1.0
    return result


def _validate(result: TrialFit, model: Model, checks: Replay) -> None:
    """Score every component on the new items of users whom no ranker saw, and settle the default by it."""
    defaults = result.defaults
    generators = {
        name: each.component for name, each in model.generators.items() if not each.component.repeats
    }
    pooled = {name: depth for name, depth in defaults.candidates.items() if name in model.generators}
    gains = {name: checks.ndcg(model, Plan({name: DEPTH}, model.generators)) for name in generators}
    if not any(map(len, gains.values())):
        return
    best = max(gains, key=lambda name: gains[name].mean())
    gains |= {
        name: checks.ndcg(model, Plan.of(model, pooled, [stage])) for name, stage in model.rankers.items()
    }
    gains["default"] = (
        gains[defaults.rankers[0]] if defaults.rankers else checks.ndcg(model, Plan.of(model, pooled))
    )
    # A lone generator could not weigh repeats against new items.
    if pooled.keys() <= generators.keys() and search.clearly_better(gains[best], gains["default"]):
        defaults.candidates, defaults.rankers, gains["default"] = {best: DEPTH}, [], gains[best]
    defaults.fast = best
    if defaults.rankers:
        defaults.odds = calibration(
            model, Plan.of(model, pooled, [model.rankers[defaults.rankers[0]]]), checks
        )
    result.validation = {name: round(float(each.mean()), 4) for name, each in gains.items()}
    result.choices["validation users"] = len(gains["default"])


def _untrimmed(generators: Sequence[Instance]) -> Defaults:
    personal = [
        each.name for each in generators if each.plugin.cls.personal and not each.plugin.cls.repeats
    ] or [generators[0].name]
    return Defaults(candidates=dict.fromkeys(personal, DEPTH), fast=personal[0])


def _final_job(instance: Instance, data: Dataset, trial: TrialFit, last: Snapshot | None) -> Job:
    """With the settings of its trial, which the rankers have learned to read, and a warm start.

    The last snapshot has seen the held-out events, so only this final fit may start from it.
    """
    tried = next((fit for fit in trial.generators if fit.job.instance is instance), None)
    job = tried.job if tried else search.rule_of_thumb(instance, data)
    before = last.manifest.components.get(instance.name) if last else None
    if last and before and before.settings == instance.settings(job.chosen).model_dump(mode="json"):
        items, users = (
            last.data.catalogue.ids.rows(list(data.catalogue.ids)),
            last.data.user_ids.rows(list(data.user_ids)),
        )
        return job._replace(previous=Previous(last.states[instance.name], items, users))
    if tried:
        items, users = (np.arange(size, dtype=np.int32) for size in (data.n_items, data.n_users))
        return job._replace(previous=Previous(tried.state, items, users, 1 - trial.defaults.earlier_share))
    return job
