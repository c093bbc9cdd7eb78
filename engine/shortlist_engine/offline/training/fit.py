"""From a data set to a snapshot.

Generators are fitted on the earlier events, rankers on those generators' candidates with the later events as
labels, and then the generators again on everything. So no feature comes from a model that saw its label.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from shortlist_engine.api import Dataset, Previous
from shortlist_engine.config import Config
from shortlist_engine.data.splits import split
from shortlist_engine.errors import InvalidInput, NotReady
from shortlist_engine.offline.training import search
from shortlist_engine.offline.training.examples import examples, joined
from shortlist_engine.offline.training.fitter import Fit, Fitter, Job
from shortlist_engine.offline.training.holdout import hold_out
from shortlist_engine.offline.training.queries import HoldoutQueries
from shortlist_engine.offline.training.trim import trim
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import DEPTH, Plan
from shortlist_engine.registry.instances import Instance
from shortlist_engine.snapshots import Defaults, Manifest, Snapshot

_CHECKED_USERS = 2000
_TAUGHT_USERS = 25_000


@dataclass
class TrialFit:
    """What training on the earlier events settled."""

    defaults: Defaults
    generators: list[Fit] = field(default_factory=list)
    rankers: list[Fit] = field(default_factory=list)
    choices: dict[str, Any] = field(default_factory=dict)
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
    if not data.sequences.nnz:
        raise NotReady(
            "no event shows that a user likes an item; add some with `shortlist import events FILE`"
        )
    left_out = {each.name: why for each in instances if (why := each.plugin.cls.unfit(data, each.settings()))}
    generators, rankers = (
        [each for each in instances if each.plugin.role == role and each.name not in left_out]
        for role in ("generator", "ranker")
    )
    if not generators:
        raise InvalidInput(
            "no generator can be trained: " + "; ".join(f"{n}: {why}" for n, why in left_out.items())
        )

    with threadpool_limits(1, "blas"):
        if validate or any(each.plugin.cls.learned for each in rankers):
            rehearsal = _rehearse(
                data, config, generators, rankers, fitter, validate and config.training.search
            )
        else:
            rehearsal = TrialFit(_untrimmed(generators))
        data = search.with_fade(data, rehearsal.choices.get("fade", data.recency.fade))
        with fitter.reporter.stage("fit on all events"):
            fits = fitter.fit([_final_job(each, data, rehearsal, last) for each in generators], data)
            fits += rehearsal.rankers
            plain = [search.rule_of_thumb(each, data) for each in rankers if not each.plugin.cls.learned]
            fits += fitter.fit(plain, data, joined([], ()))

    now = datetime.now(UTC)
    manifest = Manifest(
        id=f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{os.urandom(2).hex()}",
        created=now.timestamp(),
        counts={"events": len(data.events.items), "users": data.n_users, "items": data.n_items},
        components={fit.job.instance.name: fit.record() for fit in fits},
        left_out=left_out,
        defaults=rehearsal.defaults,
        choices={"order matters": data.ordered, "fade": data.recency.fade, **rehearsal.choices},
        validation=rehearsal.validation,
        stages=fitter.reporter.seconds,
    )
    if data.ratings.nnz:
        manifest.choices["dislike below"] = data.meaning.dislike_below
    return Snapshot(manifest, data, {fit.job.instance.name: fit.state for fit in fits})


def _rehearse(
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
        events = config.events.model_copy(
            update={"ordered": data.ordered, "dislike_below": data.meaning.dislike_below}
        )
        holdout = HoldoutQueries.of(split(data, held, events), fitter.seed, fitter.threads)
        earlier = holdout.split.earlier
        cut = min(_CHECKED_USERS, len(holdout) // 5)
        checks, taught, tried = holdout[:cut], holdout[cut:][:_TAUGHT_USERS], holdout[-_CHECKED_USERS:]

    with stage("fit on earlier events"):
        able = [each for each in generators if not each.plugin.cls.unfit(earlier, each.settings())]
        fits = fitter.fit([search.rule_of_thumb(each, earlier) for each in able], earlier, trial=True)
    if searching and fits and len(holdout) >= 100:
        with stage("choose settings"):
            if data.ordered and config.events.fade is None:
                result.choices["fade"] = search.best_fade(fits, earlier, tried)
                earlier = search.with_fade(earlier, result.choices["fade"])
            fits = [search.improve(fit, fitter, earlier, tried) for fit in fits]
    result.generators = fits

    components = {fit.job.instance.name: fit.component() for fit in fits}
    if learned := [search.rule_of_thumb(each, earlier) for each in rankers if each.plugin.cls.learned]:
        with stage("draw examples"):
            result.defaults = trim(earlier, components, taught) if fits else result.defaults
            model = Model.of(earlier, components, result.defaults)
            plan = Plan(result.defaults.candidates, model.generators)
            drawn = examples(model, plan, taught if fits else taught[:0], fitter.seed)
        with stage("fit the rankers"):
            result.rankers = fitter.fit(learned, earlier, drawn)
            # The first that trains by default, which a config that adds a ranker to try does not displace.
            result.defaults.rankers = [
                max(learned, key=lambda job: job.instance.plugin.cls.default).instance.name
            ]

    if fits and len(checks):
        with stage("validate"):
            components |= {fit.job.instance.name: fit.component() for fit in result.rankers}
            _validate(result, Model.of(earlier, components, result.defaults), checks)
    return result


def _validate(result: TrialFit, model: Model, checks: HoldoutQueries) -> None:
    """Score every component on users that no ranker was taught with, and settle the default by it."""
    defaults, generators = result.defaults, model.generators
    pooled = {name: depth for name, depth in defaults.candidates.items() if name in generators}
    gains = {name: checks.ndcg(model, Plan({name: DEPTH}, generators)) for name in generators}
    best = max(gains, key=lambda name: gains[name].mean())
    gains |= {
        name: checks.ndcg(model, Plan(pooled, generators, [stage])) for name, stage in model.rankers.items()
    }
    gains["default"] = (
        gains[defaults.rankers[0]] if defaults.rankers else checks.ndcg(model, Plan(pooled, generators))
    )
    if search.clearly_better(gains[best], gains["default"]):
        defaults.candidates, defaults.rankers, gains["default"] = {best: DEPTH}, [], gains[best]
    defaults.fast = best
    result.validation = {name: round(float(each.mean()), 4) for name, each in gains.items()}
    result.choices["validation users"] = len(checks)


def _untrimmed(generators: Sequence[Instance]) -> Defaults:
    personal = [each.name for each in generators if each.plugin.cls.personal] or [generators[0].name]
    return Defaults(candidates=dict.fromkeys(personal, DEPTH), fast=personal[0])


def _final_job(instance: Instance, data: Dataset, rehearsal: TrialFit, last: Snapshot | None) -> Job:
    """With the settings of its rehearsal, which the rankers have learned to read, and a warm start.

    The last snapshot has seen the held-out events, so only this final fit may start from it.
    """
    rehearsed = next((fit for fit in rehearsal.generators if fit.job.instance is instance), None)
    job = rehearsed.job if rehearsed else search.rule_of_thumb(instance, data)
    before = last.manifest.components.get(instance.name) if last else None
    if last and before and before.settings == instance.settings(job.chosen).model_dump(mode="json"):
        items, users = (
            last.data.catalogue.ids.rows(list(data.catalogue.ids)),
            last.data.user_ids.rows(list(data.user_ids)),
        )
        return job._replace(previous=Previous(last.states[instance.name], items, users))
    if rehearsed:
        items, users = (np.arange(size, dtype=np.int32) for size in (data.n_items, data.n_users))
        return job._replace(previous=Previous(rehearsed.state, items, users))
    return job
