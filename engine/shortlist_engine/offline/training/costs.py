"""What a choice of sources and signals would cost each request, by what the generators say of themselves."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from shortlist_engine.api import Generator
from shortlist_engine.pipeline.signals import LATEST, Signal, View

# A `Cost` is for so long a history and so many candidates. Half of it is taken to grow with each.
_HISTORY, _CANDIDATES = 30, 150
# The engine's own work, in µs.
_CALL, _COLUMN, _CANDIDATE = 7.0, 0.5, 0.1
_WITH_REPEATS = 0.25  # the share of requests that are taken to allow repeats


@dataclass(frozen=True)
class Costs:
    generators: Mapping[str, Generator]
    history: float  # the mean length of a query's

    def of(self, depths: Mapping[str, int], signals: Collection[Signal], candidates: float) -> float:
        """In µs, beyond what any request costs."""
        total = _CANDIDATE * candidates
        scored: dict[tuple[str, int], float] = {}  # how often each is needed, by name and latest items
        for name, depth in depths.items():
            if depth:
                scored[name, 0] = 1.0
                total += _CALL + self.generators[name].cost.top * (0.5 + depth / 200)
        for signal in signals:
            own, latest = self.generators[signal.generator], self._latest(signal)
            share = _WITH_REPEATS if signal.of_repeats else 1.0
            scored[signal.generator, latest] = max(scored.get((signal.generator, latest), 0), share)
            work, columns = (
                (own.cost.detail, len(own.details)) if signal.view is View.DETAILS else (own.cost.at, 1)
            )
            work *= self._growth(own, latest) * (1 + candidates / _CANDIDATES) / 2
            total += share * (_CALL + 2 * _COLUMN * columns + work)
        for (name, latest), share in scored.items():
            own = self.generators[name]
            total += share * (_CALL + own.cost.score * self._growth(own, latest))
        return total

    def _latest(self, signal: Signal) -> int:
        """A view that holds most queries whole shares their work."""
        latest = LATEST.get(signal.view, 0)
        return latest if latest < self.history else 0

    def _growth(self, generator: Generator, latest: int) -> float:
        length = min(latest or self.history, 4 * _HISTORY)
        return (1 + length / _HISTORY) / 2 if generator.personal else 1.0
