"""The errors that users see. Each message names the cause and the mend.

The service turns them into status codes and the CLI into exit codes. Every other exception is a bug.
"""

from collections.abc import Iterable


class ShortlistError(Exception):
    """A failure whose message is safe and useful to show to the caller."""


class InvalidInput(ShortlistError):
    """A request, file or setting is wrong, and will stay wrong if sent again."""


class NotFound(ShortlistError):
    """The thing to change or show does not exist."""


class NotReady(ShortlistError):
    """Something has to happen first, such as an import or a training."""


class Unavailable(ShortlistError):
    """The store or the snapshots cannot be reached now. Trying again may work."""


class OutOfSpace(ShortlistError):
    """The disk is full. Nothing was stored."""


class PluginFailed(ShortlistError):
    """A plugin raised, or returned something that breaks its contract."""


def unknown(what: str, name: str, valid: Iterable[str]) -> InvalidInput:
    """The error for a name that is not one of `valid`."""
    return InvalidInput(f"unknown {what} {name[:80]!r}; valid: {', '.join(sorted(valid)) or 'none'}")


def counted(count: int, plural: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"


def quoted(value: object) -> str:
    """In quotes, and cut short if it is long."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
