"""Export on Ray: a task for each block of users. Workers need no access to the store or the snapshots."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import ray

from shortlist_engine.config import Config
from shortlist_engine.data.records import CatalogueChanges, UserChanges
from shortlist_engine.offline.cluster import tasks
from shortlist_engine.offline.export import Block
from shortlist_engine.pipeline.plan import Planner
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.serving.live import Live
from shortlist_engine.snapshots import Snapshot
from shortlist_engine.store import Store
from shortlist_engine.workspace import Workspace

Work = Callable[[Live, Block], Any]


@dataclass
class Excerpt:
    """What `Live` asks of a store: the catalogue as the export began, and the writes about some users."""

    identity: str
    changes: CatalogueChanges
    users: dict[str, UserChanges]

    def restores(self) -> list[tuple[int, int]]:
        return []

    def catalogue_changes(self, snapshot: int, since: int) -> CatalogueChanges:
        return self.changes

    def sequence(self) -> int:
        return self.changes.sequence

    def fresh(self, user: str | None, since: int, checked: int | None = None) -> UserChanges:
        fresh = (
            self.users[user]
            if user and since < self.changes.sequence
            else UserChanges(0, [], False, None, None)
        )
        return fresh._replace(sequence=self.changes.sequence)


def for_blocks(
    workspace: Workspace, snapshot: Snapshot, work: Work, blocks: Iterable[Block]
) -> Iterator[Any]:
    """`work(live, block)` for each block of users, in order."""
    tasks.connect(workspace.config.training)
    store, trained = workspace.store, snapshot.manifest.sequence

    def fresh(users: Iterable[str]) -> dict[str, UserChanges]:
        return {user: store.fresh(user, trained) for user in users}

    changes = store.catalogue_changes(trained, trained)
    changes = changes._replace(sequence=trained + 1)  # to a worker, all since the snapshot is one write
    excerpt = Excerpt(store.identity, changes, fresh(set().union(*changes.first_users.values())))
    # Keys and passwords stay here.
    config = Config(**{name: part for name, part in workspace.config if name not in ("server", "storage")})
    # In a list, Ray hands over the reference and not the value, so a worker fetches it only once.
    common = [ray.put((snapshot, excerpt, config))]
    return tasks.results(export_block.remote(work, block, fresh(block.changed), common) for block in blocks)


@ray.remote(max_retries=tasks.RETRIES, scheduling_strategy="SPREAD")
def export_block(work: Work, block: Block, users: dict[str, UserChanges], common: list[Any]) -> Any:
    live, excerpt = _serving(*common)
    excerpt.users = users
    return work(live, block)


@lru_cache(1)
def _serving(reference: Any) -> tuple[Live, Excerpt]:
    config: Config
    snapshot, excerpt, config = tasks.own(ray.get(reference))
    registry = PluginRegistry()
    live = Live(snapshot, cast(Store, excerpt), registry, Planner(config, registry))
    # This takes in the catalogue's changes, while the excerpt still has the first users of new items.
    live.read("")
    return live, excerpt
