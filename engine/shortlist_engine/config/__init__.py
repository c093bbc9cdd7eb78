"""shortlist.toml. Every setting is optional. See docs/config.md."""

import tomllib
from pathlib import Path

from pydantic import Field

from shortlist_engine.config.events import EventsConfig
from shortlist_engine.config.experiments import ExperimentsConfig, ResultsConfig
from shortlist_engine.config.pipelines import PipelineConfig
from shortlist_engine.config.server import KeysConfig, ServerConfig, TlsConfig
from shortlist_engine.config.settings import Settings, parse
from shortlist_engine.config.storage import StorageConfig
from shortlist_engine.config.training import TrainingConfig
from shortlist_engine.errors import InvalidInput

__all__ = [
    "FILE",
    "Config",
    "EventsConfig",
    "KeysConfig",
    "PipelineConfig",
    "ServerConfig",
    "Settings",
    "StorageConfig",
    "TlsConfig",
    "TrainingConfig",
    "load_config",
    "parse",
]

FILE = "shortlist.toml"


class Config(Settings):
    events: EventsConfig = EventsConfig()
    training: TrainingConfig = TrainingConfig()
    storage: StorageConfig = StorageConfig()
    server: ServerConfig = ServerConfig()
    # Instances by name: a plugin's settings, and `plugin` if the name is not the plugin's own.
    generators: dict[str, dict[str, object]] = Field(default_factory=dict)
    rankers: dict[str, dict[str, object]] = Field(default_factory=dict)
    rules: dict[str, dict[str, object]] = Field(default_factory=dict)
    pipelines: dict[str, PipelineConfig] = Field(default_factory=dict)
    experiments: ExperimentsConfig = Field(default_factory=dict)
    results: ResultsConfig = ResultsConfig()


def load_config(directory: Path) -> Config:
    path = directory / FILE
    try:
        values = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}") from None
    return parse(Config, values, FILE)
