"""Trial requests, which show whether a pipeline can answer. They do not count as serving."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from shortlist_engine.errors import NotReady, ShortlistError
from shortlist_engine.pipeline.plan import Planner
from shortlist_engine.pipeline.request import PipelineChoice, Request
from shortlist_engine.pipeline.run import recommend

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine

_RETRY_SECONDS = 10


def failing_pipelines(engine: Engine, planner: Planner, names: Iterable[str]) -> dict[str, str]:
    """Why each of these pipelines cannot answer a guest, if it cannot. This does not count as serving."""
    causes = {}
    for name in names:
        try:
            context, choice = engine.live.read(""), PipelineChoice(name)
            recommend(context, planner.plan(context.model, choice), Request(pipeline=choice))
        except ShortlistError as error:
            causes[name] = str(error)
    return causes


class DefaultTrial:
    """A worker is healthy only while its default pipeline answers."""

    def __init__(self, engine: Engine) -> None:
        self.passed = False
        self._engine = engine
        self._tried: tuple[object, ...] = ()
        self._cause = ""

    def look(self) -> None:
        """Try it after each change, and now and then while it fails. While it does, raise the cause."""
        engine, snapshot = self._engine, self._engine.snapshot
        if not snapshot:
            self.passed = False
            return
        now = (snapshot.manifest.id, engine.planner, self._cause and time.monotonic() // _RETRY_SECONDS)
        if now != self._tried:
            self._cause = failing_pipelines(engine, engine.planner, ["default"]).get("default", "")
            self._tried = now
        self.passed = not self._cause
        if self._cause:
            raise NotReady(f"the default pipeline cannot answer: {self._cause}")
