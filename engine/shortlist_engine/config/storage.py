"""The [storage] section."""

from typing import Any

from pydantic import Field

from shortlist_engine.config.settings import Settings


class StorageConfig(Settings):
    store: str | None = None
    """A PostgreSQL URL. By default, SQLite in the data directory."""
    snapshots: str | None = None
    """A shared folder or an s3:// URL. By default, the data directory."""
    options: dict[str, Any] = Field(default_factory=dict)
    """For fsspec, such as endpoint_url."""
