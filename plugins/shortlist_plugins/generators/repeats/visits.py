"""A user's events as visits, and what those say of each of their items.

A visit is a basket or a session: events of one group, or with at most half an hour between them.
"""

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.api import DAY, Action, Floats, Rows, empty_slots, find_slot, kernel

Doubles = NDArray[np.float64]

_PAUSE = 1800.0
_VIEW, _CART, _PURCHASE = Action.VIEW.value, Action.CART.value, Action.PURCHASE.value

# The columns of `tally`. A visit counts for an item if it holds a purchase of it or, in data that has no
# purchases, any interest. SLOW and QUICK are such visits too, each counting less with every later visit,
# and FOCUS is like SLOW, but shares each visit among its events.
VISITS, SLOW, QUICK, FIRST_VISIT, LAST_VISIT, FIRST_TIME, LAST_TIME = range(7)
EVENTS, LAST_EVENT, SEEN_AT, VIEWS, LAST_VIEW, IN_CART, FOCUS = range(7, 14)
SLOW_DECAY, QUICK_DECAY = 0.93, 0.6


@kernel
def number_visits(actions: Rows, times: Doubles, groups: Rows, counted: int) -> Rows:
    """Each event's visit, from 1. Only events of the action `counted`, or of any if it is -1, start one."""
    visits, visit, last = np.empty(len(actions), np.int32), 0, -1
    for event, action in enumerate(actions):
        if action == counted or (counted < 0 and _VIEW <= action <= _PURCHASE):
            if last < 0:
                visit += 1
            elif groups[event] >= 0 and groups[last] >= 0:
                visit += groups[event] != groups[last]
            else:
                visit += times[event] - times[last] > _PAUSE or np.isnan(times[event]) != np.isnan(
                    times[last]
                )
            last = event
        visits[event] = visit
    return visits


@kernel
def places_in(own: Rows, items: Rows) -> Rows:
    """Where each of `items` is in `own`, which are distinct; or -1."""
    slots = empty_slots(2 * len(own))
    places, found = np.full(len(slots), -1, np.int32), np.empty(len(items), np.int32)
    for place, item in enumerate(own):
        at = find_slot(slots, item)
        slots[at], places[at] = item, place
    for i, item in enumerate(items):
        found[i] = places[find_slot(slots, item)]
    return found


@kernel
def tally(own: Rows, items: Rows, actions: Rows, times: Doubles, visits: Rows, counted: int) -> Doubles:
    """(own, columns) for one user's distinct items `own`, from their events."""
    places, table = places_in(own, items), np.zeros((len(own), FOCUS + 1))
    sizes = np.zeros(len(visits) + 1)
    for visit in visits:
        sizes[visit] += 1
    for event, action in enumerate(actions):
        if places[event] < 0 or not _VIEW <= action <= _PURCHASE:
            continue
        row, visit = table[places[event]], visits[event]
        row[EVENTS] += 1
        row[LAST_EVENT], row[SEEN_AT] = event + 1, times[event]
        if action == _VIEW:
            row[VIEWS] += 1
            row[LAST_VIEW] = event + 1
        elif action >= _CART:
            row[IN_CART] = action == _CART
        if (action == counted or counted < 0) and visit != row[LAST_VISIT]:
            if not row[VISITS]:
                row[FIRST_VISIT], row[FIRST_TIME] = visit, times[event]
            row[VISITS] += 1
            row[SLOW] += SLOW_DECAY ** (visits[-1] - visit)
            row[FOCUS] += SLOW_DECAY ** (visits[-1] - visit) / sizes[visit]
            row[QUICK] += QUICK_DECAY ** (visits[-1] - visit)
            row[LAST_VISIT], row[LAST_TIME] = visit, times[event]
    return table


@kernel
def repeat_counts(
    starts: Rows,
    own_items: Rows,
    bounds: Rows,
    items: Rows,
    actions: Rows,
    times: Doubles,
    groups: Rows,
    counted: int,
    n_items: int,
) -> Floats:
    """(4, items) over all users: the visits that repeated an item, and the visits that could have; then the
    days that those repeats took, and how many were timed. `starts` is where each user's `own_items` start,
    and `bounds` where their events do.
    """
    sums = np.zeros((4, n_items), np.float32)
    for user in range(len(bounds) - 1):
        own = slice(bounds[user], bounds[user + 1])
        visits = number_visits(actions[own], times[own], groups[own], counted)
        if len(visits) and visits[-1] > 1:
            distinct = own_items[starts[user] : starts[user + 1]]
            table = tally(distinct, items[own], actions[own], times[own], visits, counted)
            for place, item in enumerate(distinct):
                row = table[place]
                chances, span = visits[-1] - row[FIRST_VISIT], row[LAST_TIME] - row[FIRST_TIME]
                if row[VISITS] and chances:
                    weight = 1 / np.sqrt(chances)  # so that one regular does not speak for everyone
                    sums[0, item] += weight * (row[VISITS] - 1)
                    sums[1, item] += weight * chances
                if span > 0:
                    sums[2, item] += np.log1p(span / DAY / (row[VISITS] - 1))
                    sums[3, item] += 1
    return sums
