"""Array types, the `kernel` decorator, top-k selection, and a hash table for kernels."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from shortlist_engine.kernels.caching import KernelCache

Rows = NDArray[np.int32]
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

NO_ROWS: Rows = np.empty(0, np.int32)
NO_FLOATS: Floats = np.empty(0, np.float32)
_UNPLACED = np.iinfo(np.int64).min

_Function = TypeVar("_Function", bound=Callable[..., object])


def kernel(function: _Function) -> _Function:
    """Compile with numba: serial, without the GIL, and cached on disk.

    Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning. Indexes are not
    checked. Each new combination of argument types compiles again, so keep to `Rows` and `Floats`.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})(function)
    try:  # noqa: SIM105
        compiled._cache = KernelCache(function)  # type: ignore[attr-defined]
    except RuntimeError:
        pass  # No folder is writable, so each process compiles for itself.
    return cast(_Function, compiled)


@kernel
def _sift(heap: NDArray[np.int64], size: int, key: int | np.int64) -> None:
    """Replace the least key of a min-heap."""
    at, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = key


@kernel
def top_k(items: Rows, values: Floats, allowed: Mask, k: int, floor: float) -> tuple[Rows, Floats]:
    """The k allowed items with the highest values above `floor`: best first, ties to the lower row.

    `items` and `values` are (n,); an empty `items` stands for 0..n-1, and an empty `allowed` allows all.
    Other kernels may call it.
    """
    k = min(k, len(values))
    least = np.nextafter(np.float32(floor), np.float32(np.inf))
    # Start from a guess at the k-th value, and lower it only if a filter leaves too few above it.
    bar = max(_reached_by(values, k + k // 4 + 8), least)
    keys = _best_keys(items, values, allowed, k, bar)
    if len(keys) < k and bar > least:
        keys = _best_keys(items, values, allowed, k, least)
    best, bits = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    for i, key in enumerate(keys):
        best[i], bits[i] = 0x7FFFFFFF - (key & 0xFFFFFFFF), _ordered(key >> 32)
    return best, bits.view(np.float32)


@kernel
def best_first(values: Floats) -> Rows:
    """The positions of finite values from the highest down, ties to the earlier."""
    return top_k(np.empty(0, np.int32), values + np.float32(0), np.empty(0, np.bool_), len(values), -np.inf)[
        0
    ]


@kernel
def _ordered(bits: int | np.int64) -> int | np.int64:
    """A float's bits, flipped so that integers sort as the floats do; or back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@kernel
def _reached_by(values: Floats, count: int) -> np.float32:
    """A value that `count` of the values reach, and not many more; or −∞ where they are few."""
    lanes = 2 * count // 64 * 64 + 64
    if len(values) < 2 * lanes:
        return np.float32(-np.inf)
    highest = np.full(lanes, -np.inf, np.float32)  # of every lanes-th value
    for start in range(0, len(values) - lanes + 1, lanes):
        block = values[start : start + lanes]
        for i in range(lanes):
            highest[i] = block[i] if block[i] > highest[i] else highest[i]
    bits = highest.view(np.int32)
    for i in range(lanes):
        bits[i] = _ordered(bits[i])
    low = -(2**31)
    for shift in range(31, 15, -1):  # bisection, on the leading bits
        tried, reached = np.int32(low + (1 << shift)), np.int32(0)
        for i in range(lanes):
            reached = np.int32(reached + np.int32(bits[i] >= tried))
        low += int(reached >= count) << shift
    bits[0] = _ordered(low)
    return highest[0] if highest[0] > -np.inf else np.float32(-np.inf)


@kernel
def _best_keys(items: Rows, values: Floats, allowed: Mask, k: int, bar: np.float32) -> NDArray[np.int64]:
    """The k highest keys of values that reach the bar, descending. A key is a value and an inverted row."""
    keys, count, worst = np.empty(2 * k + 64, np.int64), 0, _UNPLACED
    bits, cell = values.view(np.int32), np.empty(1, np.int32)
    for start in range(0, len(values) if k else 0, 32):
        block, hits = values[start : start + 32], np.int32(0)
        for i in range(len(block)):
            hits = np.int32(hits + np.int32(block[i] >= bar))
        for i in range(start, start + len(block) if hits else 0):
            if values[i] >= bar:
                item = items[i] if len(items) else i
                keys[count] = np.int64(_ordered(bits[i])) << 32 | (0x7FFFFFFF - item)
                count += keys[count] > worst and (len(allowed) == 0 or allowed[item])
        if count + 32 > len(keys):
            _sort_highest(keys, count, k)
            count, worst, cell[0] = k, keys[k - 1], _ordered(keys[k - 1] >> 32)
            bar = cell.view(np.float32)[0]
    _sort_highest(keys, count, k)
    return keys[: min(count, k)]


@kernel
def _sort_highest(keys: NDArray[np.int64], count: int, k: int) -> None:
    """Put the k highest of the first `count` keys at the front, descending."""
    given = keys[:count].copy()
    if count <= 320:  # Counting those above each has no branches, and beats a heap up to here.
        keys[:count] = _UNPLACED
        for key in given:
            above = 0
            for i in range(count):
                above += given[i] > key
            while keys[above] != _UNPLACED:  # an item that is given twice
                above += 1
            keys[above] = key
        return
    heap = np.full(min(k, count), _UNPLACED)
    for key in given:
        if key > heap[0]:
            _sift(heap, len(heap), key)
    for size in range(len(heap), 0, -1):
        keys[size - 1] = heap[0]
        _sift(heap, size - 1, heap[size - 1])


@kernel
def empty_slots(keys: int) -> Rows:
    """A hash table for so many rows, all slots -1: a power of two, at most half full."""
    size = 2
    while size < 2 * keys:
        size *= 2
    return np.full(size, -1, np.int32)


@kernel
def find_slot(slots: Rows, item: int) -> int:
    """Where the item is, or would go."""
    mask = len(slots) - 1
    at = (item * 2654435761 >> 15) & mask
    while (slots[at] != item) & (slots[at] >= 0):  # as one branch, which is nearly always predicted
        at = (at + 1) & mask
    return at
