"""The [experiments.NAME] and [results] sections. See docs/experiments.md."""

import math
import re
from datetime import UTC, datetime
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from shortlist_engine.config.settings import Settings

Metric = Literal["conversion", "clicks", "revenue"]


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise ValueError("a name has up to 64 letters, digits, dots, _ and -")
    return name


_Name = Annotated[str, AfterValidator(_plain_name)]
_Moment = Annotated[datetime, AfterValidator(lambda moment: moment.replace(tzinfo=moment.tzinfo or UTC))]


class ExperimentConfig(Settings):
    pipeline: str = "default"
    """Requests for this pipeline are split by user."""
    variants: dict[_Name, str] = Field(min_length=2, max_length=20)
    """Each variant's pipeline. The first is the control."""
    shares: dict[str, PositiveFloat] = Field(default_factory=dict)
    """Of the users, by variant. Variants that are left out divide the rest equally."""
    start: _Moment | None = None
    """A date or a time, in UTC unless it has an offset."""
    end: _Moment | None = None
    """The first moment that is not part of it."""
    metric: Metric | None = None
    """What the verdict is on. By default conversion, or clicks where there are no purchases."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if strangers := self.shares.keys() - self.variants.keys():
            raise ValueError(f"shares names {min(strangers)!r}, which is not one of the variants")
        if len(self.shares) < len(self.variants) and sum(self.shares.values()) >= 1:
            raise ValueError("the shares leave no users for the other variants; give fractions of 1")
        if self.period[0] >= self.period[1]:
            raise ValueError("end must be after start")
        return self

    @property
    def period(self) -> tuple[float, float]:
        """Start and end, in seconds."""
        return (
            self.start.timestamp() if self.start else -math.inf,
            self.end.timestamp() if self.end else math.inf,
        )

    @property
    def split(self) -> dict[str, float]:
        """Every variant's share. They add up to 1."""
        rest = (1 - sum(self.shares.values())) / max(len(self.variants) - len(self.shares), 1)
        weights = {variant: self.shares.get(variant, rest) for variant in self.variants}
        return {variant: weight / sum(weights.values()) for variant, weight in weights.items()}


def _one_at_a_time(experiments: dict[str, ExperimentConfig]) -> dict[str, ExperimentConfig]:
    for (name, one), (other_name, other) in combinations(experiments.items(), 2):
        if (
            one.pipeline == other.pipeline
            and one.period[0] < other.period[1]
            and other.period[0] < one.period[1]
        ):
            raise ValueError(
                f"{name} and {other_name} split the pipeline {one.pipeline!r} at the same time; "
                "give them dates that do not overlap"
            )
    return experiments


ExperimentsConfig = Annotated[dict[_Name, ExperimentConfig], AfterValidator(_one_at_a_time)]


class ResultsConfig(Settings):
    log_slates: bool = True
    """Keep the slates that a server gives. Results and experiments are counted from them."""
    keep_days: float = Field(default=30, gt=0, le=3650)
    """After so long a slate is deleted. The daily totals stay."""
    window_hours: float = Field(default=24, ge=0, le=720)
    """An event with no recommendation id is credited, apart, to a slate that held its item this recently."""
