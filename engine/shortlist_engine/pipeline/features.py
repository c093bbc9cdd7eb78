"""What rankers know of a candidate. Training and serving both come through `Features.of`.

A name is `group` or `group:form`; explanations add up the forms of a group.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from shortlist_engine.api import Dataset, Floats, Rows, kernel
from shortlist_engine.api.arrays import empty_slots, find_slot
from shortlist_engine.pipeline.opinions import Opinions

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


class Features:
    def __init__(self, data: Dataset, signals: Sequence[str]) -> None:
        self._data, self.signals = data, tuple(signals)
        self.names = (*(signal + form for signal in signals for form in _FORMS), *_OF_THE_ITEM, *_OF_THE_PAIR)

    def of(self, opinions: Opinions, items: Rows) -> Floats:
        """(items, names)"""
        scores = np.empty((len(self.signals), len(items)), np.float32)
        for row, signal in enumerate(self.signals):
            scores[row] = opinions.at(signal, items)
        query, history = opinions.query, opinions.query.history
        return _assemble(
            scores,
            items,
            self._items,
            query.items,
            query.weights,
            history.items,
            history.takes,
            history.ignored,
        )

    @cached_property
    def _items(self) -> Floats:
        """(items + 1, 4) `_OF_THE_ITEM`. The last row stands for any item newer than the training."""
        data = self._data
        histories, catalogue = data.histories, data.catalogue

        def total(weights: np.ndarray) -> np.ndarray:
            return np.bincount(histories.items, weights, data.n_items + 1)

        liked = histories.strengths > 0
        popularity = total(liked)
        if not np.isnan(data.now):
            lately = histories.times >= np.nanquantile(histories.times[:: len(liked) // 100_000 + 1], 0.9)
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
        return np.column_stack([np.log1p(popularity), trend, ages, rating]).astype(np.float32)


@kernel
def _assemble(
    scores: Floats,
    items: Rows,
    table: Floats,
    liked: Rows,
    weights: Floats,
    past: Rows,
    takes: Rows,
    ignored: Rows,
) -> Floats:
    signals, n = scores.shape
    out = np.zeros((n, 2 * signals + 10), np.float32)
    newest = len(table) - 1
    popularity, age, mass = 0.0, 0.0, 1e-12
    for i, item in enumerate(liked):
        popularity += weights[i] * table[min(item, newest), 0]
        age += weights[i] * table[min(item, newest), 2]
        mass += weights[i]

    slots = empty_slots(2 * len(past))
    places = np.empty(len(slots), np.int32)
    for i, item in enumerate(past):
        at = find_slot(slots, item)
        slots[at], places[at] = item, i
    # A score for an item that is in the history says only that, so repeats have features of their own.
    new = np.ones(n, np.float32)
    for i, item in enumerate(items):
        row, known = out[i, 2 * signals :], table[min(item, newest)]
        for column in range(4):
            row[column] = known[column]
        row[4], row[5], row[6] = known[0] - popularity / mass, known[2] - age / mass, np.log1p(len(liked))
        at = find_slot(slots, item)
        if slots[at] >= 0:
            row[9] = np.log1p(ignored[places[at]])
            if takes[places[at]]:
                row[7], row[8], new[i] = np.log1p(takes[places[at]]), 1 / np.sqrt(len(past) - places[at]), 0

    count = max(new.sum(), 1)
    for signal in range(signals):
        values = scores[signal]
        top, mean, square = 1e-30, 0.0, 0.0
        for i in range(n):
            value = np.float64(values[i] * new[i])
            top, mean, square = max(top, abs(value)), mean + value, square + value * value
        mean /= count
        spread = 1 / (np.sqrt(max(square / count - mean * mean, 0)) + 1e-6 * top)
        for i in range(n):
            out[i, 2 * signal] = values[i] * new[i]
            out[i, 2 * signal + 1] = (values[i] - mean) * new[i] * spread
    return out
