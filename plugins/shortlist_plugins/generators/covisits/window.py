"""Everyone's latest events in a ring, and the walks along it. Events may be appended during a walk.

Each step of a walk waits for memory, so many walks take their steps together.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.api import Floats, Rows, empty_slots, exp2, find_slot, kernel, log

Numbers = NDArray[np.int64]
Doubles = NDArray[np.float64]

_F = np.float32
_PEOPLE = 50  # the latest on an item, beyond whom no walk goes
_PEERS = 30  # the latest on a candidate
_BACKWARDS = 0.6  # what came before an item counts this much beside what came after
_SHRINK = 3.0  # people or events, so that a few make no strong neighbour
_SAME_ITEM, _PERSON, _EVENTS, _SECOND = range(4)
_ITEM, _BEFORE, _AFTER = range(3)


class Window(NamedTuple):
    """A ring of events. Event n is at n % size, and a link is the number of events to go forward, or 0."""

    # (size, 4) the link to the item's event before; the user's hash; their count; the time, modulo 2³²
    takers: Rows
    steps: Rows  # (size, 3) the item, and the links to the user's events before and after
    by_item: Numbers  # (items,) each item's latest event, or -1
    by_user: Numbers  # (2 · size,) the latest event of the users with each hash
    kept: int  # how many events; the size is the next power of two
    entered: int  # how many events have
    now: float

    @classmethod
    def empty(cls, kept: int) -> "Window":
        size = 1 << (kept - 1).bit_length()
        takers, steps = np.zeros((size, 4), np.int32), np.zeros((size, 3), np.int32)
        return cls(takers, steps, np.empty(0, np.int64), np.full(2 * size, -1), kept, 0, -np.inf)


@kernel
def append(window: Window, users: Numbers, items: Rows, times: Doubles, late: float) -> tuple[int, float]:
    """Leaves out old history, which would push recent events out, and a user's repeats of their last item."""
    takers, steps, by_item, by_user, kept, count, now = window
    ring = len(takers) - 1
    for user, item, moment in zip(users, items, times):  # noqa: B905
        slot, person, oldest = user & (len(by_user) - 1), (user ^ user >> 32) & 0x7FFFFFFF, count - kept + 1
        before, same = by_user[slot], by_item[item]
        known = before >= max(oldest, 0) and takers[before & ring, _PERSON] == person
        if moment < now - late or (known and steps[before & ring, _ITEM] == item):
            continue
        if same >= max(oldest, 0) and takers[same & ring, _PERSON] == person:  # it takes that one's place
            same = same + takers[same & ring, _SAME_ITEM] if takers[same & ring, _SAME_ITEM] else -1
        taker, step = takers[count & ring], steps[count & ring]
        taker[_EVENTS] = takers[before & ring, _EVENTS] + 1 if known else 1
        taker[_SAME_ITEM] = same - count if same >= max(oldest, 0) else 0
        taker[_PERSON], taker[_SECOND] = person, np.int64(moment)
        step[_ITEM], step[_BEFORE], step[_AFTER] = item, before - count if known else 0, 0
        if known:
            steps[before & ring, _AFTER] = count - before
        by_user[slot] = by_item[item] = count
        now, count = max(now, moment), count + 1
    return count, now


@kernel
def _follow(window: Window, links: Rows, column: int, events: Numbers, reached: Numbers) -> bool:
    """Take one step from each of the events. -1 is the end of a walk. False if all have ended."""
    ring, oldest, any_left = len(links) - 1, max(window.entered - window.kept, 0), False
    for i in range(len(events)):
        link = links[np.uint64(events[i] & ring), column]
        left = (events[i] >= 0) & (link != 0) & (events[i] + link >= oldest)
        reached[i], any_left = (events[i] + link + 1) * left - 1, any_left | left
    return any_left


@kernel
def _latest(window: Window, items: Rows, most: int) -> Numbers:
    """(up to `most`, items) each item's latest events, then -1."""
    events, oldest = np.empty((most, len(items)), np.int64), max(window.entered - window.kept, 0)
    for i, item in enumerate(items):
        event = window.by_item[item] if item < len(window.by_item) else -1
        events[0, i] = event if event >= oldest else -1
    for depth in range(1, most):
        if not _follow(window, window.takers, _SAME_ITEM, events[depth - 1], events[depth]):
            return events[:depth]
    return events


@kernel
def _decay(now: float, second: np.int32, half_life: float) -> np.float32:
    return exp2(np.minimum(_F(np.int32(second - np.int32(np.int64(now)))), _F(0)) * _F(1 / half_life))


@kernel
def _visits(window: Window, items: Rows, weights: Floats, half_life: float) -> tuple[Numbers, Rows, Floats]:
    """An event for each of the items' latest people, with its item and what it weighs."""
    latest, ring, count = _latest(window, items, _PEOPLE), len(window.takers) - 1, 0
    events, taken = np.empty(latest.size, np.int64), np.empty(latest.size, np.int32)
    values, people = np.empty(latest.size, np.float32), np.empty(64, np.int32)
    for i, item in enumerate(items):
        first, people[:] = count, -1
        for event in latest[:, i]:
            if event < 0:
                break
            person, met = window.takers[event & ring, _PERSON], False
            for other in range(64):
                met |= people[other] == person
            people[count - first], events[count], taken[count] = person, event, item
            values[count] = _decay(window.now, window.takers[event & ring, _SECOND], half_life)
            count += not met
        share = weights[i] / (_SHRINK + values[first:count].sum())
        for visit in range(first, count):
            values[visit] *= share
    return events[:count], taken[:count], values[:count]


@kernel
def covisits(
    window: Window, items: Rows, weights: Floats, half_life: float, reach: int
) -> tuple[Rows, Floats]:
    """Items, and what each co-visit adds. A person counts once for a pair."""
    events, taken, values = _visits(window, items, weights, half_life)
    steps, ring, count, found = window.steps, len(window.steps) - 1, len(events), 0
    near, fresh = np.empty((2 * reach, count), np.int32), np.empty(count, np.int32)
    others, shares = np.empty(near.size + 1, np.int32), np.empty(near.size + 1, np.float32)
    reached = np.empty_like(events)
    for row in range(2 * reach):
        backwards, distance = row >= reach, row % reach + 1
        _follow(
            window, steps, _BEFORE if backwards else _AFTER, events if distance == 1 else reached, reached
        )
        own, share = near[row], _F((_BACKWARDS if backwards else 1) / np.sqrt(distance))
        for i in range(count):
            own[i] = steps[np.uint64(reached[i] & ring), _ITEM] | reached[i] >> 63
        for i in range(count):
            fresh[i] = (own[i] >= 0) & (own[i] < len(window.by_item)) & (own[i] != taken[i])
        for earlier in near[:row]:
            for i in range(count):
                fresh[i] &= own[i] != earlier[i]
        for i in range(count):
            others[np.uint32(found)], shares[np.uint32(found)] = own[i], share * values[i]
            found += fresh[i]
    return others[:found], shares[:found]


@kernel
def _shared(window: Window, history: Rows) -> tuple[Rows, Floats]:
    """A hash table of people, and for each Σ 1 / log(2 + people(i)) over the items i that they share."""
    latest, ring = _latest(window, history, _PEOPLE), len(window.takers) - 1
    slots = empty_slots(max(int(np.count_nonzero(latest >= 0)), 1024))
    shared, last = np.zeros(len(slots), np.float32), np.zeros(len(slots), np.uint8)
    met = np.empty(_PEOPLE, np.uint32)
    for i in range(len(history)):
        people = 0
        for event in latest[:, i]:
            if event < 0:
                break
            person = window.takers[np.uint64(event & ring), _PERSON]
            at = met[people] = np.uint32(find_slot(slots, person))
            people += last[at] != i + 1
            slots[at], last[at] = person, i + 1
        weight = 1 / log(2 + people)
        for at in met[:people]:
            shared[at] += weight
    return slots, shared


@kernel
def peers(window: Window, history: Rows, items: Rows, half_life: float) -> Floats:
    """(7, items) of each item's latest people: the sum and the mean of their likeness to the user, and the
    last one's; the decayed sums of it and of its cube; how active they are; and how many.

    likeness(v) = Σ 1 / log(2 + people(i)) over the history's items i that v took, over √(v's events + 3).
    The history has at most 255 items.
    """
    slots, shared = _shared(window, history)
    takers, ring, n = window.takers, len(window.takers) - 1, len(items)
    out, scale = np.zeros((7, n), np.float32), _F(1 / np.sqrt(len(history) + _SHRINK))
    total, mean, last, decayed, cubed, activity, people = (
        out[0],
        out[1],
        out[2],
        out[3],
        out[4],
        out[5],
        out[6],
    )
    likeness, spread, seconds = np.empty(n, np.float32), np.empty(n, np.float32), np.empty(n, np.int32)
    for depth, events in enumerate(_latest(window, items, _PEERS)):
        for i in range(n):
            at = np.uint64(events[i] & ring)
            likeness[i] = shared[np.uint32(find_slot(slots, takers[at, _PERSON]))]
            spread[i], seconds[i] = takers[at, _EVENTS], takers[at, _SECOND]
        for i in range(n):
            there = _F(events[i] >= 0)
            spread[i] = there / np.sqrt(spread[i] + _F(_SHRINK))
            likeness[i] *= scale * spread[i]
            people[i] += there
        for i in range(n):
            activity[i] += spread[i]
            total[i] += likeness[i]
        for i in range(n):
            recent = likeness[i] * _decay(window.now, seconds[i], half_life)
            decayed[i] += recent
            cubed[i] += recent * likeness[i] * likeness[i]
        for i in range(0 if depth else n):
            last[i] = likeness[i]
    for i in range(n):
        mean[i], activity[i] = total[i] / max(people[i], 1), activity[i] / max(people[i], 1)
        decayed[i], cubed[i], people[i] = log(decayed[i] + 1e-6), log(cubed[i] + 1e-9), log(1 + people[i])
    return out
