"""Fits single components, and checks what they return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import NamedTuple

from shortlist_engine.api import Component, Dataset, Examples, Previous, Run, State
from shortlist_engine.config import TrainingConfig
from shortlist_engine.data import mapped
from shortlist_engine.errors import InvalidInput, PluginFailed, ShortlistError
from shortlist_engine.kernels.run import cores
from shortlist_engine.offline import executors
from shortlist_engine.offline.training.reporter import Reporter
from shortlist_engine.registry.instances import Instance
from shortlist_engine.snapshots import Fitted
from shortlist_engine.snapshots.state import checked, spilled


class Job(NamedTuple):
    instance: Instance
    chosen: Mapping[str, object]  # settings that the config leaves open
    previous: Previous | None = None


@dataclass(frozen=True)
class Fit:
    job: Job
    state: State
    notes: dict[str, object]
    seconds: float

    def component(self) -> Component:
        return self.job.instance.plugin.cls(self.state, self.job.instance.settings(self.job.chosen))

    def record(self) -> Fitted:
        instance, chosen, _ = self.job
        return Fitted(
            role=instance.plugin.role,
            plugin=instance.plugin.cls.name,
            package=instance.plugin.package,
            version=instance.plugin.version,
            settings=instance.settings(chosen).model_dump(mode="json"),
            chosen=sorted(chosen),
            notes=self.notes,
            seconds=round(self.seconds, 2),
        )


class _Task(NamedTuple):
    job: Job
    examples: Examples | None
    run: Run


@dataclass(frozen=True, eq=False)
class _Shared:
    """The data, in the form that an executor hands to its workers."""

    data: Dataset

    def __call__(self) -> Dataset:
        return self.data


class Fitter:
    def __init__(self, config: TrainingConfig, reporter: Reporter) -> None:
        self.seed, self.threads, self.reporter = config.seed, config.threads or cores(), reporter
        self._executor = executors.cluster(config.ray) if config.ray else executors.Threads(1)
        self._shards = config.shards
        self._shared: _Shared | None = None

    def fit(
        self, jobs: Sequence[Job], data: Dataset, examples: Examples | None = None, trial: bool = False
    ) -> list[Fit]:
        """Rankers take `examples`."""
        if not jobs:
            return []
        if self._shared is None or self._shared.data is not data:
            self._shared = _Shared(data)
        fits: list[Fit] = []

        def task(job: Job) -> _Task:
            progress = partial(self.reporter.progress, job.instance.name)
            progress(0)
            run = Run(
                self.seed, self.threads, job.previous, trial, progress, {}, self._shards, mapped.release
            )
            return _Task(job._replace(previous=None), examples, self._executor.adapt(run))

        def waiting() -> None:
            self.reporter.progress("on Ray", len(fits) / len(jobs))

        # A task holds no more than a shard. With several, a fit runs here, and sends out only its blocks.
        whole = (self._shards or len(data.events.items) / mapped.SHARD) <= 1
        executor = self._executor if whole else executors.Threads(1)
        done = executor.map(_fit_one, self._shared, map(task, jobs), waiting)
        for job, fit in zip(jobs, done, strict=True):
            fits.append(replace(fit, job=job._replace(previous=None)))  # callers know a job by its identity
        return fits


def _fit_one(data: Dataset, task: _Task) -> Fit:
    job, examples, run = task
    instance, started = job.instance, perf_counter()
    mapped.release()
    inputs = (data,) if examples is None else (data, examples)
    try:
        state = instance.plugin.cls.fit(*inputs, instance.settings(job.chosen), run)
    except InvalidInput as error:
        raise InvalidInput(f"{instance.name}: {error}") from None
    except (ShortlistError, MemoryError):
        raise
    except Exception as error:
        raise PluginFailed(f"{instance.name} failed to train: {type(error).__name__}: {error}") from error
    try:
        if not isinstance(state, dict):
            raise ValueError("fit must return a dict")
        mapped.release()
        return Fit(job, spilled(checked(state)), checked(run.notes, "notes"), perf_counter() - started)
    except ValueError as error:
        raise PluginFailed(f"{instance.name} was not published: its {error}; check its settings") from None
