"""What a caller gets. The messages of the same names in recommender.proto describe the fields."""

from dataclasses import dataclass, field
from enum import Enum, auto


@dataclass(slots=True)
class Provenance:
    snapshot_id: str = ""
    recommendation_id: str = ""
    unknown_items: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    fallback: bool = False
    fallback_reason: str = ""
    variant: str = ""


@dataclass(slots=True)
class Slate:
    """Items in the order to show them. Each list has an entry for each item."""

    ids: list[str]
    scores: list[float]
    sources: list[list[str]]
    probabilities: list[float] | None
    attributes: list[dict[str, object]] | None
    provenance: Provenance
    next_page_token: str = ""
    matches: int | None = None


@dataclass(slots=True)
class PageSlate:
    slate: Slate
    row: int
    by: str = ""
    value: str | float | bool | None = None


class Absence(Enum):
    """Why an item is not in a slate."""

    UNKNOWN_ITEM = auto()
    HIDDEN = auto()
    SEEN = auto()
    DISLIKED = auto()
    FILTERED = auto()
    EXCLUDED = auto()
    NOT_PROPOSED = auto()
    REMOVED_BY_RULE = auto()
    RANKED_LOWER = auto()
    VARIANT = auto()


@dataclass(slots=True)
class Explanation:
    id: str = ""
    rank: int = 0
    score: float = 0.0
    baseline: float = 0.0
    contributions: list[tuple[str, float]] = field(default_factory=list)  # names and values
    sources: list[str] = field(default_factory=list)
    causes: list[tuple[str, float]] = field(default_factory=list)  # item ids and shares
    sentence: str = ""
    absence: Absence | None = None
    absent_reason: str = ""
    probability: float | None = None
