"""What rankers know of a candidate. Training and serving both come through `FeatureBuilder.of`.

A name is `group` or `group:form`; explanations add up the forms of a group.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from shortlist_engine.api import Dataset, Floats, Generator, Rows, empty_slots, find_slot, kernel
from shortlist_engine.pipeline.score_cache import ScoreCache
from shortlist_engine.pipeline.signals import Signal, View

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
        # Each signal's rows of scores: first those for new items, in both forms, then those for repeats.
        self._rows: dict[Signal, slice] = {}
        self.sources: list[Signal] = []  # of each of the first columns
        self._count, scores, names = 0, 0, []
        for signal in sorted(signals, key=lambda signal: signal.of_repeats):
            details = generators[signal.generator].details if signal.view is View.DETAILS else ()
            own = [f"{signal}:{each}" for each in details] or [str(signal)]
            self._rows[signal], scores = slice(scores, scores + len(own)), scores + len(own)
            names += own if signal.of_repeats else [name + form for name in own for form in _FORMS]
            self.sources += [signal] * (len(names) - len(self.sources))
            self._count += len(own) * (not signal.of_repeats)
        self.names = (*names, *_OF_THE_ITEM, *_OF_THE_PAIR)
        groups = (signal._replace(of_repeats=False) for signal in signals)
        self.signals = {str(signal): signal for signal in groups}  # by the name of their group

    def of(self, cache: ScoreCache, items: Rows) -> Floats:
        """(items, names). A new item's features do not depend on which repeats are among the candidates."""
        query, history = cache.query, cache.query.history
        past = history.items, history.takes, history.ignored
        out, new, repeats = _plain(len(self.names), items, self._items, query.items, query.weights, *past)
        scores, new_items = np.empty((self._count, len(new)), np.float32), items[new]
        for signal, rows in self._rows.items():
            if not signal.of_repeats:
                scores[rows] = cache.at(signal, new_items)
            elif len(repeats):
                columns = slice(rows.start + self._count, rows.stop + self._count)
                out[repeats, columns] = np.atleast_2d(cache.at(signal, items[repeats])).T
        _add_scores(out, new, scores)
        return out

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
) -> tuple[Floats, Rows, Rows]:
    """The matrix with its last ten columns filled, and the positions of the new items and of the repeats."""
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

    out, new, count = np.zeros((len(items), width), np.float32), np.empty(len(items), np.int32), 0
    for i, item in enumerate(items):
        row, known = out[i, width - 10 :], table[min(item, newest)]
        for column in range(4):
            row[column] = known[column]
        row[4], row[5], row[6] = known[0] - popularity / mass, known[2] - age / mass, length
        at = find_slot(slots, item)
        if slots[at] >= 0:
            row[9] = np.log1p(ignored[places[at]])
            if takes[places[at]]:
                row[7], row[8] = np.log1p(takes[places[at]]), 1 / np.sqrt(len(past) - places[at])
                new[len(items) - 1 - (i - count)] = i
                continue
        new[count] = i
        count += 1
    return out, new[:count], new[count:]


@kernel
def _add_scores(out: Floats, positions: Rows, scores: Floats) -> None:
    """Write each row of `scores` into two columns of `out`, one for each of `_FORMS`."""
    n = len(positions)
    for row in range(len(scores)):
        values, mean, square = scores[row], 0.0, 0.0
        for i in range(n):
            mean += values[i] / n
            square += np.float64(values[i]) ** 2 / n
        spread = np.sqrt(max(square - mean * mean, 0)) + 1e-5 * abs(mean) + 1e-30
        for i in range(n):
            out[positions[i], 2 * row] = values[i]
            out[positions[i], 2 * row + 1] = (values[i] - mean) / spread
