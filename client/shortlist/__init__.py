"""The SDK of Shortlist, a recommendation engine. See docs/sdk.md."""

from shortlist.channels import Tls
from shortlist.clients import AsyncClient, Client
from shortlist.errors import (
    AccessDenied,
    DeadlineExceeded,
    InternalError,
    InvalidArgument,
    NotFound,
    NotReady,
    ResourceExhausted,
    ShortlistError,
    Unavailable,
)
from shortlist.queries import Row
from shortlist.results import (
    Audience,
    Cause,
    Contribution,
    Explanation,
    Explanations,
    Item,
    Rating,
    Ratings,
    Recorded,
    ScoredUser,
    SimilarUser,
    SimilarUsers,
    Slate,
)
from shortlist.tokens import browser_token

__all__ = [
    "AccessDenied",
    "AsyncClient",
    "Audience",
    "Cause",
    "Client",
    "Contribution",
    "DeadlineExceeded",
    "Explanation",
    "Explanations",
    "InternalError",
    "InvalidArgument",
    "Item",
    "NotFound",
    "NotReady",
    "Rating",
    "Ratings",
    "Recorded",
    "ResourceExhausted",
    "Row",
    "ScoredUser",
    "ShortlistError",
    "SimilarUser",
    "SimilarUsers",
    "Slate",
    "Tls",
    "Unavailable",
    "browser_token",
]
