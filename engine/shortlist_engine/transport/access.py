"""Who may call what: API keys with scopes, and TLS."""

import hashlib
import os
import ssl
from pathlib import Path

import grpc

from shortlist_engine.config import KeysConfig, TlsConfig
from shortlist_engine.errors import InvalidInput

SCOPES = ("read", "write", "admin")  # each includes those before it
NEEDED = {"Recommender": "read", "Data": "write", "Admin": "admin"}
_SHORTEST_KEY = 16


class Keys:
    """With none, every call is allowed."""

    def __init__(self, config: KeysConfig) -> None:
        # Looking a key up by its hash takes a time that says nothing of the keys.
        self._levels: dict[bytes, int] = {}
        for level, scope in enumerate(SCOPES):
            variable = os.environ.get(f"SHORTLIST_{scope.upper()}_KEYS", "").replace(",", " ").split()
            for key in (*(secret.get_secret_value() for secret in getattr(config, scope)), *variable):
                if len(key) < _SHORTEST_KEY or not all("!" <= letter <= "~" for letter in key):
                    raise InvalidInput(
                        f"each {scope} key must have {_SHORTEST_KEY} or more ASCII characters and no space; "
                        "`openssl rand -hex 24` makes one"
                    )
                self._levels[_hash(key)] = level

    def __bool__(self) -> bool:
        return bool(self._levels)

    def scopes(self, authorization: str) -> tuple[str, ...]:
        """What the value of an `authorization` header allows."""
        scheme, _, key = authorization.partition(" ")
        level = self._levels.get(_hash(key), -1) if scheme.lower() == "bearer" else -1
        return SCOPES[: level + 1]


def _hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()


def credentials(tls: TlsConfig, directory: Path) -> grpc.ServerCredentials:
    certificate, key = directory / tls.certificate, directory / tls.key
    pair = key.read_bytes(), certificate.read_bytes()
    authority = (directory / tls.client_authority).read_bytes() if tls.client_authority else None
    # gRPC would say only that it cannot listen.
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key, password="")
        if tls.client_authority:
            context.load_verify_locations(directory / tls.client_authority)
    except ssl.SSLError as error:
        raise InvalidInput(
            f"server.tls needs certificates, and a key that matches, as PEM with no password: {error}"
        ) from None
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=authority is not None)
