"""The kernel that scans the cells for one query."""

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.index.stored import Stored, slot_of
from shortlist_engine.kernels.arrays import NO_ROWS, Floats, Mask, Rows, _ordered, kernel, top_k
from shortlist_engine.kernels.lanes import LANES, code_dot, dot, inlined, prefetch, prefetch_rows

Codes = NDArray[np.int8]
_Code = NDArray[np.int16]
_Places = NDArray[np.uint32]
# The basis; the centres' codes; for each cell its code's scale, its spread and its first length; then
# `starts`, `items`, `lengths`, `codes` and `scales` as in `Cells`.
CellArrays = tuple[Floats, Codes, Floats, Rows, Rows, Floats, Codes, Floats]
Scan = tuple[CellArrays, float, int]  # with the effort, and how many items to find

_FIRST = 12  # the most promising cells go first, to raise the bar; after them the order hardly matters
_AHEAD = 3  # cells
_RUN = 32  # items that are scored between two rises of the bar
_UNUSED, _END = np.iinfo(np.int64).min, np.iinfo(np.int64).max


@kernel
def walk(scan: Scan, vector: Floats, allowed: Mask, stored: Stored, low: int, high: int) -> tuple[Rows, int]:
    """About the best allowed items, and how many were scored.

    One whose slot is not from low to high has since got a new vector, and is left out.
    """
    (basis, centres, cells, starts, items, lengths, codes, scales), effort, k = scan
    query, scale = _encode(basis, vector)
    reach, promise = _reach(centres, cells, query, np.float32(effort / scale))
    # Keys are a score's bits above its item. They ascend, and are padded so that `_insert` has no tail.
    best = np.full(-(-k // LANES) * LANES + 1, _END)
    best[:k] = _UNUSED
    places, scores = np.empty(_RUN, np.uint32), np.empty(_RUN, np.float32)
    bits, bar, scored = scores.view(np.int32), np.float32(-np.inf), 0

    turns = top_k(NO_ROWS.copy(), promise, allowed[:0], min(_FIRST, len(centres)), -np.inf)[0]
    for again in (True, False):
        for turn in range(-_AHEAD, len(turns)):
            if turn + _AHEAD < len(turns):
                start, stop = starts[turns[turn + _AHEAD]], starts[turns[turn + _AHEAD] + 1]
                prefetch_rows(codes, start, stop)
                for at in range(start, start + _RUN + 1, LANES):
                    prefetch(items, at)
                    prefetch(lengths, at)
                    prefetch(scales, at)
            if turn < 0:
                continue
            cell = turns[turn]
            promise[cell], start, stop = np.nan, starts[cell], starts[cell + 1]
            # Each step is a loop of its own, since a wrong guess at a branch costs more than a score does.
            while start < stop and lengths[start] * reach[cell] >= bar:
                end = min(start + _RUN, stop)
                count = _admit(items, lengths, start, end, reach[cell], bar, allowed, places)
                for i in range(_score(codes, scales, query, places, count, bar, scores)):
                    item = items[places[i]]
                    if low <= slot_of(stored, item, True) < high:
                        _insert(best, np.int64(_ordered(bits[i])) << 32 | np.int64(item))
                if best[0] != _UNUSED:
                    bits[0] = _ordered(best[0] >> 32)
                    bar = scores[0]
                start, scored = end, scored + count
        if again:
            turns = _reaching(promise, bar)
    found, count = np.empty(k, np.int32), 0
    for i in range(k):
        found[count] = best[i] & 0x7FFFFFFF
        count += best[i] != _UNUSED
    return found[:count], scored


@kernel
def _reach(centres: Codes, cells: Floats, query: _Code, effort: np.float32) -> tuple[Floats, Floats]:
    """For each cell, the most that an item of length 1 is expected to score, and that its longest is."""
    reach, promise = np.empty(len(centres), np.float32), np.empty(len(centres), np.float32)
    for cell in range(len(centres)):
        reach[cell] = code_dot(centres, cell, query)
    for cell in range(len(centres)):
        reach[cell] = max(reach[cell] * cells[0, cell] + effort * cells[1, cell], np.float32(0))
        promise[cell] = reach[cell] * cells[2, cell]
    return reach, promise


@inlined
def _admit(
    items: Rows,
    lengths: Floats,
    start: int,
    stop: int,
    reach: float,
    bar: np.float32,
    allowed: Mask,
    places: _Places,
) -> int:
    """List the places of the allowed items that are long enough, and count them."""
    count = 0
    for at in range(np.uint32(start), np.uint32(stop)):  # unsigned indexes never count from the end
        item, places[np.uint32(count)] = np.uint32(items[at]), at
        if item < len(allowed):
            count += allowed[item] & (lengths[at] * reach >= bar)
    return count


@inlined
def _score(
    codes: Codes, scales: Floats, query: _Code, places: _Places, count: int, bar: np.float32, scores: Floats
) -> int:
    """Keep the places that score above the bar, with their scores, and count them."""
    for i in range(count):
        scores[i] = code_dot(codes, np.int64(places[i]), query) * scales[places[i]]
    kept = 0
    for i in range(count):
        score = scores[i]
        places[np.uint32(kept)], scores[np.uint32(kept)] = places[i], score
        kept += score > bar
    return kept


@kernel
def _encode(basis: Floats, vector: Floats) -> tuple[_Code, float]:
    """The 12-bit code of basis · vector, and the scale that gives it length 1. The basis is triangular."""
    moved, square, peak = np.empty(len(vector), np.float32), 1e-80, 1e-40
    for first in range(0, len(moved), LANES):
        head = vector[: first + LANES]
        for i in range(first, len(head)):
            moved[i] = dot(basis, i, head)
            square += np.float64(moved[i]) * moved[i]
            peak = max(peak, abs(moved[i]))
    code = np.empty(len(moved), np.int16)
    for i in range(len(moved)):
        code[i] = np.rint(moved[i] * (2047 / peak))
    return code, peak / 2047 / np.sqrt(square)


@inlined
def _insert(keys: NDArray[np.int64], key: np.int64) -> None:
    """Put a key among ascending ones, and drop the least. With no branch to guess, it beats a heap."""
    for i in range(len(keys) - 1):
        keys[i] = min(max(keys[i], key), keys[i + 1])


@kernel
def _reaching(promise: Floats, bar: np.float32) -> Rows:
    cells, count = np.empty(len(promise), np.int32), 0
    for cell in range(len(promise)):
        cells[count] = cell
        count += promise[cell] >= bar
    return cells[:count]
