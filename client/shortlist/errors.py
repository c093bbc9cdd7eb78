"""What a call can raise. Each message names the cause and the mend."""

from grpc import StatusCode


class ShortlistError(Exception):
    """The base of the SDK's exceptions."""


class InvalidArgument(ShortlistError, ValueError):
    """The request is wrong, and will stay wrong if sent again."""


class NotFound(ShortlistError):
    """The thing to change or show does not exist."""


class NotReady(ShortlistError):
    """Something has to happen first, such as a training."""


class AccessDenied(ShortlistError):
    """The API key is missing, unknown or of too low a scope."""


class ResourceExhausted(ShortlistError):
    """The server is overloaded, its disk is full or the request is too large. Nothing was stored."""


class Unavailable(ShortlistError):
    """The server or its store cannot be reached now."""


class DeadlineExceeded(ShortlistError, TimeoutError):
    """No answer came in time. A write may still have happened."""


class InternalError(ShortlistError):
    """The server or a plugin failed. The message holds a reference to the server's log."""


_BY_CODE: dict[StatusCode, type[ShortlistError]] = {
    StatusCode.INVALID_ARGUMENT: InvalidArgument,
    StatusCode.NOT_FOUND: NotFound,
    StatusCode.FAILED_PRECONDITION: NotReady,
    StatusCode.UNAUTHENTICATED: AccessDenied,
    StatusCode.PERMISSION_DENIED: AccessDenied,
    StatusCode.RESOURCE_EXHAUSTED: ResourceExhausted,
    StatusCode.UNAVAILABLE: Unavailable,
    # A server that is stopping cancels the calls that it has not yet taken up.
    StatusCode.CANCELLED: Unavailable,
    StatusCode.DEADLINE_EXCEEDED: DeadlineExceeded,
}


def error_for(code: StatusCode, message: str) -> ShortlistError:
    return _BY_CODE.get(code, InternalError)(message)
