"""The rows most like a vector, found at request time from an inverted index and with bounded work."""

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import Floats, Rows, entries, kernel, scratch, top_k
from shortlist_plugins.shared.similarity import Index, IndexState, Measure, Similarity, measured, nearest


class NeighbourSearch:
    def __init__(self, index: IndexState, config: Similarity) -> None:
        """`index` is what `similarity.indexed` made with the same config."""
        self.index = Index(**index)
        self._measure = measured(config, self.index.weights)
        shape = len(self.index.weights), len(self.index.sizes)
        self._by_column = sp.csr_array((self.index.values, self.index.rows, self.index.starts), shape)

    def nearest(self, columns: Rows, values: Floats, own: int, k: int, effort: int) -> tuple[Rows, Floats]:
        """Up to k rows other than `own` and their similarities, from at most `effort` index entries."""
        sums = scratch.floats(len(self.index.sizes))
        return _search(columns, values, int(own), self.index, self._measure, k, effort, sums)

    def overlaps(self, columns: Rows, values: Floats, rows: Rows, effort: int) -> Floats:
        """(columns, rows) what each column added to the vector's match with each row, before dividing."""
        order, reach = _plan(columns, values, self.index.starts, self.index.weights, effort)
        read = order[reach > 0]
        overlaps = np.zeros((len(columns), len(rows)), np.float32)
        weights = values[read] * self.index.weights[columns[read]]
        overlaps[read] = entries(self._by_column, columns[read], rows) * weights[:, None]
        return overlaps


@kernel
def _search(
    columns: Rows, values: Floats, own: int, index: Index, measure: Measure, k: int, effort: int, sums: Floats
) -> tuple[Rows, Floats]:
    order, reach = _plan(columns, values, index.starts, index.weights, effort)
    return nearest(columns[order], values[order], reach, own, index, measure, k, sums)


@kernel
def _plan(columns: Rows, values: Floats, starts: Rows, weights: Floats, effort: int) -> tuple[Rows, Rows]:
    """The positions of the known columns, most telling first, and how many entries of each to read."""
    worth = np.zeros(len(columns), np.float32)
    for i, column in enumerate(columns):
        if column < len(weights) and starts[column + 1] > starts[column]:
            worth[i] = values[i] * weights[column] / np.sqrt(np.sqrt(starts[column + 1] - starts[column]))
    order, _ = top_k(columns[:0], worth, np.empty(0, np.bool_), len(columns), 0.0)
    reach = np.empty(len(order), np.int32)
    for i, at in enumerate(order):
        reach[i] = min(starts[columns[at] + 1] - starts[columns[at]], effort)
        effort -= reach[i]
    return order, reach
