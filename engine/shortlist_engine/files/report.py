"""How a source was understood, and what came of it."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Reading(NamedTuple):
    column: str
    meaning: str
    example: str  # the first value, as it was understood


@dataclass
class Report:
    source: str
    format: str = ""
    encoding: str | None = None
    separator: str | None = None
    columns: list[Reading] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # what is wrong with the first few skipped rows
    skipped: int = 0
    noun: str = "events"  # what the counts below count
    read: int = 0
    stored: int = 0
    duplicates: int = 0  # stored before
    forgotten: int = 0  # left out because their user was forgotten
