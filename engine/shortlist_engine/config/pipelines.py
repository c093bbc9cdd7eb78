"""The [pipelines] section."""

from typing import Any

from pydantic import Field

from shortlist_engine import limits
from shortlist_engine.config.settings import Settings


class PipelineConfig(Settings):
    generators: list[str] | None = None
    """By default, those that training chose."""
    rankers: list[str] | None = None
    """By default, those that training chose."""
    rules: list[str] | None = None
    """By default, every rule that the config sets up."""
    params: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Parameters by component."""
    filter: dict[str, Any] = Field(default_factory=dict)
    """Holds beside a request's own filter."""
    candidates: int | None = Field(default=None, ge=1, le=limits.K)
    """How many each generator gives. By default, what training chose."""
    allow_repeats: bool = False
    """Whether items that the user has taken may be recommended."""
    fill: bool = True
    """Whether the fallback fills up what the generators leave short."""
    user_history: bool = True
    """If off, only the request's own history steers it; what the user took or disliked is still kept out."""
