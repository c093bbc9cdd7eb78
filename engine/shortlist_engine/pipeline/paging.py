"""Page tokens. A token lists the ids served so far, so it holds on any worker, snapshot or history."""

import base64
import zlib

from shortlist_engine import limits
from shortlist_engine.errors import InvalidInput

_MOST_BYTES = limits.PAGED_ITEMS * (4 * limits.ID_LENGTH + 1)
_PLAIN_BYTES = 1000  # Nearly every answer has a token, and compressing a short one would only cost time.
_END = "\0"  # which no id holds


def next_token(served: list[str]) -> str:
    if len(served) >= limits.PAGED_ITEMS:
        return ""
    text = f"{_END}{_END.join(served)}{_END}".encode()
    return base64.urlsafe_b64encode(text if len(text) <= _PLAIN_BYTES else zlib.compress(text, 1)).decode()


def served_before(token: str) -> list[str]:
    if not token:
        return []
    try:
        data = base64.urlsafe_b64decode(token)
        text = data if data.startswith(_END.encode()) else zlib.decompressobj().decompress(data, _MOST_BYTES)
        first, *served, last = text.decode().split(_END, limits.PAGED_ITEMS)
        if served and not first and not last:
            return served
    except (ValueError, zlib.error):
        pass
    raise InvalidInput("page_token is not one that an earlier answer gave")
