"""Users whose attributes are alike: the neighbours of someone who has no history."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from shortlist_engine.api import Column, Dataset, Floats, Query, Rows, State
from shortlist_plugins.generators.matcher import Matcher
from shortlist_plugins.generators.similarity import Similarity, indexed

_SIMILARITY = Similarity(similarity="cosine", rarity=0.2)
_KNOTS = 9


class Lookalikes:
    """Cosine over a feature for each label, and for each of a number's quantiles: near numbers share one."""

    def __init__(self, state: State) -> None:
        self._attributes = state["attributes"]
        self._matcher = Matcher(state["index"], _SIMILARITY)

    @staticmethod
    def fit(data: Dataset, names: list[str] | None) -> State:
        attributes: State = {}
        parts, width = [sp.csr_array((data.n_users, 0), dtype=np.float32)], 0
        for name, column in data.user_attributes.items():
            if column.kind != "vector" and column.present().any() and (names is None or name in names):
                coding, features = _features(column)
                attributes[name] = {"first": width, **coding}
                parts.append(features)
                width += features.shape[1]
        # A neighbour who likes nothing has nothing to offer.
        active = sp.diags_array(np.diff(data.sequences.indptr) > 0, dtype=np.float32)
        matrix = sp.csr_array(active @ sp.hstack(parts, "csr"), dtype=np.float32)
        return {"attributes": attributes, "index": indexed(matrix, _SIMILARITY)}

    def nearest(self, query: Query, k: int, effort: int) -> tuple[Rows, Floats]:
        features = {
            coding["first"] + feature: share
            for name, coding in self._attributes.items()
            for feature, share in _encoded(query.attributes.get(name), coding).items()
        }
        columns, shares = np.array(list(features), np.int32), np.array(list(features.values()), np.float32)
        return self._matcher.nearest(columns, shares, query.user, k, effort)


def _features(column: Column) -> tuple[State, sp.csr_array]:
    if column.labelled:
        return {"labels": column.labels}, column.values
    users = np.flatnonzero(column.present()).astype(np.int32)
    numbers = column.values[users]
    quantiles = np.quantile(numbers, np.linspace(0, 1, _KNOTS), method="nearest")
    knots = np.unique([0.0, 1.0] if column.kind == "boolean" else quantiles)
    features, shares = _between(numbers, knots)
    shape = len(column.values), len(knots) + 1
    return {"knots": knots}, sp.csr_array((shares, (np.tile(users, 2), features)), shape)


def _between(numbers: Any, knots: NDArray[np.float64]) -> tuple[Rows, Floats]:
    """(2 · numbers,) the knots below, then those above; and each number's share in them."""
    below, past = np.divmod(np.interp(numbers, knots, np.arange(len(knots))), 1)
    return np.append(below, below + 1).astype(np.int32), np.sqrt(np.append(1 - past, past), dtype=np.float32)


def _encoded(value: Any, coding: State) -> dict[int, float]:
    if "labels" in coding:
        labels = [
            label for label in (value if isinstance(value, list) else [value]) if isinstance(label, str)
        ]
        return {row: 1 for row in coding["labels"].rows(labels).tolist() if row >= 0}
    if isinstance(value, int | float) and math.isfinite(value):
        return dict(zip(*_between(value, coding["knots"]), strict=True))
    return {}
