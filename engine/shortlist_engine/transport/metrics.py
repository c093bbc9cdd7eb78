"""Prometheus metrics. Workers write them to mapped files in one folder, and the supervisor serves the sum."""

from collections import Counter as Tally
from collections.abc import Mapping, Sequence
from functools import cache
from time import time
from typing import Any

from grpc import StatusCode
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from shortlist_engine.serving.engine import Engine
from shortlist_engine.store import Event, Written

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """Every label comes from the protos or the config, so that no caller can add a series."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.registry = registry = CollectorRegistry()

        def series(kind: Any, name: str, meaning: str, *labels: str, **more: Any) -> Any:
            metric = kind(f"shortlist_{name}", meaning, labels, registry=registry, **more)
            return cache(metric.labels) if labels else metric

        self._calls = series(Counter, "calls", "Calls that ended.", "rpc", "code")
        self._seconds = series(Histogram, "call_seconds", "Time in the handler.", "rpc", buckets=_BUCKETS)
        self._stages = series(
            Histogram, "stage_seconds", "Time by stage.", "stage", "plugin", buckets=_BUCKETS
        )
        self._answers = series(Counter, "answers", "Answers given.", "pipeline")
        self._fallbacks = series(Counter, "fallbacks", "Answers that were a fallback.", "pipeline")
        self._events = series(Counter, "events", "Events stored.")
        self._clicks = series(Counter, "clicks", "Events of interest that name an answer.", "pipeline")
        self._problems = series(Gauge, "problem", "1 while it lasts.", "kind", multiprocess_mode="livemax")
        # Made on first use, since an age of 0 would say that a model is fresh when there is none.
        self._age = cache(
            lambda: series(Gauge, "snapshot_age_seconds", "Since its training.", multiprocess_mode="livemax")
        )

    def count_call(self, rpc: str, code: StatusCode, seconds: float | None = None) -> None:
        self._calls(rpc, code.name).inc()
        if seconds is not None:
            self._seconds(rpc).observe(seconds)

    def count_answer(self, pipeline: str, fallback: bool, timings: Sequence[tuple[str, str, float]]) -> None:
        self._answers(pipeline).inc()
        self._fallbacks(pipeline).inc(fallback)
        for stage, plugin, seconds in timings:
            self._stages(stage, plugin).observe(seconds)

    def count_events(self, events: Sequence[Event], written: Written) -> None:
        if not written.stored:
            return  # such as a retry
        self._events.inc(written.stored)
        led = [(event.recommendation_id, event.type or "") for event in events if event.recommendation_id]
        if not led or not self._engine.ready:
            return
        model = self._engine.live.read("").model
        meaning = model.histories.meaning
        clicks = Tally(id.rpartition(":")[0] for id, type in led if meaning.of(type).weight > 0)
        for pipeline in clicks.keys() & self._engine.planner.pipelines(model):
            # The store tells how many of a batch were new, and not which.
            self._clicks(pipeline).inc(clicks[pipeline] * written.stored / len(events))

    def see_problems(self, lasting: Mapping[str, bool]) -> None:
        for kind, lasts in lasting.items():
            self._problems(kind).set(lasts)

    def see_snapshot(self, created: float) -> None:
        self._age().set(time() - created)
