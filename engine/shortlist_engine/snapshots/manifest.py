"""What a snapshot says of itself."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from shortlist_engine.api import Dataset, State
from shortlist_engine.registry.plugins import Role

FORMAT = 1
ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]+", re.ASCII)


class Fitted(BaseModel):
    """One trained component."""

    role: Role
    plugin: str
    package: str
    version: str
    settings: dict[str, Any]
    chosen: list[str] = []  # the settings that training chose
    notes: dict[str, Any] = {}
    seconds: float = 0


class Defaults(BaseModel):
    """The default pipeline, as training chose it."""

    candidates: dict[str, int]  # how many each generator gives; 0 makes it a reserve
    rankers: list[str] = []
    signals: list[str] = []  # the scores that the rankers read: "wmf", "wmf.recent", ...
    fast: str  # the generator of the `fast` pipeline


class Manifest(BaseModel):
    format: int = FORMAT
    id: str  # ids sort by age
    created: float
    store: str = ""  # the identity of the store that it was trained from
    sequence: int = 0  # it holds that store's writes up to this one
    counts: dict[str, int]
    components: dict[str, Fitted]
    left_out: dict[str, str] = {}  # why
    defaults: Defaults
    choices: dict[str, Any] = {}  # what training settled about the data as a whole
    validation: dict[str, float] = {}  # NDCG on held-out events, for "default" and each component
    stages: dict[str, float] = {}  # seconds
    checksums: dict[str, str] = {}  # SHA-256 by file


@dataclass(frozen=True)
class Snapshot:
    manifest: Manifest
    data: Dataset
    states: dict[str, State]
