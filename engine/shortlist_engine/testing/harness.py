"""One plugin, trained and served by the real engine in a folder of its own."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from shortlist import Slate
from shortlist_engine.config import Config
from shortlist_engine.offline.training.train import train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.serving.engine import Engine
from shortlist_engine.testing.data import fill
from shortlist_engine.testing.world import Record, World
from shortlist_engine.transport import local_client
from shortlist_engine.workspace import Workspace


class Harness(ExitStack):
    """`stages` holds the arguments of a request that put the plugin to work."""

    def __init__(
        self, registry: PluginRegistry, config: Config, stages: Record, source: World | Path
    ) -> None:
        """Train on a world, or start from a copy of another harness's folder."""
        super().__init__()
        self._registry, self._config, self.stages = registry, config, stages
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            if isinstance(source, Path):
                shutil.copytree(source, self._folder, dirs_exist_ok=True)
            workspace = stack.enter_context(Workspace(self._folder, config))
            if isinstance(source, World):
                fill(workspace.store, **vars(source))
                train(workspace, registry, list({"popular": 0, **config.generators, **config.rankers}))
            self.engine = Engine(workspace, registry)
            self.engine.refresh(warm=False)
            self.client = stack.enter_context(local_client(self.engine))
            self.push(stack.pop_all())

    def restarted(self) -> Self:
        """Another engine, on a copy of the files."""
        return type(self)(self._registry, self._config, self.stages, self._folder)

    def rank(self, **request: object) -> Slate:
        """The engine leaves a failing plugin out with a warning, which here is a failure."""
        slate = self.client.rank(**{**self.stages, **request})
        assert not slate.warnings, f"{slate.warnings} for {request}"
        return slate

    def ids(self, **request: object) -> list[str]:
        return [item.id for item in self.rank(**request)]

    def scored(self, **request: object) -> list[tuple[str, float]]:
        return [(item.id, item.score) for item in self.rank(**request)]
