"""Fits on Ray: a task for each component, which starts a task for each block that it maps over."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from shortlist_engine.api import Dataset, Examples, Run
from shortlist_engine.config import TrainingConfig
from shortlist_engine.kernels.run import cores
from shortlist_engine.offline.cluster import tasks
from shortlist_engine.offline.training.fitter import Fit, Job, fit_one
from shortlist_engine.offline.training.reporter import Reporter


class ClusterRun(Run):
    def map(self, function: Callable[..., Any], blocks: Iterable[tuple[Any, ...]], *shared: Any) -> list[Any]:
        rest = iter(blocks)
        if len(first := list(islice(rest, 2))) < 2:  # a lone block is not worth the trip
            return super().map(function, first, *shared)
        return tasks.spread(function, chain(first, rest), *shared)


class Cluster:
    def __init__(self, config: TrainingConfig, reporter: Reporter) -> None:
        tasks.connect(config)
        self._config, self._reporter = config, reporter
        self._data: Dataset | None = None
        self._sent: Any = None

    def fit(self, jobs: Sequence[Job], data: Dataset, examples: Examples | None, trial: bool) -> list[Fit]:
        if jobs and data is not self._data:  # a search fits on the same data many times
            self._data, self._sent = data, ray.put(data)
        fits: list[Fit] = []

        def waiting() -> None:
            self._reporter.progress("on Ray", len(fits) / len(jobs))

        labelled = ray.put(examples)
        started = (fit_component.remote(job, self._sent, labelled, self._config, trial) for job in jobs)
        for job, fit in zip(jobs, tasks.results(started, waiting), strict=True):
            fits.append(replace(fit, job=job._replace(previous=None)))  # callers know a job by its identity
        return fits


@ray.remote(max_retries=tasks.RETRIES, scheduling_strategy="SPREAD")
def fit_component(
    job: Job, data: Dataset, examples: Examples | None, config: TrainingConfig, trial: bool
) -> Fit:
    run = ClusterRun(config.seed, config.threads or cores(), tasks.own(job.previous), trial)
    with threadpool_limits(1, "blas"):
        return fit_one(job, tasks.own(data), tasks.own(examples), run)
