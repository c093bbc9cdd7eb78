"""One snapshot in service, and the owner of all that has happened since it was trained.

A user's own writes and the catalogue count in the very next call. Everyone's events follow close behind.
"""

import math
import threading
from contextvars import ContextVar
from time import monotonic

from shortlist_engine import limits
from shortlist_engine.api import Query
from shortlist_engine.data.records import UserChanges
from shortlist_engine.errors import Unavailable
from shortlist_engine.pipeline.context import RequestContext
from shortlist_engine.pipeline.history import UserState, query_for
from shortlist_engine.pipeline.model import Model
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.serving import feed
from shortlist_engine.serving.allowance import Allowance
from shortlist_engine.serving.recent_users import RecentUsers
from shortlist_engine.snapshots import Snapshot, check_origin
from shortlist_engine.store import Store

_STALE = "the store is unavailable, so this answer may be stale"
_FIRST_USERS_A_STEP = 1_000  # on new items, so that a flood of events on them holds up no caller
_FEW_WRITES = 100  # a request that finds so few new ones passes them on itself
# The shares of the time that requests may spend on that, and on telling the generators of changed items.
_FEED_SHARE, _CATALOGUE_SHARE = 0.15, 0.01
_INFORM_SECONDS = 0.7  # past that share, the background tells them so often
_PATIENCE_SECONDS = 0.05  # for another thread that is passing events on

# When the present call's request had arrived, by `time.monotonic`. A server sets it for each call.
arrival: ContextVar[float] = ContextVar("arrival", default=math.inf)


class Live:
    def __init__(self, snapshot: Snapshot, store: Store, registry: PluginRegistry) -> None:
        self.restores = store.restores()
        check_origin(snapshot.manifest, store)
        self.snapshot, self._store = snapshot, store
        self._trained = snapshot.manifest.sequence
        self._model = Model.restore(snapshot, registry)
        self._untouched = UserState(self._trained)
        self._recent = RecentUsers()
        self._removals, self._removals_lock = store.removals_after(self._trained), threading.Lock()

        self._catalogue_lock = threading.Lock()
        # The catalogue's changes were read up to `_followed`, and there are none from there to `_checked`.
        self._followed = self._checked = self._trained
        self._followed_at = self._informed_at = 0.0
        self._waiting: dict[str, list[str]] = {}  # new items whose first users are yet to count, latest last
        self._informing = Allowance(_CATALOGUE_SHARE, burst=5.0)
        self._placed: dict[str, int] = {}  # how many users each new item was placed by

        self._feed_lock = threading.Lock()
        self._fed = self._trained
        self._watched = False  # whether `catch_up` is being called
        self._feeding = Allowance(_FEED_SHARE, burst=0.5)

    @property
    def model(self) -> Model:
        """With the writes that have been followed so far. `read` waits for those to the catalogue."""
        return self._model

    def read(self, user: str) -> RequestContext:
        """The model and the user, with every write to either that was acknowledged before this call came."""
        limits.check("the length of the user id", len(user), limits.ID_LENGTH)
        try:
            # Until the first write, the cheapest question is whether there has been one.
            if self._checked == self._trained and self._store.sequence() <= self._trained:
                return RequestContext(self._model, self._untouched)
            checked = self._checked
            state, changes = self._look_up(user, checked)
            # Calls that queued together share one look at the catalogue.
            if changes.sequence > self._checked and (changes.events or arrival.get() >= self._followed_at):
                self._check(changes)
            behind = changes.sequence - self._fed
            if behind > 0 and (not self._watched or (behind <= _FEW_WRITES and self._feeding.is_left())):
                self._feed(changes.sequence, checked if changes.named == [] else None)
        except Unavailable:
            # What the snapshot holds of a user who has since been erased must stay unused.
            return RequestContext(self._model, UserState(reset=user in self._removals), [_STALE])
        model = self._model
        state = state.plus(model, user, changes)
        if state.timeline:
            self._recent.keep(user, state)
        return RequestContext(model, state)

    def catch_up(self) -> None:
        """For a server to call often. It follows the store, so that a caller seldom has to."""
        self._watched, sequence = True, self._store.sequence()
        if sequence > self._removals.sequence:
            self.follow_removals()
        with self._catalogue_lock:
            if self._waiting or self._model.untold or sequence > self._followed:
                self._follow(backlog=True)
        if sequence > self._fed:
            self._feed(sequence)

    def follow_removals(self) -> None:
        """Learn who has been erased, for as long as the store can still tell."""
        with self._removals_lock:
            known, self._removals = self._removals, self._store.removals_after(self._removals)
            if self._removals.digests is not known.digests:
                self._recent.clear()

    def _look_up(self, user: str, checked: int | None = None) -> tuple[UserState, UserChanges]:
        """What is known of a user, and what was written after that."""
        state = self._recent.get(user, self._untouched)
        changes = self._store.fresh(user, state.sequence, checked)
        if changes.reset and state is not self._untouched:
            self._recent.drop(user)
            return self._untouched, self._store.fresh(user, self._trained, checked)
        return state, changes

    def _check(self, changes: UserChanges) -> None:
        """Bring the catalogue up to `changes`. Events on items that the snapshot has leave it as it is."""
        row_of = self.snapshot.data.catalogue.ids.find
        unchanged = changes.named is not None and all(row_of(item) >= 0 for item in changes.named)
        unchanged &= not changes.items_written
        with self._catalogue_lock:
            if changes.sequence <= self._checked:
                return
            if unchanged:
                self._checked = changes.sequence
            else:
                self._follow(backlog=not self._watched)

    def _follow(self, backlog: bool) -> None:
        started, changes = monotonic(), self._store.catalogue_changes(self._trained, self._followed)
        written, news = {item.id for item in changes.items}, 0
        for item, users in reversed(changes.first_users.items()):
            # An item is placed again when its users have grown by half, so all its placings cost little.
            if item in written or not (placed := self._placed.get(item, 0)) <= len(users) < 1.5 * placed:
                self._waiting.pop(item, None)
                self._waiting[item], self._placed[item], news = users, len(users), news + 1
        due: dict[str, list[str]] = {}
        ration = _FIRST_USERS_A_STEP
        while ration > 0 and self._waiting and (backlog or len(due) < news):
            item, users = self._waiting.popitem()
            due[item], ration = users, ration - len(users)
        model = self._model.updated(changes._replace(first_users=due), self._query_of)
        overdue = not self._watched or (backlog and started > self._informed_at + _INFORM_SECONDS)
        if model.untold and (overdue or self._informing.is_left()):
            with self._informing.spent():
                model, self._informed_at = model.informed(), started
        self._model = model
        self._followed = self._checked = changes.sequence
        self._followed_at = started

    def _feed(self, newest: int, none_after: int | None = None) -> None:
        """Pass everyone's latest events to the live generators, unless another thread is long at it.

        none_after: no event was written between that and `newest`.
        """
        if not self._feed_lock.acquire(timeout=_PATIENCE_SECONDS):
            return
        try:
            if self._fed >= (newest if none_after is None else none_after):
                self._fed = max(self._fed, newest)
                return
            with self._feeding.spent():
                batch = feed.news(self._store, self._fed, newest)
                if batch.sequence > self._checked:  # so that the catalogue holds the items that they name
                    with self._catalogue_lock:
                        self._follow(backlog=not self._watched)
                feed.feed(self._model, batch)
            self._fed = batch.sequence
        finally:
            self._feed_lock.release()

    def _query_of(self, model: Model, user: str) -> Query:
        state, changes = self._look_up(user)
        return query_for(model, user, state.plus(model, user, changes))
