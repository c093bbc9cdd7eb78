"""What types and values mean, and whether there are purchases and a catalogue."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shortlist_engine.config import EventsConfig
from shortlist_engine.data.event_types import Action, recognised
from shortlist_engine.data.events import Events
from shortlist_engine.data.inference.poll import MINORITY, Poll, few_of
from shortlist_engine.data.inference.ratings import Scale, rating_scale
from shortlist_engine.data.meaning import Meaning
from shortlist_engine.errors import InvalidInput, quoted

if TYPE_CHECKING:
    from shortlist_engine.kernels.arrays import Mask, Rows


def settle(events: Events, types: Sequence[str], config: EventsConfig) -> Meaning:
    """Fill in what the config leaves open from the events, as they were stored."""
    for name, known in config.types.items():
        if not recognised(known):
            raise InvalidInput(
                f"events.types takes {quoted(name)} for {quoted(known)}, which is not a known type; "
                "use one such as view, like, cart, purchase, impression, dislike, return or unlike"
            )
    users = _people(events.users)
    if config.rating_scale:
        scale = Scale(*config.rating_scale, zero_is_unrated=config.rating_scale[0] > 0)
    else:
        scale = rating_scale(Poll.of(events.ratings, events.users), users, config.dislike_below is None)
    middle = (scale.bottom + scale.top) / 2
    meaning = Meaning(
        weights=config.weights,
        synonyms=config.types,
        usual_weight=1.0,
        usual_values={},
        dislike_below=middle if config.dislike_below is None else config.dislike_below,
        bottom_rating=scale.bottom,
        top_rating=scale.top,
        zero_is_unrated=scale.zero_is_unrated,
        negative_is_unrated=scale.negative_is_unrated,
        ratings_are_amounts=scale.amounts,
        mean_ratings=config.ratings == "mean",
    )
    if scale.amounts:
        events = events._replace(values=np.where(np.isnan(events.values), events.ratings, events.values))
    bought = (meaning.table(types).actions == Action.PURCHASE)[events.types]
    meaning = replace(meaning, has_purchases=_people(events.users[bought]) > few_of(users))
    return with_usual_units(meaning, events, types)


def with_usual_units(meaning: Meaning, events: Events, types: Sequence[str]) -> Meaning:
    """Measure the median weight and each type's median value, against which strengths are reckoned."""
    weights = meaning.table(types).weights
    interest = Poll.of(np.where(weights > 0, weights, np.nan)[events.types], events.users)
    few, usual_values = few_of(_people(events.users)), {}
    valued = events.values >= 0
    # A type with no more events than there may be strays needs no look.
    for row in np.flatnonzero(np.bincount(events.types[valued]) > few).tolist():
        chosen = valued & (events.types == row)
        values = Poll.of(events.values[chosen], events.users[chosen])
        amounts = values.values > 0
        # Some systems write 0 where there is no amount.
        if values.share(amounts) > MINORITY and values.people(amounts) > few:
            usual_values[types[row]] = values.where(amounts).median()
    return replace(meaning, usual_weight=interest.median() if interest else 1.0, usual_values=usual_values)


def has_catalogue(items: Rows, users: Rows, described: Mask, missing: Mask) -> bool:
    """Whether the catalogue describes the items of most events. One item is not yet a catalogue.

    `items` and `users` are (events,), and the masks (items,). An item in neither mask has no say.
    """
    votes = Poll.of(np.where(described, 1, np.where(missing, 0, np.nan))[items], users)
    return int(described.sum()) > 1 and votes.share(votes.values > 0) > 0.5


def _people(users: Rows) -> int:
    return int(np.count_nonzero(np.bincount(users)))
