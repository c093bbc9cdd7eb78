"""What a snapshot says of itself."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from shortlist_engine.config import EventsConfig
from shortlist_engine.data.health import Health

if TYPE_CHECKING:
    from shortlist_engine.api import Dataset, State

FORMAT = 1
ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]+", re.ASCII)


class Configured(BaseModel):
    """A plugin with all its settings."""

    role: Literal["generator", "ranker", "rule"]
    plugin: str
    settings: dict[str, object]


class Fitted(Configured):
    """One trained component."""

    package: str
    version: str
    chosen: list[str] = []  # the settings that training chose
    notes: dict[str, object] = {}
    seconds: float = 0


class Defaults(BaseModel):
    """The default pipeline, as training chose it."""

    candidates: dict[str, int]  # how many each generator gives; 0 makes it a reserve
    rankers: list[str] = []
    signals: list[str] = []  # the scores that the rankers read: "wmf", "wmf.recent", ...
    fast: str  # the generator of the `fast` pipeline
    earlier_share: float = 1.0  # of all likes, those that were known when the rankers were taught
    odds: tuple[float, float] = (1.0, 1.0)  # calibrates the first ranker's probabilities: new items, repeats


class Recipe(BaseModel):
    """What it takes to fit a snapshot again. It holds nothing about any user."""

    created: float
    sequence: int
    only: bool
    events: EventsConfig | None
    components: dict[str, Configured]


class Manifest(BaseModel):
    format: int = FORMAT
    id: str  # ids sort by age
    created: float
    store: str = ""  # the identity of the store that it was trained from
    sequence: int = 0  # it holds that store's writes up to this one
    read_at: int = 0  # the store's sequence number when it was read; later than `sequence` for a refit
    only: bool = False  # whether `--only` picked its components
    events: EventsConfig | None = None  # that section of the config, as it was
    held_back: str | None = None  # why training did not activate it
    counts: dict[str, int]
    components: dict[str, Fitted]
    left_out: dict[str, str] = {}  # why
    defaults: Defaults
    choices: dict[str, object] = {}  # what training settled about the data as a whole
    validation: dict[str, float] = {}  # NDCG on held-out events, for "default" and each component
    health: Health | None = None  # of the events that it was trained on
    stages: dict[str, float] = {}  # seconds
    checksums: dict[str, str] = {}  # SHA-256 by file

    @property
    def newest_write(self) -> int:
        return max(self.sequence, self.read_at)

    def predates(self, erasure: int) -> bool:
        """Whether it may hold the user who was erased at this sequence number."""
        return self.newest_write < erasure

    def recipe(self) -> Recipe:
        return Recipe.model_validate(self.model_dump())

    def held_back_notice(self) -> str | None:
        return self.held_back and (
            f"{self.held_back}; to serve it anyway, run `shortlist snapshots activate {self.id}`"
        )


@dataclass(frozen=True)
class Snapshot:
    manifest: Manifest
    data: "Dataset"
    states: "dict[str, State]"
