"""The engine in this process, for notebooks and tests."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from shortlist import Client
from shortlist.errors import error_for
from shortlist.v1.admin_pb2 import Training
from shortlist.values import as_ids
from shortlist_engine import files
from shortlist_engine.api import Component
from shortlist_engine.config import Config, parse
from shortlist_engine.errors import InvalidInput, NotReady, ShortlistError
from shortlist_engine.files import ImportOptions, Report, Source
from shortlist_engine.offline.evaluation.evaluate import evaluate
from shortlist_engine.offline.evaluation.options import EvaluationOptions
from shortlist_engine.offline.evaluation.report import Evaluation
from shortlist_engine.offline.training.train import train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.serving.engine import Engine
from shortlist_engine.snapshots import Manifest
from shortlist_engine.transport.local import LocalTransport
from shortlist_engine.transport.status import status_of
from shortlist_engine.workspace import Workspace


class Shortlist(Client):
    """The SDK's client with the engine inside it: the server's code and errors, and no network.

    >>> with Shortlist() as engine:
    ...     engine.import_events(frame)
    ...     engine.train()
    ...     engine.rank("42", k=10).to_pandas()
    """

    def __init__(
        self,
        directory: Path | str | None = None,
        *,
        config: Mapping[str, object] | None = None,
        plugins: Iterable[type[Component]] = (),
    ) -> None:
        """directory: a data directory. By default, a temporary one that `close` removes.
        config: the content of shortlist.toml as a dict, to use in place of the directory's.
        plugins: classes that no package offers. They train along with the default components.
        """
        own = list(plugins)
        with ExitStack() as stack, _as_sdk_errors():
            self._registry = _registry(own)
            self._private = bool(own) or config is not None
            self.directory = Path(directory or stack.enter_context(tempfile.TemporaryDirectory()))
            given = None if config is None else parse(Config, config, "config")
            self._workspace = stack.enter_context(Workspace(self.directory, given))
            self._workspace.config = _naming(self._workspace.config, self._registry, own)
            self._engine = Engine(self._workspace, self._registry)
            self._engine.refresh(warm=False)
            self._transport = LocalTransport(self._engine)
            stack.callback(self._transport.close)
            self._closing = stack.pop_all()

    def close(self) -> None:
        self._closing.close()

    def import_events(self, source: Source, **options: object) -> Report:
        """Store a pandas or Polars frame, or a file. The options are those of `shortlist import`."""
        with _as_sdk_errors():
            return files.import_events(self._workspace.store, source, _import_options(options))

    def import_items(self, source: Source, **options: object) -> Report:
        with _as_sdk_errors():
            return files.import_attributes(self._workspace.store, "item", source, _import_options(options))

    def import_users(self, source: Source, **options: object) -> Report:
        with _as_sdk_errors():
            return files.import_attributes(self._workspace.store, "user", source, _import_options(options))

    def import_links(self, source: Source, **options: object) -> Report:
        with _as_sdk_errors():
            return files.import_links(self._workspace.store, source, _import_options(options))

    def train(self, only: Iterable[str] = ()) -> Manifest:  # type: ignore[override]
        """Train in this process, and answer from the result. The manifest says what was fitted and chosen."""
        with _as_sdk_errors():
            manifest, held_back = train(self._workspace, self._registry, as_ids(only, "only") or None)
        if held_back:
            warnings.warn(f"snapshot {manifest.id} is saved but not active: {held_back}", stacklevel=2)
        self._engine.refresh(warm=False)
        return manifest

    def start_training(self, only: Iterable[str] = ()) -> Training:
        """Train in another process, which knows only the directory's config and the installed plugins."""
        with _as_sdk_errors():
            if self._private:
                raise NotReady("another process would not have this config or these plugins; call `train`")
        return super().start_training(only)

    def evaluate(self, test: Source | None = None, **options: object) -> Evaluation:
        """Compare pipelines on a split, or on `test`. The options are split, share, k, only and users."""
        with _as_sdk_errors():
            events = None if test is None else files.read_events(test)[0]
            return evaluate(
                self._workspace, parse(EvaluationOptions, options, "evaluate"), events, self._registry
            )

    def __repr__(self) -> str:
        return f"Shortlist({str(self.directory)!r})"


def _registry(own: list[type[Component]]) -> PluginRegistry:
    registry = PluginRegistry(own)
    if not {plugin.cls for plugin in registry.plugins.values()}.issuperset(own):
        raise InvalidInput(". ".join(registry.problems))
    return registry


def _naming(config: Config, registry: PluginRegistry, own: list[type[Component]]) -> Config:
    """The config with a section for each of these plugins that it does not already set up."""
    for cls in own:
        role = f"{registry.plugins[cls.name].role}s"
        sections = getattr(config, role)
        if all(section.get("plugin", name) != cls.name for name, section in sections.items()):
            config = config.model_copy(update={role: {cls.name: {}} | sections})
    return config


def _import_options(options: Mapping[str, object]) -> ImportOptions:
    return parse(ImportOptions, options, "import")


@contextmanager
def _as_sdk_errors() -> Iterator[None]:
    try:
        yield
    except ShortlistError as error:
        raise error_for(*status_of(error)) from error.__cause__
