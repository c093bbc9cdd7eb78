"""Cuts a pipeline down until each source and signal that is left pays for its time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from shortlist_engine.offline.training.costs import Costs
from shortlist_engine.offline.training.surrogate import Surrogate
from shortlist_engine.pipeline.signals import Signal

DEPTHS = (60, 40, 25, 10, 0)
_PRICES = (5e-5, 3e-5, 1.5e-5, 0.0)  # the share of the quality that a microsecond must buy
_MOST_LOST = 0.006  # of the quality, in all
_MOST_COST = 800.0  # µs, past which no lower price is taken


class Choice(NamedTuple):
    depths: tuple[int, ...]  # by source
    signals: frozenset[Signal]


class _Measure(NamedTuple):
    quality: float
    cost: float


class _Cut(NamedTuple):
    """Drop some signals, and take a source down to a depth."""

    signals: frozenset[Signal] = frozenset()
    source: int = 0
    depth: int = DEPTHS[0]

    def of(self, choice: Choice) -> Choice:
        depths = list(choice.depths)
        depths[self.source] = min(depths[self.source], self.depth)
        return Choice(tuple(depths), choice.signals - self.signals)


class Budget:
    def __init__(
        self,
        surrogate: Surrogate,
        costs: Costs,
        sources: Sequence[str],
        columns: Sequence[Signal],
        width: int,
    ) -> None:
        """`columns` gives the signal of each of the first of the `width` columns."""
        self._surrogate, self._costs, self._sources = surrogate, costs, sources
        self._columns, self._width = columns, width
        # What finds new items stays, though a replay may hold few of them.
        self._vital = [name for name in sources if costs.generators[name].cold_start]

    def choose(self) -> Choice:
        """Lower the price while much is lost beside what free time would choose, and the cost allows."""
        measure = self._measurer()
        least = measure(self._at_price(0.0, measure)).quality - _MOST_LOST
        chosen = self._at_price(_PRICES[0], measure)
        for price in _PRICES[1:]:
            if measure(chosen).quality >= least:
                break
            if measure(richer := self._at_price(price, measure)).cost > _MOST_COST:
                break
            chosen = richer
        return chosen

    def _at_price(self, price: float, measure: Callable[[Choice], _Measure]) -> Choice:
        """Make the cut whose saved time is worth most beyond the quality that it loses, while any is."""

        def gain(cut: _Cut) -> float:
            if (after := cut.of(choice)) == choice or not self._allowed(after):
                return 0.0
            lost, saved = np.subtract(measure(choice), measure(after))
            return float(price * saved - lost)

        choice = Choice((DEPTHS[0],) * len(self._sources), frozenset(self._columns))
        # A cut seldom gains more after another, so only the one that was best is measured again.
        for _ in range(2):
            gains = {cut: gain(cut) for cut in self._cuts()}
            while gains[cut := max(gains, key=gains.__getitem__)] > 0:
                if gains[cut] <= (now := gain(cut)):
                    choice, now = cut.of(choice), 0.0
                gains[cut] = now
        return choice

    def _measurer(self) -> Callable[[Choice], _Measure]:
        surrogate, own = self._surrogate, self._columns
        proposed = lru_cache(4)(surrogate.proposed)

        @lru_cache(4)
        def scores(signals: frozenset[Signal]) -> tuple[np.ndarray, int]:
            columns = np.array([at for at in range(self._width) if at >= len(own) or own[at] in signals])
            return surrogate.scores(columns), len(columns)

        @cache
        def measure(choice: Choice) -> _Measure:
            (values, width), pool = scores(choice.signals), proposed(choice.depths)
            depths = dict(zip(self._sources, choice.depths, strict=True))
            # In a fixed order, since the rounding of a sum depends on it.
            signals = [signal for signal in dict.fromkeys(own) if signal in choice.signals]
            cost = self._costs.of(depths, signals, surrogate.pool_size(pool))
            return _Measure(surrogate.quality(values, pool, width), cost)

        return measure

    def _cuts(self) -> Iterator[_Cut]:
        signals = dict.fromkeys(self._columns)
        for source in range(len(self._sources)):
            yield from (_Cut(source=source, depth=depth) for depth in DEPTHS[1:])
        yield from (_Cut(frozenset([signal])) for signal in signals)
        # A generator's work on a query is saved only when all that reads it goes.
        for name in dict.fromkeys(signal.generator for signal in signals):
            own = frozenset(signal for signal in signals if signal.generator == name)
            yield _Cut(own, self._sources.index(name), 0) if name in self._sources else _Cut(own)

    def _allowed(self, choice: Choice) -> bool:
        depths: Mapping[str, int] = dict(zip(self._sources, choice.depths, strict=True))
        kept = all(depths[name] and Signal(name) in choice.signals for name in self._vital)
        return kept and bool(choice.signals) and DEPTHS[0] in choice.depths
