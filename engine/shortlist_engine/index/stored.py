"""Where each item's vector is kept, and the kernels that read it."""

import numpy as np

from shortlist_engine.kernels.arrays import Floats, Mask, Rows, empty_slots, find_slot, kernel
from shortlist_engine.kernels.lanes import dot, inlined, prefetch_rows

# The built vectors and the added ones; each item's slot, which is its row in the two end to end, or -1; and
# a hash table of the latest writes, which overrule those slots: its items, and their slots.
Stored = tuple[Floats, Floats, Rows, Rows, Rows]

_AHEAD = 8192  # bytes of vectors


@inlined
def slot_of(stored: Stored, item: int, indexed: bool) -> int:
    """An item's slot. Until a vector is written, knowing that the item is `indexed` saves the look-up."""
    _, added, slots, written, written_slots = stored
    if len(added):
        at = find_slot(written, item)
        if written[at] >= 0:
            return written_slots[at]
    elif indexed:
        return item
    return slots[item] if item < len(slots) else -1


@kernel
def slots_of(stored: Stored, items: Rows) -> Rows:
    slots = np.empty(len(items), np.int32)
    for i in range(len(items)):
        slots[i] = slot_of(stored, items[i], False)
    return slots


@kernel
def latest_writes(items: Rows, vectors: Floats, first: int) -> tuple[Rows, Rows]:
    """The hash table for vectors whose slots begin at `first`. An item's last vector counts."""
    written = empty_slots(len(items))
    slots = np.full(len(written), -1, np.int32)
    for i in range(len(items)):
        at = find_slot(written, items[i])
        written[at], slots[at] = items[i], -1
        for j in range(vectors.shape[1]):
            if vectors[i, j] != 0:
                slots[at] = first + i
                break
    return written, slots


@kernel
def dots(stored: Stored, items: Rows, query: Floats, allowed: Mask, missing: float) -> Floats:
    """query · each item's vector; `missing` if it has none or is not allowed. An empty mask allows all."""
    built, added = stored[0], stored[1]
    values, ahead = np.empty(len(items), np.float32), _AHEAD // built.strides[0] + 1
    for i in range(min(ahead, len(items))):
        prefetch_rows(built, items[i], items[i] + 1)
    slots = slots_of(stored, items)
    for i in range(len(items)):
        if i + ahead < len(items):
            prefetch_rows(built, items[i + ahead], items[i + ahead] + 1)
        item, slot = items[i], np.int64(slots[i])
        if slot < 0 or (len(allowed) and not (item < len(allowed) and allowed[item])):
            values[i] = missing
        elif slot < len(built):
            values[i] = dot(built, slot, query)
        else:
            values[i] = dot(added, slot - len(built), query)
    return values


@kernel
def take(stored: Stored, items: Rows) -> Floats:
    built, added = stored[0], stored[1]
    taken, ahead = np.empty((len(items), built.shape[1]), np.float32), _AHEAD // built.strides[0] + 1
    for i in range(min(ahead, len(items))):
        prefetch_rows(built, items[i], items[i] + 1)
    slots = slots_of(stored, items)
    for i in range(len(items)):
        if i + ahead < len(items):
            prefetch_rows(built, items[i + ahead], items[i + ahead] + 1)
        slot = slots[i]
        if 0 <= slot < len(built):
            for j in range(built.shape[1]):
                taken[i, j] = built[slot, j]
        else:
            for j in range(built.shape[1]):
                taken[i, j] = added[slot - len(built), j] if slot >= 0 else 0
    return taken
