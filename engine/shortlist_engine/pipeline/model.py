"""A snapshot, built for serving, with the catalogue as it now stands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from shortlist_engine.api import Catalogue, CatalogueUpdate, Dataset, Generator, Query, Ranker
from shortlist_engine.data.items import with_items
from shortlist_engine.data.records import CatalogueChanges
from shortlist_engine.errors import NotReady
from shortlist_engine.pipeline.eligibility import Availability
from shortlist_engine.pipeline.features import Features
from shortlist_engine.pipeline.stage import Stage
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.snapshots import Defaults, Snapshot


@dataclass(frozen=True)
class Model:
    """It never changes, so a request sees one state of things from start to end."""

    data: Dataset  # as of training
    generators: Mapping[str, Stage[Generator]]
    rankers: Mapping[str, Stage[Ranker]]
    features: Features
    defaults: Defaults
    catalogue: Catalogue
    # How many rows each generator knows, where that is fewer than the catalogue has.
    horizons: Mapping[str, int]

    @classmethod
    def of(cls, data: Dataset, components: Mapping[str, Any], defaults: Defaults) -> Self:
        stages = {name: Stage.of(name, component) for name, component in components.items()}
        return cls(
            data=data,
            generators={name: s for name, s in stages.items() if isinstance(s.component, Generator)},
            rankers={name: s for name, s in stages.items() if isinstance(s.component, Ranker)},
            features=Features(data, defaults.signals, components),
            defaults=defaults,
            catalogue=data.catalogue,
            horizons={},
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
        return cls.of(snapshot.data, components, snapshot.manifest.defaults)

    @cached_property
    def availability(self) -> Availability:
        return Availability(self.catalogue)

    @cached_property
    def plans(self) -> dict[bytes, Any]:
        """Plans by request, kept here because they hold this model's components."""
        return {}

    def updated(self, changes: CatalogueChanges, query_of: Callable[[Self, str], Query]) -> Self:
        """A copy that knows of the items written since. `query_of` gives a user's present history."""
        if not changes.items and not changes.first_users:
            return self
        old = self.catalogue
        ids = old.ids.extended([*(item.id for item in changes.items), *changes.first_users])
        added = len(ids) - len(old)
        catalogue = Catalogue(
            ids,
            with_items(old.attributes, ids, changes.items, changes.kinds),
            np.pad(old.popularity, (0, added)),
            np.pad(old.ages, (0, added)),
        )
        model = replace(self, catalogue=catalogue) if changes.items or added else self
        queries = {user: query_of(model, user) for user in set().union(*changes.first_users.values())}
        first_users = {}
        for id, users in changes.first_users.items():
            item = ids.find(id)
            first_users[item] = [queries[user] for user in users if item in queries[user].items]
        touched = {*ids.rows([item.id for item in changes.items]).tolist(), *first_users}
        columns = model.catalogue.attributes.items()
        changed = None if added else frozenset(n for n, each in columns if each is not old.attributes.get(n))
        change = CatalogueUpdate(model.catalogue, np.array(sorted(touched), np.int32), first_users, changed)

        generators, horizons = dict(self.generators), dict(self.horizons)
        for name, stage in self.generators.items():
            if name in horizons:
                continue
            try:
                if type(stage.component).update is not Generator.update:
                    generators[name] = replace(stage, component=stage.component.update(change))
                    continue
            except Exception as error:
                stage.failure(RuntimeError(error))
            horizons[name] = len(old)
        return replace(model, generators=generators, horizons=horizons)
