"""The [server] section."""

from pathlib import Path

from pydantic import Field, SecretStr

from shortlist_engine.config.settings import Settings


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
    stuck_seconds: float = Field(default=15, ge=0.1)
    """A worker is replaced once a Recommender call has made no progress for this long."""
    connection_seconds: int | None = Field(default=None, ge=1, le=86_400)
    """Clients connect anew this often, and so spread out. Default: 10 with several workers, else never."""
    log_calls: bool = False
    """Log a line for every call, and not only for those that fail on the server's side."""
