"""One user's raw events. Most requests never look at them, so they are found on first use."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from shortlist_engine.data.event_types import Action
from shortlist_engine.data.events import Events
from shortlist_engine.data.meaning import Meaning
from shortlist_engine.kernels.arrays import Floats, Rows, kernel

_IMPRESSION, _PURCHASE, _RETURN = Action.IMPRESSION.value, Action.PURCHASE.value, Action.RETURN.value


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
        return self._source.select(slice(*_span(self._source.users, self._user)))

    @cached_property
    def actions(self) -> Rows:
        return self.meaning.table(self.types).actions[self.events.types]

    def finished(self) -> Rows:
        """The items that were bought or rated, or are in the request's own history. Some come twice."""
        source, actions = self._source, self.meaning.table(self.types).actions
        first, last = (0, len(source.items)) if self._user is None else _span(source.users, self._user)
        return _finished(source.items, source.types, source.ratings, actions, first, last, self._inline)


@kernel
def _span(users: Rows, user: int) -> tuple[int, int]:
    return int(np.searchsorted(users, user)), int(np.searchsorted(users, user + 1))


@kernel
def _finished(
    items: Rows, types: Rows, ratings: Floats, actions: Rows, first: int, last: int, inline: int
) -> Rows:
    found, count = np.empty(last - first, np.int32), 0
    for event in range(first, last):
        action, found[count] = actions[types[event]], items[event]
        done = (action == _PURCHASE) | (action == _RETURN) | (not np.isnan(ratings[event]))
        count += done | ((event >= last - inline) & (action != _IMPRESSION))
    return found[:count]
