"""The [training] section."""

from pydantic import Field

from shortlist_engine.config.settings import Settings


class TrainingConfig(Settings):
    seed: int = Field(default=0, ge=0, lt=2**31)
    """The same seed on the same data gives the same models."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """By default, one a core."""
    search: bool = True
    """Try a few values of the main settings on a validation split. If off, rules of thumb decide."""
    warm: bool = False
    """Start from the active snapshot's models."""
    every_minutes: float | None = Field(default=None, gt=0)
    """A server trains on this schedule, if anything has been written."""
    keep: int = Field(default=5, ge=1)
    """How many snapshots a training leaves."""
    worst_drop: float = Field(default=0.2, ge=0, le=1)
    """A snapshot that is worse than the active one by more than this share is held back. 1 allows any."""
    ray: str | None = None
    """The address of a Ray cluster to train and export on."""
    shards: int | None = Field(default=None, ge=1, le=100_000)
    """Into how many blocks a fit's work is cut. The more, the less a worker holds. By default, by size."""
