"""Settings that suit the data: rules of thumb, then a few tries on the validation split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from shortlist_engine.api import Dataset, Floats
from shortlist_engine.offline.training.fitter import Fit, Fitter, Job
from shortlist_engine.offline.training.replay import K, Replay
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.registry.instances import Instance
from shortlist_engine.snapshots import Defaults

_FADES = (0.25, 0.5, 1.0, 1.5)
_MOST_REFITTED = 5_000_000  # events; with more, only settings that need no new fit are tried


def open_choices(instance: Instance, data: Dataset) -> Mapping[str, Sequence[object]]:
    offered = instance.plugin.cls.choices(data, instance.settings())
    return {name: values for name, values in offered.items() if name not in instance.given and len(values)}


def rule_of_thumb(instance: Instance, data: Dataset) -> Job:
    return Job(instance, {name: values[0] for name, values in open_choices(instance, data).items()})


def alone(fit: Fit, data: Dataset, replay: Replay) -> Floats:
    """The NDCG of one generator, at each moment."""
    name = fit.job.instance.name
    model = Model.of(data, {name: fit.component()}, Defaults(candidates={name: K}, fast=name))
    return replay.ndcg(model, Plan.of(model, model.defaults.candidates))


def clearly_better(new: Floats, old: Floats) -> bool:
    """By more than the standard error of the difference, so that noise does not overrule a rule of thumb."""
    gain = new - old
    return len(gain) > 30 and bool(gain.mean() > gain.std() / np.sqrt(len(gain)))


def improve(fit: Fit, fitter: Fitter, data: Dataset, replay: Replay) -> Fit:
    """Try each setting's other values in turn, keeping what helps."""
    instance = fit.job.instance
    tries = [{name: value} for name, values in open_choices(instance, data).items() for value in values[1:]]
    params = instance.plugin.cls.Params.model_fields.keys()  # which a request may change, so no fit needs to
    if len(data.events.items) > _MOST_REFITTED:
        tries = [change for change in tries if change.keys() <= params]
    gains = alone(fit, data, replay) if tries else np.empty(0, np.float32)
    for change in tries:
        job = Job(instance, {**fit.job.chosen, **change})
        other = replace(fit, job=job) if change.keys() <= params else fitter.fit([job], data, trial=True)[0]
        if clearly_better(other_gains := alone(other, data, replay), gains):
            fit, gains = other, other_gains
    return fit


def with_fade(data: Dataset, fade: float) -> Dataset:
    return data.with_recency(replace(data.recency, fade=fade), data.ordered)


def best_fade(fits: Sequence[Fit], data: Dataset, replay: Replay) -> float:
    """The one under which the generators do best together."""
    components = {
        fit.job.instance.name: fit.component() for fit in fits if fit.job.instance.plugin.cls.personal
    }
    if not components:
        return data.recency.fade
    defaults = Defaults(candidates=dict.fromkeys(components, K), fast=next(iter(components)))

    def gains(fade: float) -> Floats:
        model = Model.of(with_fade(data, fade), components, defaults)
        return replay.ndcg(model, Plan.of(model, defaults.candidates))

    best, best_gains = data.recency.fade, gains(data.recency.fade)
    for fade in _FADES:
        if fade != data.recency.fade and clearly_better(other := gains(fade), best_gains):
            best, best_gains = fade, other
    return best
