"""How to evaluate. Each option is a flag of `shortlist evaluate`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from shortlist_engine import limits
from shortlist_engine.config.settings import Settings


class EvaluationOptions(Settings):
    split: Literal["replay", "next-basket", "next-click", "time", "last", "random"] | None = None
    """By default, `replay`."""
    repeats: bool | None = None
    """Whether what the user took before can be a right answer. By default, for a next basket or click."""
    share: float | None = Field(default=None, gt=0, lt=1)
    """How much a split by time or at random holds out. By default, 0.2."""
    k: int = Field(default=10, ge=1, le=limits.K)
    only: list[str] | None = None
    """Train just these components."""
    users: int = Field(default=5000, ge=0)
    """Ask at most so many questions; 0 for all."""

    @property
    def with_repeats(self) -> bool:
        return self.split in ("next-basket", "next-click") if self.repeats is None else self.repeats

    @model_validator(mode="after")
    def _share_has_a_split(self) -> Self:
        if self.share and self.split not in ("time", "random"):
            raise ValueError("a share goes with the split `time` or `random`; name one")
        return self
