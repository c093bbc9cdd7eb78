"""The [storage] section."""

from pydantic import Field, JsonValue

from shortlist_engine.config.settings import Settings


class StorageConfig(Settings):
    store: str | None = None
    """A PostgreSQL URL. By default, SQLite in the data directory."""
    snapshots: str | None = None
    """A shared folder or an s3:// URL. By default, the data directory."""
    keep_days: int | None = Field(default=None, ge=1, le=100_000)
    """Events are deleted when they are so many days old. By default they are kept."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """For fsspec, such as endpoint_url."""
