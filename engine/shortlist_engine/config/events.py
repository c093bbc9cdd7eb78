"""The [events] section."""

from typing import Literal

from pydantic import Field, field_validator

from shortlist_engine.config.settings import Settings


class EventsConfig(Settings):
    weights: dict[str, float] = Field(default_factory=dict)
    """Weights by event type, over the built-in ones. Below 0 is a dislike, and 0 an impression."""
    types: dict[str, str] = Field(default_factory=dict)
    """Your own event types, each with the known type that it stands for."""
    rating_scale: tuple[float, float] | None = None
    """The lowest and highest rating. Measured by default."""
    dislike_below: float | None = None
    """A lower rating is a dislike. By default, the middle of the scale that the ratings use."""
    ratings: Literal["latest", "mean"] = "latest"
    """What counts when a user rates an item again."""
    ordered: bool | None = None
    """Whether the order of a history matters. Measured by default."""
    fade: float | None = Field(default=None, ge=0, le=8)
    """The i-th latest item of a history weighs i^-fade. Measured by default."""
    longest_history: int = Field(default=1000, ge=1, le=100_000)
    """Generators see so many of a user's latest liked items. All are kept out of answers."""

    @field_validator("rating_scale")
    @classmethod
    def _ascending(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and not scale[0] < scale[1]:
            raise ValueError("give the lowest rating and then the highest, such as [1, 5]")
        return scale
