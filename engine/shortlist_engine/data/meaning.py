"""What events say about a user's taste. Training and requests both come through `condense`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.config import EventsConfig
from shortlist_engine.data.dataset import Events, Meaning
from shortlist_engine.data.query import History
from shortlist_engine.kernels.arrays import Floats, Rows, empty_slots, find_slot, kernel

_TYPES = {
    0.0: "impression impressions shown",
    2.0: "like favorite favourite bookmark save share wishlist cart add_to_cart addtocart add-to-cart",
    4.0: "purchase purchased buy order transaction",
    -1.0: "dislike disliked hide block not_interested thumbs_down downvote return refund",
}
WEIGHTS = {name: weight for weight, names in _TYPES.items() for name in names.split()}


def settle(events: Events, types: Sequence[str], config: EventsConfig) -> Meaning:
    """Fill in what the config leaves open from the events themselves."""
    weights = WEIGHTS | {name.lower(): weight for name, weight in config.weights.items()}
    each = np.array([weights.get(name, 1) for name in types])[events.types]
    valued = events.values > 0
    values, valued_types = events.values[valued], events.types[valued]
    bottom, top = _scale(events.ratings[~np.isnan(events.ratings)])
    return Meaning(
        weights=weights,
        usual_weight=float(np.median(each[each > 0])) if (each > 0).any() else 1.0,
        usual_values={types[t]: float(np.median(values[valued_types == t])) for t in np.unique(valued_types)},
        dislike_below=(bottom + top) / 2 if config.dislike_below is None else config.dislike_below,
        top_rating=top,
        mean_ratings=config.ratings == "mean",
    )


def _scale(ratings: Floats) -> tuple[float, float]:
    """The usual scale that holds the ratings, so that a file of fours and fives has no dislikes."""
    if not len(ratings):
        return 1, 5
    # A few slips, such as a 50 or a -1 among fives, must not change what every other rating means.
    low = float(np.quantile(ratings, 0.001, method="lower"))
    high = float(np.quantile(ratings, 0.999, method="higher"))
    if low < 0:
        return -max(high, -low), max(high, -low)
    low = float(ratings[ratings >= 0].min())
    top = next((top for top in (1, 5, 10, 20, 100) if high <= top), high)
    return (0 if top == 1 else min(low, 1)), top


def condense(events: Events, bounds: Rows, types: Sequence[str], meaning: Meaning) -> tuple[History, Rows]:
    """One entry for each user and item, and where each user's entries start.

    `bounds` is (users + 1,): where each user's events start.
    """
    *arrays, starts = _condense(
        bounds,
        events.items,
        events.types,
        events.ratings,
        events.values,
        events.times,
        np.array([meaning.weights.get(name, 1) for name in types], np.float64),
        np.array([meaning.usual_values.get(name, 1) for name in types], np.float64),
        meaning.usual_weight,
        float(meaning.dislike_below),
        float(meaning.top_rating),
        meaning.mean_ratings,
    )
    return History._make(arrays), starts


@kernel
def _places(bounds: Rows, items: Rows, types: Rows, weights: NDArray[np.float64]) -> tuple[Rows, Rows]:
    """Each event's entry. A user's entries are in the order of each item's latest take."""
    places, starts = np.empty(len(items), np.int32), np.zeros(len(bounds), np.int32)
    for user in range(len(bounds) - 1):
        first, last = bounds[user], bounds[user + 1]
        slots = empty_slots(last - first)
        latest = np.empty(len(slots), np.int32)
        for event in range(first, last):
            at = find_slot(slots, items[event])
            if slots[at] < 0 or weights[types[event]] != 0:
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
    event_times: NDArray[np.float64],
    weights: NDArray[np.float64],
    usual_values: NDArray[np.float64],
    usual_weight: float,
    dislike_below: float,
    top_rating: float,
    mean_ratings: bool,
) -> tuple[Any, ...]:
    """strength = log2(1 + Σ weight · value + the rating's grade), in usual units; or -1 for a dislike.

    A negative value is a return, whatever its type: it takes back its share of the sum.
    """
    places, starts = _places(bounds, event_items, types, weights)
    n = starts[-1]
    items, takes, ignored = np.empty(n, np.int32), np.zeros(n, np.int32), np.zeros(n, np.int32)
    strengths, ratings = np.zeros(n, np.float32), np.full(n, np.nan, np.float32)
    times, shown_at = np.full(n, np.nan), np.full(n, np.nan)
    amounts, rated, refused = np.zeros(n), np.zeros(n, np.int32), np.zeros(n, np.int32)
    taken, returned = np.zeros(n), np.zeros(n)
    for event, at in enumerate(places):
        items[at], weight = event_items[event], weights[types[event]]
        rating, value = event_ratings[event], values[event]
        if weight == 0:
            ignored[at] += 1
            shown_at[at] = event_times[event]
            continue
        takes[at] += 1
        ignored[at], times[at] = 0, event_times[event]
        if not np.isnan(rating):
            rated[at] = rated[at] + 1 if mean_ratings else 1
            ratings[at] = rating if rated[at] == 1 else ratings[at] + (rating - ratings[at]) / rated[at]
        if value < 0:
            returned[at] -= value
            continue
        if weight < 0:
            refused[at], amounts[at] = 1, 0
            continue
        # A mere view does not take a dislike back; a good rating or a stronger event does.
        if rating >= dislike_below or (weight > 1 and not value <= 0):
            refused[at] = 0
        if not np.isnan(value):
            taken[at] += value
            amounts[at] += weight / usual_weight * value / usual_values[types[event]]
        elif np.isnan(rating) or weight > 1:
            amounts[at] += weight / usual_weight
    for at in range(n):
        amount = (
            amounts[at] * (1 - returned[at] / max(taken[at], returned[at])) if returned[at] else amounts[at]
        )
        if ratings[at] >= dislike_below:
            amount += 0.5 + min((ratings[at] - dislike_below) / max(top_rating - dislike_below, 1e-9), 1.0)
        disliked = refused[at] or ratings[at] < dislike_below
        strengths[at] = -1 if disliked else min(np.log2(1 + amount), 20.0)
    return items, strengths, ratings, times, takes, ignored, shown_at, starts
