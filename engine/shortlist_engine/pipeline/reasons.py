"""The sentence that a shop can show beside an item. It says only what the data bears out."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from shortlist_engine.api import Generator, Rows
from shortlist_engine.data.titles import own_title, title_attributes
from shortlist_engine.pipeline.outcome import Outcome
from shortlist_engine.pipeline.signals import Signal
from shortlist_engine.pipeline.stage import ContractError
from shortlist_engine.registry.instances import FALLBACK

MATCH = "Matches your search."
POPULAR = "Popular with other people."
NO_REASON = "You might also like this."

_MOST_NAMED = 2
_MOST_TRIED = 5  # history items


class Reasons:
    """For some items of one outcome. `at` is a position among those items."""

    def __init__(self, outcome: Outcome, items: Rows) -> None:
        self._outcome, self._items = outcome, items
        model, scores, trained = outcome.model, outcome.cache, outcome.model.histories
        self._takers = model.indexes.takers(trained.histories, trained.starts, len(trained.catalogue))
        self._available = model.availability.passing().mask
        # For a signal: the history items that it saw, and (items, history) how much each added.
        self.credit = cache(lambda signal: scores.credit(signal, items))
        self._scores = cache(lambda signal: scores.at(signal, items))
        self._titles: dict[int, str | None] = {}

    def sentence(self, at: int, signals: Iterable[Signal], sources: Sequence[str]) -> str:
        """The words of the first of `signals` whose generator has something true to say."""
        if self._outcome.matches is not None:
            return MATCH
        if self._items[at] in self._outcome.query.items:  # that they have had it is the plainest reason
            stages = self._outcome.cache.generators.values()
            signals = [*(Signal(each.name) for each in stages if each.component.repeats), *signals]
        if sentence := next(filter(None, (self._of(signal, at) for signal in signals)), None):
            return sentence
        return POPULAR if FALLBACK in sources and self._takers.popular(self._items[at]) else NO_REASON

    def _of(self, signal: Signal, at: int) -> str | None:
        outcome, item = self._outcome, int(self._items[at])
        stage = outcome.cache.generators[signal.generator]
        if stage.component.personal and self._scores(signal)[at] <= 0:
            return None
        try:
            reason = stage.component.reason_for(outcome.query, item, stage.params)
            if not isinstance(reason, str | None):
                raise ContractError("its reason is not text")
            if not reason or "{items}" not in reason:
                return reason
            titles = self._causes(signal, at, stage.component, reason)
        except Exception as error:
            outcome.cache.leave_out(stage, error)
            return None
        return reason.replace("{items}", " and ".join(titles)) if titles else None

    def _causes(self, signal: Signal, at: int, generator: Generator, reason: str) -> list[str]:
        """The titles of the history items that did most for this signal, of those that may be named."""
        history, credit = self.credit(signal)
        collaborative = generator.collaborative or reason == Generator.reason
        item, user, named = int(self._items[at]), self._outcome.query.user, dict[str, float]()
        for place in np.argsort(-credit[at], kind="stable")[:_MOST_TRIED].tolist():
            cause, share = int(history[place]), float(credit[at, place])
            if share <= 0 or len(named) == _MOST_NAMED or share < max(named.values(), default=0) / 2:
                break
            true = cause != item and (not collaborative or self._takers.related(cause, item, user))
            if true and generator.may_name(cause, item) and (title := self._title(cause)):
                named.setdefault(title, share)
        return list(named)

    def _title(self, item: int) -> str | None:
        """None if it cannot be shown. An id stands for a title only in a catalogue that has no titles."""
        if item not in self._titles:
            catalogue = self._outcome.model.catalogue
            titled = title_attributes(catalogue.attributes)
            title = own_title(catalogue, item) if titled else catalogue.ids[item]
            self._titles[item] = title if self._available[item] else None
        return self._titles[item]
