"""Fits single components, and checks what they return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from shortlist_engine.api import Dataset, Examples, Previous, Run, State
from shortlist_engine.config import TrainingConfig
from shortlist_engine.errors import InvalidInput, PluginFailed, ShortlistError
from shortlist_engine.kernels.run import cores
from shortlist_engine.offline.training.reporter import Reporter
from shortlist_engine.registry.instances import Instance
from shortlist_engine.snapshots import Fitted
from shortlist_engine.snapshots.state import checked


class Job(NamedTuple):
    instance: Instance
    chosen: Mapping[str, Any]  # settings that the config leaves open
    previous: Previous | None = None


@dataclass(frozen=True)
class Fit:
    job: Job
    state: State
    notes: dict[str, Any]
    seconds: float

    def component(self) -> Any:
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


class Fitter:
    def __init__(self, config: TrainingConfig, reporter: Reporter) -> None:
        self.seed, self.threads, self.reporter = config.seed, config.threads or cores(), reporter
        self._cluster = None
        if config.ray:
            from shortlist_engine.offline.cluster.fitting import Cluster

            self._cluster = Cluster(config, reporter)

    def fit(
        self, jobs: Sequence[Job], data: Dataset, examples: Examples | None = None, trial: bool = False
    ) -> list[Fit]:
        """Rankers take `examples`."""
        if self._cluster:
            return self._cluster.fit(jobs, data, examples, trial)
        fits = []
        for job in jobs:
            progress = partial(self.reporter.progress, job.instance.name)
            progress(0)
            fits.append(
                fit_one(job, data, examples, Run(self.seed, self.threads, job.previous, trial, progress))
            )
        return fits


def fit_one(job: Job, data: Dataset, examples: Examples | None, run: Run) -> Fit:
    instance, started = job.instance, perf_counter()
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
        return Fit(
            job._replace(previous=None), checked(state), checked(run.notes, "notes"), perf_counter() - started
        )
    except ValueError as error:
        raise PluginFailed(f"{instance.name} was not published: its {error}; check its settings") from None
