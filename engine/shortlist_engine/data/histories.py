"""From a user's events to their history. Training and requests both come through `condense`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.data.event_types import Action
from shortlist_engine.data.events import Events, Times
from shortlist_engine.data.meaning import Meaning
from shortlist_engine.data.query import History
from shortlist_engine.kernels.arrays import Floats, Rows, empty_slots, find_slot, kernel

# Plain numbers, for the kernels.
_IMPRESSION, _PURCHASE = Action.IMPRESSION.value, Action.PURCHASE.value
_DISLIKE, _RETURN, _UNDO = Action.DISLIKE.value, Action.RETURN.value, Action.UNDO.value


def condense(events: Events, bounds: Rows, types: Sequence[str], meaning: Meaning) -> tuple[History, Rows]:
    """One entry for each user and item, and where each user's entries start.

    `bounds` is (users + 1,): where each user's events start.
    """
    events = cleaned(events, types, meaning)
    *arrays, starts = _condense(
        bounds,
        events.items,
        events.types,
        events.ratings,
        events.values,
        events.times,
        *meaning.table(types),
        float(meaning.usual_weight),
        float(meaning.dislike_below),
        float(meaning.top_rating),
        meaning.mean_ratings,
    )
    return History._make(arrays), starts


def cleaned(events: Events, types: Sequence[str], meaning: Meaning) -> Events:
    """The events with only ratings that are on the scale, and only values that are amounts."""
    ratings, values = _cleaned(
        events.types,
        events.ratings,
        events.values,
        meaning.table(types).usual_values,
        float(meaning.bottom_rating),
        float(meaning.top_rating),
        meaning.zero_is_unrated,
        meaning.negative_is_unrated,
        meaning.ratings_are_amounts,
    )
    return Events(events.users, events.items, events.types, ratings, values, events.times, events.groups)


@kernel
def _cleaned(
    types: Rows,
    given_ratings: Floats,
    given_values: Floats,
    usual_values: NDArray[np.float64],
    bottom: float,
    top: float,
    zero_is_unrated: bool,
    negative_is_unrated: bool,
    ratings_are_amounts: bool,
) -> tuple[Floats, Floats]:
    ratings, values = given_ratings.copy(), given_values.copy()
    for event, rating in enumerate(given_ratings):
        if ratings_are_amounts and np.isnan(values[event]):
            values[event] = rating
        unrated = (zero_is_unrated and rating == 0) or (negative_is_unrated and rating < 0)
        if ratings_are_amounts or unrated or rating > top:
            ratings[event] = np.nan
        elif rating < min(bottom, 0.0):  # off the scale, but plainly no praise
            ratings[event] = bottom
        if values[event] == 0 and np.isnan(usual_values[types[event]]):
            values[event] = np.nan
    return ratings, values


@kernel
def _makes_recent(action: int, value: float) -> bool:
    """Whether an event moves its item to the end of the history. Taking an item back must not."""
    return action != _IMPRESSION and action < _RETURN and not value < 0


@kernel
def _places(bounds: Rows, items: Rows, types: Rows, values: Floats, actions: Rows) -> tuple[Rows, Rows]:
    """Each event's entry. A user's entries are in the order of each item's latest interaction."""
    places, starts = np.empty(len(items), np.int32), np.zeros(len(bounds), np.int32)
    for user in range(len(bounds) - 1):
        first, last = bounds[user], bounds[user + 1]
        slots = empty_slots(last - first)
        latest = np.empty(len(slots), np.int32)
        for event in range(first, last):
            at = find_slot(slots, items[event])
            if slots[at] < 0 or _makes_recent(actions[types[event]], values[event]):
                slots[at], latest[at] = items[event], event
        count = starts[user]
        for event in range(first, last):
            if latest[find_slot(slots, items[event])] == event:
                places[event] = count
                count += 1
        for event in range(first, last):
            places[event] = places[latest[find_slot(slots, items[event])]]
        starts[user + 1] = count
    return places, starts


@kernel
def _condense(
    bounds: Rows,
    event_items: Rows,
    types: Rows,
    event_ratings: Floats,
    values: Floats,
    event_times: Times,
    actions: Rows,
    undoes: Rows,
    weights: NDArray[np.float64],
    usual_values: NDArray[np.float64],
    usual_weight: float,
    dislike_below: float,
    top_rating: float,
    mean_ratings: bool,
) -> tuple[Rows, Floats, Floats, Times, Rows, Rows, Times, Rows]:
    """strength = log2(1 + Σ weight · value + the rating's grade), in usual units; or -1 for a dislike.

    An undoing takes back its share of one action's part of the sum, and a return its share of the whole.
    """
    places, starts = _places(bounds, event_items, types, values, actions)
    n = starts[-1]
    items, takes, ignored = np.empty(n, np.int32), np.zeros(n, np.int32), np.zeros(n, np.int32)
    strengths, ratings = np.zeros(n, np.float32), np.full(n, np.nan, np.float32)
    times, shown_at = np.full(n, np.nan), np.full(n, np.nan)
    for user in range(len(bounds) - 1):
        size = starts[user + 1] - starts[user]
        # For each of this user's entries, by action: its part of the sum, and the quantity behind that.
        parts, quantities = np.zeros((size, _PURCHASE + 1)), np.zeros((size, _PURCHASE + 1))
        returned, rated, disliked = np.zeros(size), np.zeros(size), np.zeros(size, np.bool_)
        for event in range(bounds[user], bounds[user + 1]):
            at, kind, rating, value = places[event], types[event], event_ratings[event], values[event]
            own, action, weight = at - starts[user], actions[kind], weights[kind]
            items[at] = event_items[event]
            if action == _IMPRESSION:
                ignored[at] += 1
                shown_at[at] = event_times[event]
                continue
            if _makes_recent(action, value) or not takes[at]:
                takes[at] += 1
                ignored[at], times[at] = 0, event_times[event]
            if action == _UNDO:
                undone = undoes[kind]
                if undone == _DISLIKE:
                    disliked[own] = False
                else:
                    kept = (
                        1 - abs(value) / quantities[own, undone]
                        if 0 < abs(value) < quantities[own, undone]
                        else 0
                    )
                    parts[own, undone] *= kept
                    quantities[own, undone] *= kept
                continue
            if not np.isnan(rating):
                rated[own] = rated[own] + 1 if mean_ratings else 1
                ratings[at] = rating if rated[own] == 1 else ratings[at] + (rating - ratings[at]) / rated[own]
            if value < 0 or (action == _RETURN and value > 0):
                returned[own] += abs(value)
                continue
            if weight < 0:
                disliked[own] = True
                parts[own] = 0
                continue
            # A mere view does not take a dislike back; a good rating or a stronger event does.
            if rating >= dislike_below or (weight > 1 and value != 0):
                disliked[own] = False
            if not np.isnan(value):
                usual = 1.0 if np.isnan(usual_values[kind]) else usual_values[kind]
                parts[own, action] += weight / usual_weight * value / usual
                quantities[own, action] += value
            elif np.isnan(rating) or weight > 1:
                parts[own, action] += weight / usual_weight
                quantities[own, action] += action == _PURCHASE
        for own in range(size):
            at, amount = starts[user] + own, parts[own].sum()
            if returned[own]:
                bought = quantities[own, _PURCHASE] or quantities[own].sum()
                amount *= 1 - returned[own] / max(bought, returned[own])
            if ratings[at] >= dislike_below:
                amount += 0.5 + min(
                    (ratings[at] - dislike_below) / max(top_rating - dislike_below, 1e-9), 1.0
                )
            strengths[at] = (
                -1 if disliked[own] or ratings[at] < dislike_below else min(np.log2(1 + amount), 20.0)
            )
    return items, strengths, ratings, times, takes, ignored, shown_at, starts
