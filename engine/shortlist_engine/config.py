"""shortlist.toml. Every setting is optional. See docs/config.md."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, SecretStr, ValidationError

from shortlist_engine import limits
from shortlist_engine.errors import InvalidInput
from shortlist_engine.settings import Settings

FILE = "shortlist.toml"

_Model = TypeVar("_Model", bound=BaseModel)


class EventsConfig(Settings):
    weights: dict[str, float] = Field(default_factory=dict)
    """Weights by event type, over the built-in ones. Below 0 is a dislike, and 0 an impression."""
    dislike_below: float | None = None
    """A lower rating is a dislike. By default, the middle of the scale that the ratings use."""
    ratings: Literal["latest", "mean"] = "latest"
    """What counts when a user rates an item again."""
    ordered: bool | None = None
    """Whether the order of a history matters. Measured by default."""
    fade: float | None = Field(default=None, ge=0, le=8)
    """The i-th latest item of a history weighs i^-fade. Measured by default."""
    longest_history: int = Field(default=1000, ge=1, le=100_000)
    """Generators see so many of a user's latest liked items. All are kept out of answers."""


class TrainingConfig(Settings):
    seed: int = Field(default=0, ge=0, lt=2**31)
    """The same seed on the same data gives the same models."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """By default, one a core."""
    search: bool = True
    """Try a few values of the main settings on a validation split. If off, rules of thumb decide."""
    warm: bool = False
    """Start from the active snapshot's models."""
    every_minutes: float | None = Field(default=None, gt=0)
    """A server trains on this schedule, if anything has been written."""
    keep: int = Field(default=5, ge=1)
    """How many snapshots a training leaves."""
    worst_drop: float = Field(default=0.5, ge=0, le=1)
    """A snapshot is not activated by itself if it validates below the active one by more than this share."""
    ray: str | None = None
    """The address of a Ray cluster to train and export on."""


class StorageConfig(Settings):
    store: str | None = None
    """A PostgreSQL URL. By default, SQLite in the data directory."""
    snapshots: str | None = None
    """A shared folder or an s3:// URL. By default, the data directory."""
    options: dict[str, Any] = Field(default_factory=dict)
    """For fsspec, such as endpoint_url."""


class KeysConfig(Settings):
    read: list[SecretStr] = Field(default_factory=list)
    """API keys for the Recommender service. SHORTLIST_READ_KEYS adds more, separated by commas."""
    write: list[SecretStr] = Field(default_factory=list)
    """Keys for the Data service too. SHORTLIST_WRITE_KEYS adds more."""
    admin: list[SecretStr] = Field(default_factory=list)
    """Keys for every service. SHORTLIST_ADMIN_KEYS adds more."""


class TlsConfig(Settings):
    certificate: Path
    """The server's certificate chain, as PEM. Paths start from the data directory."""
    key: Path
    """Its private key, as PEM."""
    client_authority: Path | None = None
    """If set, a client must show a certificate that this authority signed."""


class ServerConfig(Settings):
    keys: KeysConfig = KeysConfig()
    tls: TlsConfig | None = None
    threads: int = Field(default=2, ge=1, le=64)
    """Threads in each worker that answer Recommender calls."""
    queue: int = Field(default=64, ge=1, le=1000)
    """A worker lets in so many Recommender calls at once, and more only while the wait is short."""
    wait_ms: float = Field(default=40, ge=0)
    """What counts as a short wait."""
    log_calls: bool = False
    """Log a line for every call, and not only for those that fail on the server's side."""


class PipelineConfig(Settings):
    generators: list[str] | None = None
    """By default, those that training chose."""
    rankers: list[str] | None = None
    """By default, those that training chose."""
    rules: list[str] | None = None
    """By default, every rule that the config sets up."""
    params: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Parameters by component."""
    filter: dict[str, Any] = Field(default_factory=dict)
    """Holds beside a request's own filter."""
    candidates: int | None = Field(default=None, ge=1, le=limits.K)
    """How many each generator gives. By default, what training chose."""
    allow_repeats: bool = False
    """Whether items that the user has taken may be recommended."""
    user_history: bool = True
    """If off, only the request's own history steers it; what the user took or disliked is still kept out."""


class Config(Settings):
    events: EventsConfig = EventsConfig()
    training: TrainingConfig = TrainingConfig()
    storage: StorageConfig = StorageConfig()
    server: ServerConfig = ServerConfig()
    # Instances by name: a plugin's settings, and `plugin` if the name is not the plugin's own.
    generators: dict[str, dict[str, Any]] = Field(default_factory=dict)
    rankers: dict[str, dict[str, Any]] = Field(default_factory=dict)
    rules: dict[str, dict[str, Any]] = Field(default_factory=dict)
    pipelines: dict[str, PipelineConfig] = Field(default_factory=dict)


def load_config(directory: Path) -> Config:
    path = directory / FILE
    try:
        values = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}") from None
    return parse(Config, values, FILE)


def parse(model: type[_Model], values: Mapping[str, Any], where: str) -> _Model:
    """Check settings, with an error that names each wrong one."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InvalidInput(f"{where}: {'; '.join(_fault(model, e) for e in error.errors()[:5])}") from None


def _fault(model: type[BaseModel], error: Any) -> str:
    path = ".".join(str(part)[:80] for part in error["loc"])
    if error["type"] != "extra_forbidden":
        message = error["msg"].removeprefix("Value error, ")
        return f"{path}: {message}" if path else message
    # The schema, unlike the model, can be walked without regard to how each level is annotated.
    root = node = model.model_json_schema()
    for part in (*error["loc"][:-1], None):
        node = node.get("anyOf", [node])[0]
        node = root["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        if part is not None:
            node = (
                node.get("properties", {}).get(part)
                or node.get("items")
                or node.get("additionalProperties")
                or {}
            )
    return f"unknown name {path!r}; valid: {', '.join(node.get('properties', ())) or 'none'}"
