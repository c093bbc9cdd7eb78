"""Which web pages may call the server: CORS for the listed origins, and a refusal for all others."""

import re
from collections.abc import Collection

from grpc import StatusCode

from shortlist_engine.errors import quoted
from shortlist_engine.transport.status import Refusal

Headers = tuple[tuple[bytes, bytes], ...]

PREFLIGHT: Headers = (
    (b"access-control-allow-methods", b"POST"),
    (
        b"access-control-allow-headers",
        b"authorization, content-type, content-encoding, connect-protocol-version, connect-timeout-ms, "
        b"x-request-id, x-user-agent",
    ),
    (b"access-control-max-age", b"7200"),
)
# The port is free, for SSH tunnels.
LOOPBACK_NAMES = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)


def shared_with(origin: str, allowed: Collection[str]) -> Headers:
    """The headers that let a page read the reply. Leaving them out would not stop it from writing."""
    if origin not in allowed:
        message = f"the origin {quoted(origin)} is not in server.allowed_origins"
        raise Refusal(StatusCode.PERMISSION_DENIED, message)
    return (
        (b"access-control-allow-origin", origin.encode()),
        (b"access-control-expose-headers", b"retry-after"),
        (b"vary", b"origin"),
    )


def check_host(host: str) -> None:
    """A site could point its name at 127.0.0.1, and browsers would then take the server for that site."""
    if not LOOPBACK_NAMES.fullmatch(host):
        message = "a server with no API keys answers only under the names localhost and 127.0.0.1"
        raise Refusal(StatusCode.PERMISSION_DENIED, message)
