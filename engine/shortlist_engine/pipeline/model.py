"""A snapshot, built for serving, with the catalogue as it now stands."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from shortlist_engine.api import (
    Catalogue,
    CatalogueUpdate,
    Component,
    Dataset,
    Events,
    Generator,
    History,
    Mask,
    Query,
    Ranker,
    Rows,
    Strings,
)
from shortlist_engine.data.dataset import Meaning, Recency
from shortlist_engine.data.feed import Clock, Interactions
from shortlist_engine.data.items import with_items
from shortlist_engine.data.records import CatalogueChanges
from shortlist_engine.errors import NotReady
from shortlist_engine.pipeline.eligibility import Availability
from shortlist_engine.pipeline.features import FeatureBuilder
from shortlist_engine.pipeline.indexes import Indexes
from shortlist_engine.pipeline.signals import Signal
from shortlist_engine.pipeline.stage import Stage
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.snapshots.manifest import Defaults, Snapshot


class UserHistories(Protocol):
    """All that serving reads of the users whom a snapshot knows."""

    @property
    def user_ids(self) -> Strings: ...
    @property
    def events(self) -> Events: ...
    @property
    def histories(self) -> History: ...
    @property
    def starts(self) -> Rows: ...
    @property
    def catalogue(self) -> Catalogue: ...
    @property
    def types(self) -> tuple[str, ...]: ...
    @property
    def meaning(self) -> Meaning: ...
    @property
    def recency(self) -> Recency: ...
    @property
    def now(self) -> float: ...
    def query(self, user: int) -> Query: ...


@dataclass(frozen=True, eq=False)
class Model:
    """A write to the catalogue makes a new model, so a request sees one. Only `follow` changes a model."""

    histories: UserHistories  # as of training
    generators: Mapping[str, Stage[Generator]]
    rankers: Mapping[str, Stage[Ranker]]
    features: FeatureBuilder
    defaults: Defaults
    catalogue: Catalogue
    availability: Availability
    trained: Mask  # (items,) those that someone liked in the training's events
    clock: Clock
    snapshot_id: str = ""
    # How many rows each generator knows, where that is fewer than the catalogue has.
    known_items: Mapping[str, int] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # why a generator is no longer kept up to date
    plans: dict = field(default_factory=dict)  # the planner's cache
    indexes: Indexes = field(default_factory=Indexes)
    # The written items that the generators have not been told of, and the attributes that changed.
    untold: frozenset[int] = frozenset()
    untold_attributes: frozenset[str] = frozenset()

    @classmethod
    def of(cls, data: Dataset, components: Mapping[str, Component], defaults: Defaults) -> Self:
        generators = {name: each for name, each in components.items() if isinstance(each, Generator)}
        return cls(
            histories=data,
            generators={name: Stage.of(name, each) for name, each in generators.items()},
            rankers={n: Stage.of(n, each) for n, each in components.items() if isinstance(each, Ranker)},
            features=FeatureBuilder(
                data, [*map(Signal.parse, defaults.signals)], generators, defaults.earlier_share
            ),
            defaults=defaults,
            catalogue=data.catalogue,
            availability=Availability(data.catalogue),
            trained=data.catalogue.popularity > 0,
            clock=Clock(data.now),
        )

    @classmethod
    def restore(cls, snapshot: Snapshot, registry: PluginRegistry) -> Self:
        components = {}
        for name, fitted in snapshot.manifest.components.items():
            plugin = registry.of(fitted.role).get(fitted.plugin)
            if plugin is None:
                mend = f"install the package {fitted.package} {fitted.version}, or run `shortlist train`"
                missing = f"snapshot {snapshot.manifest.id} needs the {fitted.role} {fitted.plugin!r}: {mend}"
                raise NotReady(". ".join([missing, *registry.problems]))
            try:
                components[name] = plugin.cls(snapshot.states[name], plugin.cls.Config(**fitted.settings))
            except Exception as error:
                raise NotReady(
                    f"{name} cannot use what {fitted.package} {fitted.version} trained "
                    f"({type(error).__name__}); run `shortlist train`"
                ) from error
        model = cls.of(snapshot.data, components, snapshot.manifest.defaults)
        return replace(model, snapshot_id=snapshot.manifest.id)

    def described_or_taken(self) -> Mask:
        """(items,) those that the training would know of had there been no other events."""
        known = np.zeros(len(self.catalogue), bool)
        known[self.histories.histories.items] = True
        for name, column in self.catalogue.attributes.items():
            known |= column.present() & (name != "hidden")
        return known

    def follow(self, events: Interactions) -> None:
        """Move the clock and the live generators on. One thread at a time may call it."""
        if not len(events.items):
            return
        events = self.clock.advance(events)
        for name, stage in self.generators.items():
            if stage.follows:
                try:
                    stage.component.follow(events)
                except Exception as error:
                    self.problems[name] = self.problems.get(name) or stage.logged(error)

    def restarted(self) -> Self:
        """A copy that has followed no events, and can do so apart from this one."""
        generators = dict(self.generators)
        for name, stage in generators.items():
            if stage.follows:
                own = stage.component
                generators[name] = replace(stage, component=type(own)(own.state, own.config))
        return replace(self, generators=generators, clock=Clock(self.histories.now), plans={})

    def updated(self, changes: CatalogueChanges, query_of: Callable[[Self, str], Query]) -> Self:
        """A copy that knows of the items written since. `query_of` gives a user's present history.

        Its generators hear at once of new items and their first users, and of other items by `informed`.
        """
        if not changes.items and not changes.first_users:
            return self
        model, known = self._with_items(changes), len(self.catalogue)
        queries = {user: query_of(model, user) for user in set().union(*changes.first_users.values())}
        first_users = {}
        for id, users in changes.first_users.items():
            item = model.catalogue.ids.find(id)
            first_users[item] = [queries[user] for user in users if item in queries[user].items]
        return model._told({*range(known, len(model.catalogue)), *first_users}, first_users, known)

    def informed(self) -> Self:
        """A copy whose generators have been told of every write to the catalogue."""
        return self._told(self.untold, {}, len(self.catalogue))

    def _with_items(self, changes: CatalogueChanges) -> Self:
        old = self.catalogue
        ids = old.ids.extended([*(item.id for item in changes.items), *changes.first_users])
        listed_only, added = self.histories.meaning.has_catalogue, len(ids) - len(old)
        if not changes.items and not added:
            return self
        attributes = with_items(old.attributes, ids, changes.items, changes.kinds, listed_only)
        catalogue = old.with_attributes(ids, attributes)
        return replace(
            self,
            catalogue=catalogue,
            availability=self.availability.after(catalogue, None if added else attributes.changed),
            trained=catalogue.popularity > 0 if added else self.trained,
            untold=self.untold | {ids.find(item.id) for item in changes.items},
            untold_attributes=self.untold_attributes | attributes.changed,
        )

    def _told(self, items: Set[int], first_users: Mapping[int, list[Query]], known: int) -> Self:
        """A copy whose generators know of these items. Until now they knew of the first `known` rows."""
        if not items:
            return self
        rows, grown = np.array(sorted(items), np.int32), len(self.catalogue) > known
        change = CatalogueUpdate(self.catalogue, rows, first_users, None if grown else self.untold_attributes)
        generators, known_items, problems = dict(self.generators), dict(self.known_items), dict(self.problems)
        for name, stage in self.generators.items():
            if name in known_items:
                continue
            if type(stage.component).update is Generator.update:
                if not stage.follows:  # which hears of new items from their events
                    known_items[name] = known
                continue
            try:
                if (updated := stage.component.update(change)) is not stage.component:
                    generators[name] = replace(stage, component=updated)
            except Exception as error:
                problems[name], known_items[name] = stage.logged(error), known
        return replace(
            self,
            generators=generators,
            known_items=known_items,
            problems=problems,
            # Plans hold the generators, so they outlive a write that changes none.
            plans=self.plans if not grown and generators == self.generators else {},
            untold=(untold := self.untold - items),
            untold_attributes=self.untold_attributes if untold else frozenset(),
        )
