"""One snapshot in service: its model, kept up to date with the store."""

import math
import threading
from collections import OrderedDict

from shortlist_engine import limits
from shortlist_engine.api import Query
from shortlist_engine.data.records import UserChanges
from shortlist_engine.errors import Unavailable
from shortlist_engine.pipeline.context import RequestContext
from shortlist_engine.pipeline.history import NOTHING_NEW, UserState, query_for
from shortlist_engine.pipeline.model import Model
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.snapshots import Snapshot, check_origin
from shortlist_engine.store import Store

_STALE = "the store is unavailable, so this answer may be stale"
# A user with so many events is kept, so that their next call reads only what was written in between.
_LONG_HISTORY = 500
_KEPT_USERS = 64
_FIRST_USERS_A_STEP = 1_000


class Live:
    def __init__(self, snapshot: Snapshot, store: Store, registry: PluginRegistry) -> None:
        self.restores = store.restores()
        check_origin(snapshot.manifest, store)
        self.snapshot, self._store = snapshot, store
        # The catalogue's changes were read up to `_followed`, and there are none from there to `_checked`.
        self._trained = self._followed = self._checked = snapshot.manifest.sequence
        self._lock = threading.Lock()
        self._model = Model.restore(snapshot, registry)
        self._untouched = UserState(self._trained)
        self._kept: OrderedDict[str, UserState] = OrderedDict()
        # New items whose first users are still to count, latest last.
        self._waiting: dict[str, list[str]] = {}
        self._ration = math.inf

    @property
    def model(self) -> Model:
        """With the writes that have been followed so far. `read` waits for all of them."""
        return self._model

    def read(self, user: str) -> RequestContext:
        """The model and the user, with every write that was acknowledged before this call."""
        limits.check("the length of the user id", len(user), limits.ID_LENGTH)
        try:
            # Until the first write, the cheapest question is whether there has been one.
            if self._checked == self._trained and self._store.sequence() <= self._trained:
                return RequestContext(self._model, self._untouched)
            state, changes = self._look_up(user, self._checked)
            if changes.sequence > self._checked:
                self._check(changes)
        except Unavailable:
            return RequestContext(self._model, NOTHING_NEW, [_STALE])
        model = self._model
        state = state.plus(model, user, changes)
        if state.timeline and len(state.timeline.events.items) >= _LONG_HISTORY:
            self._keep(user, state)
        return RequestContext(model, state)

    def catch_up(self) -> None:
        """For a server to call often. It follows the store, so that a caller seldom has to.

        From then on a flood of events on new items moves them a few at a time, here, and holds up no caller.
        """
        with self._lock:
            if self._waiting or self._store.sequence() > self._followed:
                self._follow(backlog=True)
            self._ration = _FIRST_USERS_A_STEP

    def _look_up(self, user: str, checked: int | None = None) -> tuple[UserState, UserChanges]:
        """What is known of a user, and what was written after that."""
        state = self._kept.get(user, self._untouched)
        changes = self._store.fresh(user, state.sequence, checked)
        if changes.reset and state is not self._untouched:
            self._kept.pop(user, None)
            return self._untouched, self._store.fresh(user, self._trained, checked)
        return state, changes

    def _keep(self, user: str, state: UserState) -> None:
        self._kept[user] = state
        if len(self._kept) > _KEPT_USERS:
            self._kept.popitem(last=False)

    def _check(self, changes: UserChanges) -> None:
        """Bring the catalogue up to `changes`. Events on items that the snapshot has leave it as it is."""
        row_of = self.snapshot.data.catalogue.ids.find
        unchanged = changes.named is not None and all(row_of(item) >= 0 for item in changes.named)
        with self._lock:
            if changes.sequence <= self._checked:
                return
            if unchanged:
                self._checked = changes.sequence
            else:
                self._follow(backlog=False)

    def _follow(self, backlog: bool) -> None:
        changes = self._store.catalogue_changes(self._trained, self._followed)
        for item, users in reversed(changes.first_users.items()):
            self._waiting.pop(item, None)
            self._waiting[item] = users
        due: dict[str, list[str]] = {}
        ration = self._ration
        while ration > 0 and self._waiting and (backlog or len(due) < len(changes.first_users)):
            item, users = self._waiting.popitem()
            due[item], ration = users, ration - len(users)
        self._model = self._model.updated(changes._replace(first_users=due), self._query_of)
        self._followed = self._checked = changes.sequence

    def _query_of(self, model: Model, user: str) -> Query:
        state, changes = self._look_up(user)
        return query_for(model, user, state.plus(model, user, changes))
