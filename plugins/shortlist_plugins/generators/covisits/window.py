"""Everyone's latest events in a ring, and the walks along it. Events may be appended during a walk."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.api import Floats, Rows, empty_slots, find_slot, kernel

Numbers = NDArray[np.int64]
Doubles = NDArray[np.float64]

_PEOPLE = 50  # the latest on an item, beyond whom no walk goes
_PEERS = 30  # the latest on a candidate
_BACKWARDS = 0.6  # what came before an item counts this much beside what came after
_SHRINK = 3.0  # people or events, so that a few make no strong neighbour
_ITEM, _BEFORE, _AFTER, _SAME_ITEM, _USER, _EVENTS = range(6)


class Window(NamedTuple):
    """A ring of events, each linked to its neighbours. Event n is at n % size, and a link is an n or -1."""

    # (size, 6) the item; the user's events before and after; the item's one before; the user; their count
    links: Numbers
    times: Doubles  # (size,)
    by_item: Numbers  # (items,) each item's latest event
    by_user: Numbers  # (2 · size,) the latest event of the users with each hash
    entered: int  # how many events have
    now: float

    @classmethod
    def empty(cls, size: int) -> "Window":
        return cls(
            np.zeros((size, 6), np.int64),
            np.zeros(size),
            np.empty(0, np.int64),
            np.full(2 * size, -1),
            0,
            -np.inf,
        )


@kernel
def append(
    users: Numbers,
    items: Rows,
    moments: Doubles,
    links: Numbers,
    times: Doubles,
    by_item: Numbers,
    by_user: Numbers,
    count: int,
    now: float,
    late: float,
) -> tuple[int, float]:
    """Leaves out old history, which would push recent events out, and a user's repeats of their last item."""
    size = len(links)
    for user, item, moment in zip(users, items, moments):  # noqa: B905
        slot = user % len(by_user)
        before = by_user[slot]
        if before <= max(count - size, -1) or links[before % size, _USER] != user:
            before = -1
        if moment < now - late or (before >= 0 and links[before % size, _ITEM] == item):
            continue
        now, row, same = max(now, moment), links[count % size], by_item[item]
        if same > max(count - size, -1) and links[same % size, _USER] == user:  # it takes that one's place
            same = links[same % size, _SAME_ITEM]
        row[_EVENTS] = links[before % size, _EVENTS] + 1 if before >= 0 else 1
        row[_ITEM], row[_BEFORE], row[_AFTER], row[_SAME_ITEM], row[_USER] = item, before, -1, same, user
        times[count % size] = moment
        if before >= 0:
            links[before % size, _AFTER] = count
        by_user[slot] = by_item[item] = count
        count += 1
    return count, now


@kernel
def covisits(
    items: Rows,
    weights: Floats,
    links: Numbers,
    times: Doubles,
    by_item: Numbers,
    count: int,
    now: float,
    half_life: float,
    reach: int,
) -> tuple[Rows, Floats]:
    """Items, and what each co-visit adds."""
    size, oldest, found = len(links), max(count - len(links), 0), 0
    others = np.empty(len(items) * _PEOPLE * 2 * reach, np.int32)
    values, people = np.empty(len(others), np.float32), np.empty(_PEOPLE, np.int64)
    for item, weight in zip(items, weights):  # noqa: B905
        event = by_item[item] if item < len(by_item) else -1
        first, total, met = found, _SHRINK, 0
        for _ in range(_PEOPLE):
            if event < oldest:
                break
            row = links[event % size]
            if row[_USER] not in people[:met]:
                people[met], met = row[_USER], met + 1
                decay = np.exp2(min(times[event % size] - now, 0.0) / half_life)
                total, own = total + decay, found
                for way, share in ((_AFTER, 1.0), (_BEFORE, _BACKWARDS)):
                    near = row[way]
                    for distance in range(1, reach + 1):
                        if near < oldest:
                            break
                        other = links[near % size, _ITEM]
                        if other != item and other < len(by_item) and other not in others[own:found]:
                            others[found], values[found] = other, decay * share / np.sqrt(distance)
                            found += 1
                        near = links[near % size, way]
            event = row[_SAME_ITEM]
        values[first:found] *= weight / total
    return others[:found], values[:found]


@kernel
def peers(
    history: Rows,
    items: Rows,
    links: Numbers,
    times: Doubles,
    by_item: Numbers,
    count: int,
    now: float,
    half_life: float,
) -> Floats:
    """(7, items) of each item's latest people: the sum and the mean of their likeness to the user, and the
    last one's; the decayed sums of it and of its cube; how active they are; and how many.

    likeness(v) = Σ 1 / log(2 + people(i)) over the history's items i that v took, over √(v's events + 3)
    """
    size, oldest = len(links), max(count - len(links), 0)
    slots = empty_slots(len(history) * _PEOPLE)
    shared, last = np.zeros(len(slots), np.float32), np.full(len(slots), -1, np.int32)
    met = np.empty(_PEOPLE, np.int64)
    for item in history:
        event, people = by_item[item] if item < len(by_item) else -1, 0
        for _ in range(_PEOPLE):
            if event < oldest:
                break
            key = links[event % size, _USER] & 0x7FFFFFFF
            at, event = find_slot(slots, key), links[event % size, _SAME_ITEM]
            if last[at] != item:
                slots[at], last[at], met[people] = key, item, at
                people += 1
        weight = 1 / np.log(2 + people)
        for person in range(people):
            shared[met[person]] += weight
    out, scale = np.zeros((7, len(items)), np.float32), 1 / np.sqrt(len(history) + _SHRINK)
    for place, item in enumerate(items):
        event, people = by_item[item] if item < len(by_item) else -1, 0
        total, decayed, cubed, activity = 0.0, 0.0, 0.0, 0.0
        while event >= oldest and people < _PEERS:
            row = links[event % size]
            spread = 1 / np.sqrt(row[_EVENTS] + _SHRINK)
            likeness = scale * spread * shared[find_slot(slots, row[_USER] & 0x7FFFFFFF)]
            if likeness:
                recent = likeness * np.exp2(min(times[event % size] - now, 0.0) / half_life)
                total, decayed, cubed = total + likeness, decayed + recent, cubed + recent * likeness**2
                if not people:
                    out[2, place] = likeness
            event, people, activity = row[_SAME_ITEM], people + 1, activity + spread
        out[0, place], out[1, place] = total, total / max(people, 1)
        out[3, place], out[4, place] = np.log(decayed + 1e-6), np.log(cubed + 1e-9)
        out[5, place], out[6, place] = activity / max(people, 1), np.log1p(people)
    return out
