"""How to evaluate. Each option is a flag of `shortlist evaluate`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from shortlist_engine import limits
from shortlist_engine.config.settings import Settings


class EvaluationOptions(Settings):
    split: Literal["time", "last", "random"] | None = None
    """By default, the way that suits the data."""
    share: float | None = Field(default=None, gt=0, lt=1)
    """How much a split by time or at random holds out. By default, 0.2."""
    k: int = Field(default=10, ge=1, le=limits.K)
    only: list[str] | None = None
    """Train just these components."""
    users: int = Field(default=5000, ge=0)
    """Score a sample of so many users; 0 for all."""

    @model_validator(mode="after")
    def _share_has_a_split(self) -> Self:
        if self.share and self.split not in ("time", "random"):
            raise ValueError("a share goes with the split `time` or `random`; name one")
        return self
