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
    unused = np.iinfo(np.int64).min
    # A key is the value's bits, flipped so that integers sort as the floats do, above the inverted row.
    heap = np.full(max(k, 1), unused)
    bits = values.view(np.int32)
    cell = np.empty(1, np.int32)
    as_float = cell.view(np.float32)
    bar, found = np.nextafter(np.float32(floor), np.float32(np.inf)), 0
    for start in range(0, len(values) if k else 0, 32):
        block = values[start : start + 32]
        hits = 0
        for i in range(len(block)):
            hits += block[i] >= bar
        if hits == 0:
            continue
        for i in range(start, start + len(block)):
            if not values[i] >= bar:
                continue
            item = items[i] if len(items) else i
            if len(allowed) and not allowed[item]:
                continue
            key = np.int64(bits[i] ^ ((bits[i] >> 31) & 0x7FFFFFFF)) << 32 | (0x7FFFFFFF - item)
            if key > heap[0]:
                _sift(heap, k, key)
                found += 1
                if found >= k:
                    cell[0] = (heap[0] >> 32) ^ ((heap[0] >> 63) & 0x7FFFFFFF)
                    bar = as_float[0]
    found = min(found, k)
    best, best_bits = np.empty(found, np.int32), np.empty(found, np.int32)
    for size in range(k, 0, -1):
        key = heap[0]
        _sift(heap, size - 1, heap[size - 1])
        if size <= found:
            best[size - 1] = 0x7FFFFFFF - (key & 0xFFFFFFFF)
            best_bits[size - 1] = (key >> 32) ^ ((key >> 63) & 0x7FFFFFFF)
    return best, best_bits.view(np.float32)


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
    while slots[at] != item and slots[at] >= 0:
        at = (at + 1) & mask
    return at
