"""The [server] section."""

import re
from pathlib import Path

from pydantic import Field, SecretStr, field_validator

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


class TokensConfig(Settings):
    public_attributes: list[str] = Field(default_factory=list)
    """The item attributes that a browser token may read, filter on and search."""
    pipelines: list[str] | None = None
    """The pipelines that it may ask for. Default: all."""
    rate: float = Field(default=10, gt=0)
    """Calls a second that each worker takes from one user's tokens. Each event and each row counts as one."""
    burst: int = Field(default=100, ge=1)
    """How many of them may come at once."""


class ServerConfig(Settings):
    keys: KeysConfig = KeysConfig()
    tls: TlsConfig | None = None
    tokens: TokensConfig = TokensConfig()
    allowed_origins: list[str] = Field(default_factory=list)
    """The sites whose pages may call the HTTP API, such as "https://shop.example"."""
    threads: int | None = Field(default=None, ge=1, le=64)
    """Threads in each worker that answer Recommender calls. Default: 2, and quick calls need none of them."""
    queue: int = Field(default=64, ge=1, le=1000)
    """A worker lets in so many Recommender calls at once, and more only while the wait is short."""
    wait_ms: float = Field(default=40, ge=0)
    """What counts as a short wait."""
    stuck_seconds: float = Field(default=15, ge=0.1)
    """A worker is replaced once a Recommender call has made no progress for this long."""
    connection_seconds: int | None = Field(default=None, ge=1, le=86_400)
    """Clients connect anew this often, and so spread out. Default: 10 with several workers, else never."""
    pin_workers: bool = True
    """Where there is a worker for every core, keep the threads of each that answer calls on its own core."""
    log_calls: bool = False
    """Log a line for every call, and not only for those that fail on the server's side."""

    @field_validator("allowed_origins")
    @classmethod
    def _as_browsers_send_them(cls, origins: list[str]) -> list[str]:
        for origin in origins:
            if not re.fullmatch(r"[a-z][\w+.-]*://[\w.:\[\]-]+/?", origin, re.ASCII | re.IGNORECASE):
                raise ValueError(
                    f"{origin[:80]!r} must be like 'https://shop.example', with no path and no *"
                )
        return [re.sub(r"^(https:.*):443$|^(http:.*):80$", r"\1\2", o.lower().rstrip("/")) for o in origins]
