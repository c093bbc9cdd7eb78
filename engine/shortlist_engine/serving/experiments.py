"""Splits users among an experiment's variants. It keeps no state, so all workers and replicas agree."""

import time
from bisect import bisect
from collections.abc import Collection, Iterator
from hashlib import blake2b
from itertools import accumulate
from typing import NamedTuple

from shortlist_engine import limits
from shortlist_engine.config import FILE
from shortlist_engine.config.experiments import ExperimentConfig, ExperimentsConfig
from shortlist_engine.errors import InvalidInput, unknown
from shortlist_engine.pipeline.request import PipelineChoice, Request

_PLACEMENT_LENGTH = 64


class Route(NamedTuple):
    """Which pipeline answers a request, and what the answer counts under."""

    choice: PipelineChoice
    label: str  # the pipeline's name in results and metrics
    experiment: str = ""  # its key
    variant: str = ""


class Experiment:
    def __init__(self, name: str, config: ExperimentConfig) -> None:
        self.name, self.config = name, config
        self.start, self.end = config.period
        # Other variants or shares move users between groups, so their counts start afresh under a new key.
        design = config.pipeline, config.variants, [round(share, 9) for share in config.split.values()]
        self.key = f"{name}:{blake2b(repr(design).encode(), digest_size=4).hexdigest()}"
        self._bounds = list(accumulate(config.split.values()))[:-1]
        self._routes = [
            Route(PipelineChoice(pipeline), pipeline, self.key, variant)
            for variant, pipeline in config.variants.items()
        ]

    def assign(self, user_id: str) -> Route:
        """The name is hashed too, so that one experiment's groups say nothing of another's."""
        digest = blake2b(f"{self.name} {user_id}".encode(), digest_size=6).digest()
        return self._routes[bisect(self._bounds, int.from_bytes(digest) / 2**48)]


class Experiments:
    def __init__(self, config: ExperimentsConfig, pipelines: Collection[str] | None = None) -> None:
        """One that names a pipeline outside `pipelines` is left out, as a whole group's calls would fail."""
        self._experiments: list[Experiment] = []
        self.problem: str | None = None
        for name, each in config.items():
            missing = {each.pipeline, *each.variants.values()}.difference(pipelines or ())
            if pipelines is not None and missing:
                self.problem = f"{FILE} [experiments.{name}]: {unknown('pipeline', min(missing), pipelines)}"
            else:
                self._experiments.append(Experiment(name, each))

    def __iter__(self) -> Iterator[Experiment]:
        return iter(self._experiments)

    def route(self, request: Request) -> Route:
        """A request is split only if it has an id to stick to, and takes its pipeline as it is."""
        limits.check("the length of the session id", len(request.session), limits.ID_LENGTH)
        limits.check("the length of the placement", len(request.placement), _PLACEMENT_LENGTH)
        if not request.placement.isprintable():
            raise InvalidInput("the placement holds a control character; give a plain name, such as 'home'")
        choice, user_id = request.pipeline, request.user or request.session
        name = choice.name or "default"
        if choice != PipelineChoice(choice.name):
            return Route(choice, f"{name}+overrides")
        for each in self._experiments:
            if each.config.pipeline == name and user_id and each.start <= time.time() < each.end:
                return each.assign(user_id)
        return Route(choice, name)
