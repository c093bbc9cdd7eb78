"""Prometheus metrics. Workers write them to mapped files in one folder, and the supervisor serves the sum."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from time import time

from grpc import StatusCode
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from shortlist_engine.store import Event, Written
from shortlist_engine.store.slates import Totals

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """Every label comes from the protos or the config, so that no caller can add a series."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"shortlist_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(f"shortlist_{name}", meaning, labels, registry=registry, buckets=_BUCKETS)

        self._calls = cache(counter("calls", "Calls that ended.", "rpc", "code").labels)
        self._seconds = cache(histogram("call_seconds", "Time in the handler.", "rpc").labels)
        self._stages = cache(histogram("stage_seconds", "Time by stage.", "stage", "plugin").labels)
        self._answers = cache(counter("answers", "Slates served.", "pipeline").labels)
        self._fallbacks = cache(counter("fallbacks", "Slates that were a fallback.", "pipeline").labels)
        self._events = counter("events", "Events stored.")
        self._dropped = counter("dropped_slates", "Slates that could not be logged.")
        self._unmatched = counter("unmatched_events", "Events that name no logged slate.")
        self._attributed = {
            "clicked_slates": counter("clicks", "Slates that were clicked.", "pipeline"),
            "purchases": counter("purchases", "Purchases that name a slate.", "pipeline"),
        }
        self._problems = self._gauge("problem", "1 while it lasts.", "kind")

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
        self._events.inc(written.stored)

    def count_attributed(self, added: Totals) -> None:
        for key, amount in added.daily.items():
            if key.measure in self._attributed:
                self._attributed[key.measure].labels(key.pipeline).inc(amount)
            elif key.measure == "unmatched_events":
                self._unmatched.inc(amount)

    def count_dropped_slate(self) -> None:
        self._dropped.inc()

    def see_problems(self, lasting: Mapping[str, bool]) -> None:
        for kind, lasts in lasting.items():
            self._problems.labels(kind).set(lasts)

    def see_snapshot(self, created: float) -> None:
        self._age.set(time() - created)

    @cached_property
    def _age(self) -> Gauge:
        """Made on first use, since an age of 0 would say that a model is fresh when there is none."""
        return self._gauge("snapshot_age_seconds", "Since its training.")

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(
            f"shortlist_{name}", meaning, labels, registry=self.registry, multiprocess_mode="livemax"
        )
