"""Browser tokens: JWTs that let a web page act for one user. See docs/http.md."""

import time

from shortlist.errors import InvalidArgument
from shortlist.values import Id, as_id

ALGORITHM = "HS256"
LONGEST_SECONDS = 31 * 86_400


def browser_token(write_key: str, user: Id, *, seconds: int = 3600) -> str:
    """A token for a page to send in place of an API key. No server is called."""
    import jwt

    if not write_key or not (user := as_id(user, "user")):
        raise InvalidArgument("a token needs a write key and a user")
    if not 0 < seconds <= LONGEST_SECONDS:
        raise InvalidArgument(f"a token lasts from 1 to {LONGEST_SECONDS:,} seconds")
    return jwt.encode({"sub": user, "exp": int(time.time() + seconds)}, write_key, ALGORITHM)
