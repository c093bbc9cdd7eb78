"""What a plugin knows of whom it is recommending to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.data.event_log import EventLog
from shortlist_engine.data.events import Events, Selection
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS, Floats, Rows

_NO_EVENTS = Events(NO_ROWS, NO_ROWS, NO_ROWS, NO_FLOATS, NO_FLOATS, np.empty(0), NO_ROWS)


class History(NamedTuple):
    """What a user's events come to: one entry an item, least recent first. All arrays are (n,)."""

    items: Rows = NO_ROWS
    strengths: Floats = NO_FLOATS  # above 0: liked (1 is typical); -1: disliked; 0: only shown, or taken back
    ratings: Floats = NO_FLOATS  # the latest, or NaN
    times: NDArray[np.float64] = np.empty(0)  # of the latest event other than an impression, or NaN
    takes: Rows = NO_ROWS  # events other than impressions; an item with any counts as seen
    ignored: Rows = NO_ROWS  # impressions since the last take
    shown_at: NDArray[np.float64] = np.empty(0)  # the time of the latest impression, or NaN

    def select(self, which: Selection) -> History:
        """The entries at a slice, mask or list of positions."""
        return History._make([array[which] for array in self])


@dataclass(slots=True)
class Query:
    """A known user, a new user or a guest: all take this one form."""

    items: Rows = field(default_factory=lambda: NO_ROWS)  # (n,) liked items, each once, oldest first
    weights: Floats = field(default_factory=lambda: NO_FLOATS)  # (n,) strength, faded if order matters
    history: History = History()  # everything, with dislikes, ratings and impressions  # noqa: RUF009
    user: int = -1  # the user's row in the training data, or -1
    attributes: Mapping[str, Any] = field(default_factory=dict)  # the user's
    links: Rows = field(default_factory=lambda: NO_ROWS)  # rows of the users whom this one links to
    link_weights: Floats = field(default_factory=lambda: NO_FLOATS)
    context: Mapping[str, Any] = field(default_factory=dict)  # from the request
    seed: int = 0  # for anything random: the same for the same user, history and request seed
    now: float = np.nan  # the time that everyone's events have reached; NaN if none has a time
    log: EventLog | None = None

    @property
    def events(self) -> Events:
        """The events behind `history`, oldest first. Their `users` and `types` are not to be read."""
        return self.log.events if self.log else _NO_EVENTS

    @property
    def actions(self) -> Rows:
        """The `Action` of each of `events`."""
        return self.log.actions if self.log else NO_ROWS

    @property
    def seen(self) -> Rows:
        """The items that the user has done anything with."""
        return self.history.items[self.history.takes > 0]

    @property
    def finished(self) -> Rows:
        """The items that stay out unless repeats are allowed. Where there are purchases, a view is none."""
        return self.log.finished() if self.log and self.log.meaning.has_purchases else self.seen

    def with_items(self, items: Rows, weights: Floats) -> Query:
        """The same query with other liked items."""
        return Query(
            items,
            weights,
            self.history,
            self.user,
            self.attributes,
            self.links,
            self.link_weights,
            self.context,
            self.seed,
            self.now,
            self.log,
        )
