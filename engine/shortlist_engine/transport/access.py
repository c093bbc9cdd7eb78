"""Who may call what: API keys with scopes, and TLS."""

import hashlib
import os
import ssl
from pathlib import Path

import grpc
from grpc import StatusCode

from shortlist.rpcs import Rpc
from shortlist_engine.config import KeysConfig, TlsConfig
from shortlist_engine.errors import InvalidInput
from shortlist_engine.transport.status import Refusal

SCOPES = ("read", "write", "admin")  # each includes those before it
NEEDED = {"Recommender": "read", "Data": "write", "Admin": "admin"}
_SHORTEST_KEY = 16
_NO_KEY = "this call needs a valid API key, in the header `authorization: Bearer KEY`"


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

    def authorize(self, authorization: str, rpc: Rpc) -> None:
        """Refuse a call that the value of its `authorization` header does not allow."""
        scheme, _, key = authorization.partition(" ")
        level = self._levels.get(_hash(key)) if scheme.lower() == "bearer" else None
        if level is None:
            raise Refusal(StatusCode.UNAUTHENTICATED, _NO_KEY)
        if level < SCOPES.index(scope := NEEDED[rpc.service]):
            raise Refusal(StatusCode.PERMISSION_DENIED, f"{rpc.name} needs a key with the scope {scope}")


def _hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()


def tls_settings(tls: TlsConfig, directory: Path) -> tuple[grpc.ServerCredentials, ssl.SSLContext]:
    """The same certificates for gRPC and for HTTP."""
    certificate, key = directory / tls.certificate, directory / tls.key
    pair = key.read_bytes(), certificate.read_bytes()
    authority = (directory / tls.client_authority).read_bytes() if tls.client_authority else None
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key, password="")
        if tls.client_authority:
            context.load_verify_locations(directory / tls.client_authority)
            context.verify_mode = ssl.CERT_REQUIRED
    except ssl.SSLError as error:
        raise InvalidInput(
            f"server.tls needs certificates, and a key that matches, as PEM with no password: {error}"
        ) from None
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=authority is not None), context
