"""What users took soon after an item: everyone, at training; or a query's neighbours, at request time."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import Floats, Rows, Run, Settings, kernel
from shortlist_plugins.shared.selection import strongest
from shortlist_plugins.shared.similarity import stacked


class SequenceWindow(Settings):
    window: int = Field(12, ge=1, le=200)
    """Where order matters, how many steps apart two items may be and still count."""
    distance_fade: float = Field(0.6, ge=0, le=4)
    """An item taken d steps later weighs d^-distance_fade."""
    backward: float = Field(0.2, ge=0, le=1)
    """An item taken earlier weighs this share of one taken as much later."""

    def curve(self) -> Floats:
        """(2 · window + 1,) the weight of each step from -window to window."""
        later = np.arange(1, self.window + 1) ** -self.distance_fade
        return np.concatenate([self.backward * later[::-1], [0], later], dtype=np.float32)


class Votes(NamedTuple):
    """A CSR matrix that may hold a cell twice. scipy's constructor would take longer than filling it."""

    data: Floats
    indices: Rows
    indptr: Rows
    shape: tuple[int, int]


def placed(sequences: sp.csr_array) -> sp.csr_array:
    """(items, users) where in the entries of `sequences` each user took each item."""
    places = np.arange(sequences.nnz, dtype=np.int32)
    return sp.csr_array((places, sequences.indices, sequences.indptr), sequences.shape).T.tocsr()


def successors(sequences: sp.csr_array, curve: Floats, scales: Floats, k: int, run: Run) -> sp.csr_array:
    """(items, items) each row's k highest of scales[j] · Σ curve(steps from i to j), summed over users."""
    by_item = placed(sequences)
    parts = (by_item[rows] for rows in run.blocks(by_item))
    blocks = [(part.indptr, part.indices, part.data) for part in parts]
    return stacked(
        run.map(_block, blocks, sequences.indptr, sequences.indices, curve, scales, k), len(scales)
    )


@kernel
def _block(
    starts: Rows, users: Rows, places: Rows, bounds: Rows, items: Rows, curve: Floats, scales: Floats, k: int
) -> tuple[Rows, Rows, Floats]:
    window, room = len(curve) // 2, 0
    lengths = np.empty(len(starts) - 1, np.int32)
    for row in range(len(lengths)):
        room += min(k, 2 * window * (starts[row + 1] - starts[row]))
    columns, values, end = np.empty(room, np.int32), np.empty(room, np.float32), 0
    sums, touched = np.zeros(len(scales), np.float32), np.empty(len(scales) + 1, np.int32)
    for row in range(len(lengths)):
        n = 0
        for take in range(starts[row], starts[row + 1]):
            user, place = users[take], places[take]
            for other in range(max(bounds[user], place - window), min(bounds[user + 1], place + window + 1)):
                item, weight = items[other], curve[other - place + window]
                touched[n] = item
                n += (sums[item] == 0) & (weight > 0)
                sums[item] += weight
        found = np.empty(n, np.float32)
        for j in range(n):
            found[j], sums[touched[j]] = sums[touched[j]] * scales[touched[j]], 0
        best, weights = strongest(touched[:n], found, k)
        lengths[row] = len(best)
        for j in range(len(best)):
            columns[end], values[end] = best[j], weights[j]
            end += 1
    return lengths, columns[:end], values[:end]


@kernel
def among(
    voters: Rows,
    weights: Floats,
    anchors: Rows,
    by_item: tuple[Rows, Rows, Rows],
    sequences: tuple[Rows, Rows, Floats],
    curve: Floats,
    effort: int,
    zeros: Floats,
) -> tuple[Floats, Rows, Rows]:
    """`Votes` (anchors, items) of Σ weights[v] · curve(steps from the anchor to j) · sequences[v, j].

    The matrices come as (indptr, indices, data), `by_item` from `placed`. Only the first `effort` users of an
    anchor are looked at. `zeros` is (users,), and is left so.
    """
    (starts, users, places), (bounds, items, strengths), window = by_item, sequences, len(curve) // 2
    for i, voter in enumerate(voters):
        zeros[voter] = weights[i]
    room = len(anchors) * len(voters) * len(curve)
    columns, values = np.empty(room, np.int32), np.empty(room, np.float32)
    ends = np.zeros(len(anchors) + 1, np.int32)
    takes, n = np.empty(len(voters) + 1, np.int32), 0
    for i, anchor in enumerate(anchors):
        found = 0
        if anchor < len(starts) - 1:
            for take in range(starts[anchor], min(starts[anchor + 1], starts[anchor] + effort)):
                takes[np.uint32(found)] = take
                found += zeros[np.uint32(users[np.uint32(take)])] > 0
        for take in takes[:found]:
            user, place = users[take], places[take]
            a, b = max(bounds[user], place - window), min(bounds[user + 1], place + window + 1)
            near, theirs, fade, weight = items[a:b], strengths[a:b], curve[a - place + window :], zeros[user]
            for j in range(len(near)):
                columns[np.uint32(n + j)], values[np.uint32(n + j)] = near[j], weight * fade[j] * theirs[j]
            n += len(near)
        ends[i + 1] = n
    for voter in voters:
        zeros[voter] = 0
    return values[:n], columns[:n], ends
