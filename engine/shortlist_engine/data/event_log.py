"""One user's raw events. Most requests never look at them, so they are found on first use."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from shortlist_engine.data.event_types import Action
from shortlist_engine.data.events import Events
from shortlist_engine.data.meaning import Meaning
from shortlist_engine.kernels.arrays import Rows


class EventLog:
    def __init__(
        self, events: Events, types: Sequence[str], meaning: Meaning, user: int | None = None, inline: int = 0
    ) -> None:
        """`events` are one user's, or everyone's if `user` is given. The last `inline` are a request's."""
        self._source, self._user, self._inline = events, user, inline
        self.types, self.meaning = types, meaning

    @cached_property
    def events(self) -> Events:
        if self._user is None:
            return self._source
        bounds = self._source.users.searchsorted(np.array([self._user, self._user + 1], np.int32))
        return self._source.select(slice(*bounds.tolist()))

    @cached_property
    def actions(self) -> Rows:
        return self.meaning.table(self.types).actions[self.events.types]

    def finished(self) -> Rows:
        """The items that were bought or rated, or are in the request's own history. Some come twice."""
        events, actions = self.events, self.actions
        done = (actions == Action.PURCHASE) | (actions == Action.RETURN) | ~np.isnan(events.ratings)
        if self._inline:
            done[-self._inline :] |= actions[-self._inline :] != Action.IMPRESSION
        return events.items[done]
