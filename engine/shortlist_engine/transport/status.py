"""The one place where the engine's errors become status codes."""

from grpc import StatusCode

from shortlist_engine import errors

_CODES: dict[type, StatusCode] = {
    errors.InvalidInput: StatusCode.INVALID_ARGUMENT,
    errors.NotFound: StatusCode.NOT_FOUND,
    errors.NotReady: StatusCode.FAILED_PRECONDITION,
    errors.Unavailable: StatusCode.UNAVAILABLE,
    errors.OutOfSpace: StatusCode.RESOURCE_EXHAUSTED,
}
# Clients drop trailers past 8 KB, and a byte of the message can take three on the wire.
_LONGEST_MESSAGE = 2400


class Refusal(Exception):
    """The server will not take a call, for a reason that the engine does not know, such as a wrong key."""

    def __init__(self, code: StatusCode, message: str) -> None:
        self.code, self.message = code, message


def status_of(error: errors.ShortlistError) -> tuple[StatusCode, str]:
    code = next((_CODES[kind] for kind in type(error).__mro__ if kind in _CODES), StatusCode.INTERNAL)
    return code, str(error).encode(errors="replace")[:_LONGEST_MESSAGE].decode(errors="ignore")
