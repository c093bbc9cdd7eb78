"""What a component is trained on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from shortlist_engine.data import mapped
from shortlist_engine.data.attributes import Attributes
from shortlist_engine.data.catalogue import Catalogue
from shortlist_engine.data.event_log import EventLog
from shortlist_engine.data.events import Events
from shortlist_engine.data.inference import time_scale
from shortlist_engine.data.meaning import Meaning
from shortlist_engine.data.query import History, Query
from shortlist_engine.data.strings import Strings
from shortlist_engine.kernels.arrays import Floats, Mask, Rows


@dataclass(frozen=True)
class Recency:
    """How a history becomes a query: the i-th latest liked item weighs its strength times i^-fade."""

    fade: float = 0.0  # 0 when order does not matter
    longest: int = 1000  # only so many of the latest liked items are used

    @cached_property
    def _curve(self) -> Floats:
        return (np.arange(self.longest, 0, -1) ** -float(self.fade)).astype(np.float32)

    def query(self, history: History) -> Query:
        liked = (history.strengths > 0).nonzero()[0][-self.longest :]
        weights = history.strengths[liked] * self._curve[self.longest - len(liked) :]
        return Query(history.items[liked], weights, history)


@dataclass(frozen=True)
class Dataset:
    """Users and items are rows from 0. Sparse matrices are CSR with int32 indices and float32 data."""

    catalogue: Catalogue
    user_ids: Strings
    user_attributes: Attributes
    events: Events  # stray ratings and dates are NaN, and no time is after `now`
    types: tuple[str, ...]  # event types by row; "" stands for none
    meaning: Meaning
    histories: History  # every user's, end to end
    starts: Rows  # (users + 1,) where each user's entries begin in `histories`
    user_links: sp.csr_array  # (users, users) weights, from row to column
    item_links: sp.csr_array  # (items, items)
    ordered: bool  # whether the order of a history says anything
    recency: Recency

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.catalogue)

    @cached_property
    def type_weights(self) -> Floats:
        """(types,) above 0: interest; 0: an impression or an undoing; below 0: a dislike or a return."""
        return self.meaning.table(self.types).weights.astype(np.float32)

    @property
    def type_actions(self) -> Rows:
        """(types,) the `Action` that each type is taken for."""
        return self.meaning.table(self.types).actions

    @cached_property
    def now(self) -> float:
        """The time of the newest event, from which decay is measured; NaN if no event has a time."""
        return float(np.fmax.reduce(self.events.times, initial=np.nan))

    @cached_property
    def time_scale(self) -> float:
        """The age of the median event in seconds, to choose half-lives by; 0 if no event has a time."""
        return time_scale(self.events.times, self.events.users, self.now)

    @cached_property
    def sequences(self) -> sp.csr_array:
        """(users, items) strengths of liked items, each row stored oldest first. Do not sort it."""
        return self._matrix(self.histories.strengths, lambda strengths: strengths > 0, sort=False)

    @cached_property
    def likes(self) -> sp.csr_array:
        """(users, items) strengths of liked items, with sorted indices. A typical strength is 1."""
        return self._matrix(self.histories.strengths, lambda strengths: strengths > 0, sort=True)

    @cached_property
    def ratings(self) -> sp.csr_array:
        """(users, items) the latest ratings, low ones too. A rating of 0 is a stored zero."""
        return self._matrix(self.histories.ratings, lambda ratings: ~np.isnan(ratings), sort=True)

    @cached_property
    def liked_events(self) -> Events:
        """The events that show interest, in items which the user still likes."""
        kept = np.empty(len(self.events.users), bool)
        for at, events in self.events.shards() if len(kept) else ():
            first, last = events.users[[0, -1]]
            liked = self.likes[first : last + 1][events.users - first, events.items] > 0
            kept[at] = liked & (self.type_weights[events.types] > 0) & ~(events.values <= 0)
        return self.events.kept(kept)

    def with_recency(self, recency: Recency, ordered: bool) -> Dataset:
        """A copy that reads histories in another way. It shares the matrices that are made already."""
        other = replace(self, recency=recency, ordered=ordered)
        vars(other).update(vars(self) | vars(other))
        return other

    def query(self, user: int) -> Query:
        """A training user, as a request would present them."""
        query = self.recency.query(self.histories.select(slice(*self.starts[user : user + 2].tolist())))
        query.user, query.attributes = user, self.user_attributes.row(user)
        query.now, query.log = self.now, EventLog(self.events, self.types, self.meaning, user)
        if len(self.user_links.data):
            links = slice(*self.user_links.indptr[user : user + 2].tolist())
            query.links, query.link_weights = self.user_links.indices[links], self.user_links.data[links]
        return query

    def _matrix(self, values: Floats, keeps: Callable[[Floats], Mask], sort: bool) -> sp.csr_array:
        def part(users: slice) -> tuple[Floats, Rows, Rows]:
            starts = self.starts[users.start : users.stop + 1]
            own = slice(starts[0], starts[-1])
            kept = keeps(values[own])
            starts = np.append(0, np.cumsum(kept))[starts - starts[0]].astype(np.int32)
            cells = values[own][kept], self.histories.items[own][kept], starts
            matrix = sp.csr_array(cells, (len(starts) - 1, self.n_items))
            if sort:
                matrix.sort_indices()
            return matrix.data, matrix.indices, np.diff(starts)

        data, items, lengths = mapped.joined(map(part, mapped.shards(self.starts)))
        starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
        return sp.csr_array((data, items, starts), (self.n_users, self.n_items))
