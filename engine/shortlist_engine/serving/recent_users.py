"""The users who have fresh events and called lately. Their next call reads only what was written between."""

import threading
from collections import OrderedDict

from shortlist_engine.pipeline.history import UserState

_EVENTS = 400_000  # in all, at about 60 bytes each
_OVERHEAD = 50  # of one user, in events


class RecentUsers:
    def __init__(self) -> None:
        self._states: OrderedDict[str, UserState] = OrderedDict()
        self.get = self._states.get
        self._size = 0
        self._lock = threading.Lock()

    def keep(self, user_id: str, state: UserState) -> None:
        """Those who called longest ago make room. The latest is kept, however long their history."""
        with self._lock:
            self._size += _size(state) - _size(self._states.pop(user_id, None))
            self._states[user_id] = state
            while self._size > _EVENTS and len(self._states) > 1:
                self._size -= _size(self._states.popitem(last=False)[1])

    def drop(self, user_id: str) -> None:
        with self._lock:
            self._size -= _size(self._states.pop(user_id, None))

    def clear(self) -> None:
        with self._lock:
            self._states.clear()
            self._size = 0


def _size(state: UserState | None) -> int:
    return _OVERHEAD + len(state.timeline.log.events.items) if state and state.timeline else 0
