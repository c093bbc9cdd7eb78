"""What rankers know of a candidate. Training and serving both come through `FeatureBuilder.of`.

A name is `group` or `group:form`; explanations add up the forms of a group.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.api import Dataset, Floats, Generator, Mask, Rows, empty_slots, find_slot, kernel, log
from shortlist_engine.pipeline.score_cache import ScoreCache
from shortlist_engine.pipeline.signals import LATEST, Reading, Signal, View

_FORMS = ("", ":standard")  # as it is, and in standard deviations from the candidates' mean
_OF_THE_ITEM = ("popularity", "trend", "item_age", "rating")
_OF_THE_PAIR = (
    "popularity:against_history",
    "item_age:against_history",
    "history_length",
    "repeat",
    "repeat:since",
    "ignored",
)


class FeatureBuilder:
    def __init__(
        self, data: Dataset, signals: Sequence[Signal], generators: Mapping[str, Generator], share: float
    ) -> None:
        """`share` scales counts to those that the rankers were taught with."""
        self._data, self._share = data, share
        self.sources: list[Signal] = []  # of each of the first columns
        self._of_new: list[Reading] = []
        self._of_repeats: list[Reading] = []
        names: list[str] = []
        # First the columns for new items, in both forms, then those for repeats.
        for signal in sorted(signals, key=lambda signal: signal.of_repeats):
            details = generators[signal.generator].details if signal.view is View.DETAILS else ()
            own = [f"{signal}:{each}" for each in details] or [str(signal)]
            readings = self._of_repeats if signal.of_repeats else self._of_new
            start = readings[-1].rows.stop if readings else 0
            rows = slice(start, start + len(own))
            readings.append(Reading(signal.generator, LATEST.get(signal.view, 0), rows, bool(details)))
            names += own if signal.of_repeats else [name + form for name in own for form in _FORMS]
            self.sources += [signal] * (len(names) - len(self.sources))
        self.names = (*names, *_OF_THE_ITEM, *_OF_THE_PAIR)
        groups = (signal._replace(of_repeats=False) for signal in signals)
        self.signals = {str(signal): signal for signal in groups}  # by the name of their group

    def of(self, cache: ScoreCache, items: Rows) -> Floats:
        """(items, names), stored by column. A new item's do not depend on which repeats are candidates."""
        query, history = cache.query, cache.query.history
        past = history.items, history.takes, history.ignored
        columns, new = _plain(len(self.names), items, self._items, query.items, query.weights, *past)
        if new is None:
            _add_scores(columns, None, cache.table(self._of_new, items))
            return columns.T
        places, repeats = new.nonzero()[0], (~new).nonzero()[0]
        _add_scores(columns, places, cache.table(self._of_new, items[places]))
        scores, end = cache.table(self._of_repeats, items[repeats]), len(self.sources)
        columns[end - len(scores) : end, repeats] = scores
        return columns.T

    def on_demand(self, cache: ScoreCache, items: Rows) -> Callable[[], Floats]:
        """`of`, worked out on the first call."""
        made: list[Floats] = []

        def features() -> Floats:
            if not made:
                made.append(self.of(cache, items))
            return made[0]

        return features

    @cached_property
    def _items(self) -> Floats:
        """(items + 1, 4) `_OF_THE_ITEM`. The last row stands for any item newer than the training."""
        data = self._data
        histories, catalogue = data.histories, data.catalogue

        def total(weights: np.ndarray) -> np.ndarray:
            return np.bincount(histories.items[weights], minlength=data.n_items + 1)

        liked = histories.strengths > 0
        popularity = total(liked)
        times = histories.times[:: len(liked) // 100_000 + 1]
        if not np.isnan(times).all():
            lately = histories.times >= np.nanquantile(times, 0.9)
        else:  # With no clock, an item is in vogue if histories end in it.
            lately = (
                np.repeat(data.starts[1:], np.diff(data.starts)) - np.arange(len(liked)) <= 3 * data.ordered
            )
        usual = (liked & lately).sum() / max(liked.sum(), 1)
        trend = np.log((total(liked & lately) + 2) / (popularity * usual + 2))
        ages = np.log1p(np.nan_to_num(np.append(catalogue.ages, 0)) / 86_400)
        # The share of takes that were not dislikes, pulled towards the whole catalogue's.
        disliked = histories.strengths < 0
        pleased = liked.sum() / max((liked | disliked).sum(), 1)
        rating = (popularity + 10 * pleased) / (popularity + total(disliked) + 10)
        return np.column_stack([np.log1p(popularity * self._share), trend, ages, rating]).astype(np.float32)


@kernel
def _plain(
    width: int,
    items: Rows,
    table: Floats,
    liked: Rows,
    weights: Floats,
    past: Rows,
    takes: Rows,
    ignored: Rows,
) -> tuple[Floats, Mask | None]:
    """(width, items) with the last ten rows filled; and which items are new to the user, unless all are."""
    newest = len(table) - 1
    popularity, age, mass = 0.0, 0.0, 1e-12
    for i, item in enumerate(liked):
        popularity += weights[i] * table[min(item, newest), 0]
        age += weights[i] * table[min(item, newest), 2]
        mass += weights[i]
    length = np.log1p(len(liked))

    slots = empty_slots(2 * len(past))
    places = np.empty(len(slots), np.int32)
    for i, item in enumerate(past):
        at = find_slot(slots, item)
        slots[at], places[at] = item, i

    out, new = np.zeros((width, len(items)), np.float32), np.ones(len(items), np.bool_)
    own = out[width - 10 :]
    for i, item in enumerate(items):
        for column in range(4):
            own[column, i] = table[min(item, newest), column]
    for i in range(len(items)):
        own[4, i], own[5, i], own[6, i] = own[0, i] - popularity / mass, own[2, i] - age / mass, length
    for i, item in enumerate(items):
        at = find_slot(slots, item)
        if slots[at] >= 0:
            own[9, i] = log(1 + ignored[places[at]])
            if takes[places[at]]:
                own[7, i], own[8, i] = log(1 + takes[places[at]]), 1 / np.sqrt(len(past) - places[at])
                new[i] = False
    return out, None if new.all() else new


@kernel
def _add_scores(out: Floats, places: NDArray[np.intp] | None, scores: Floats) -> None:
    """Write each row of `scores` into two rows of `out`, one for each of `_FORMS`, at `places` or at all."""
    n = scores.shape[1]
    for row in range(len(scores)):
        values, plain, standard = scores[row], out[2 * row], out[2 * row + 1]
        total, squares = 0.0, 0.0
        for i in range(n):
            value = np.float64(values[i])
            total, squares = total + value, squares + value * value
        mean = total / n
        scale = 1 / (np.sqrt(max(squares / n - mean * mean, 0)) + 1e-5 * abs(mean) + 1e-30)
        for i in range(n):
            at = i if places is None else places[i]
            plain[at], standard[at] = values[i], (values[i] - mean) * scale
