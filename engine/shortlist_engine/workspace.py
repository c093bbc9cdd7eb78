"""A data directory: its config, its store and its snapshots."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from shortlist_engine.config import Config, load_config

if TYPE_CHECKING:
    from shortlist_engine.snapshots import SnapshotRepository
    from shortlist_engine.store import Store


class Workspace:
    """Each part is opened on first use, so that a command loads only what it needs."""

    def __init__(self, directory: Path | str, config: Config | None = None) -> None:
        self.directory = Path(directory)
        self.config = config or load_config(self.directory)

    @cached_property
    def store(self) -> Store:
        from shortlist_engine.store import open_store

        return open_store(self.directory, self.config.storage.store, self.config)

    @cached_property
    def snapshots(self) -> SnapshotRepository:
        from shortlist_engine.snapshots import open_repository

        return open_repository(self.directory, self.config.storage, lambda: self.store)

    def close(self) -> None:
        if "store" in vars(self):
            self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
