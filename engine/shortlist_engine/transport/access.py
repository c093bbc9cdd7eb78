"""Who may call what: API keys with scopes, browser tokens, and TLS."""

import hashlib
import os
import ssl
import time
from functools import lru_cache
from pathlib import Path

import grpc
from grpc import StatusCode

from shortlist.rpcs import Rpc
from shortlist.tokens import ALGORITHM, LONGEST_SECONDS
from shortlist_engine.config import KeysConfig, TlsConfig
from shortlist_engine.errors import InvalidInput
from shortlist_engine.transport import tokens
from shortlist_engine.transport.status import Refusal

SCOPES = ("read", "write", "admin")  # each includes those before it
NEEDED = {"Recommender": "read", "Data": "write", "Admin": "admin"}
_SHORTEST_KEY = 16
_CLOCK_SKEW_SECONDS = 3600
_EXPIRED = "the token has expired; make a new one"
_NO_KEY = "this call needs a valid API key, in the header `authorization: Bearer KEY`"


class Keys:
    """With none, every call is allowed."""

    def __init__(self, config: KeysConfig) -> None:
        # Looking a key up by its hash takes a time that says nothing of the keys.
        self._levels: dict[bytes, int] = {}
        self.signing: list[str] = []  # the keys that may sign tokens
        self._claims = lru_cache(4096)(self._verified_claims)
        for level, scope in enumerate(SCOPES):
            variable = os.environ.get(f"SHORTLIST_{scope.upper()}_KEYS", "").replace(",", " ").split()
            for key in (*(secret.get_secret_value() for secret in getattr(config, scope)), *variable):
                if len(key) < _SHORTEST_KEY or not all("!" <= letter <= "~" for letter in key):
                    raise InvalidInput(
                        f"each {scope} key must have {_SHORTEST_KEY} or more ASCII characters and no space; "
                        "`openssl rand -hex 24` makes one"
                    )
                self._levels[_hash(key)] = level
                if scope != "read":
                    self.signing.append(key)

    def __bool__(self) -> bool:
        return bool(self._levels)

    def authorize(self, authorization: str, rpc: Rpc) -> str | None:
        """Refuse a call that its `authorization` header does not allow. For a token, return its user."""
        scheme, _, key = authorization.partition(" ")
        key = key if scheme.lower() == "bearer" else ""
        level = self._levels.get(_hash(key))
        if level is None:
            user, expiry = self._claims(key)
            if time.time() >= expiry:
                raise Refusal(StatusCode.UNAUTHENTICATED, _EXPIRED)
            if rpc.name not in tokens.CALLS:
                raise Refusal(StatusCode.PERMISSION_DENIED, f"a browser token may not call {rpc.name}")
            return user
        if level < SCOPES.index(scope := NEEDED[rpc.service]):
            raise Refusal(StatusCode.PERMISSION_DENIED, f"{rpc.name} needs a key with the scope {scope}")
        return None

    def _verified_claims(self, token: str) -> tuple[str, int]:
        """The user and the expiry of a token that one of the keys signed."""
        if token.count(".") != 2 or not token.isascii():
            raise Refusal(StatusCode.UNAUTHENTICATED, _NO_KEY)
        import jwt

        problem = "no write key of this server signed it"
        for key in self.signing:
            try:
                # The maker's clock may be ahead, so `iat` is not checked.
                claims = jwt.decode(token, key, [ALGORITHM], {"require": ["sub", "exp"], "verify_iat": False})
            except jwt.InvalidSignatureError:
                continue
            except jwt.ExpiredSignatureError:
                raise Refusal(StatusCode.UNAUTHENTICATED, _EXPIRED) from None
            except (jwt.InvalidTokenError, TypeError, OverflowError) as error:
                problem = str(error)[:100]
                break
            user, expiry = claims["sub"], int(claims["exp"])
            if user and expiry < time.time() + LONGEST_SECONDS + _CLOCK_SKEW_SECONDS:
                return user, expiry
            problem = "`sub` must be a user's id, and `exp` at most 31 days ahead, in seconds"
            break
        raise Refusal(StatusCode.UNAUTHENTICATED, f"the token is not valid: {problem}")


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
