"""Page tokens. A token lists the ids served so far, so it holds on any worker, snapshot or history."""

import base64
import json
import zlib

from shortlist_engine import limits
from shortlist_engine.errors import InvalidInput

_MOST_BYTES = limits.PAGED_ITEMS * (limits.ID_LENGTH + 4)


def next_token(served: list[str]) -> str:
    if len(served) >= limits.PAGED_ITEMS:
        return ""
    # A small window keeps zlib from clearing 256 KB for every answer.
    packer = zlib.compressobj(1, zlib.DEFLATED, 10, 2)
    return base64.urlsafe_b64encode(packer.compress(json.dumps(served).encode()) + packer.flush()).decode()


def served_before(token: str) -> list[str]:
    if not token:
        return []
    try:
        served = json.loads(zlib.decompressobj().decompress(base64.urlsafe_b64decode(token), _MOST_BYTES))
        if isinstance(served, list) and len(served) < limits.PAGED_ITEMS:
            "".join(served).encode()  # Raises unless each is well-formed text.
            return served
    except (ValueError, TypeError, RecursionError, zlib.error):
        pass
    raise InvalidInput("page_token is not one that an earlier answer gave")
