"""How a source was understood, and what came of it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, SupportsInt

from shortlist_engine.errors import InvalidInput, counted


class ColumnUse(NamedTuple):
    column: str
    meaning: str
    example: str  # the first value, as it was understood


@dataclass
class Report:
    source: str
    format: str = ""
    encoding: str | None = None
    separator: str | None = None
    columns: list[ColumnUse] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # what is wrong with the first few skipped rows
    skipped: int = 0
    noun: str = "events"  # what the counts below count
    read: int = 0
    stored: int = 0
    duplicates: int = 0  # stored before
    forgotten: int = 0  # left out because their user was forgotten
    expired: int = 0  # left out because they are older than `keep_days`
    import_id: int | None = None  # for `shortlist undo-import`
    part: str = ""  # the file of a folder or archive that is being read
    # A source is read in blocks. What one has settled, such as a column's decimal mark, holds for the rest.
    choices: dict[str, str] = field(default_factory=dict, repr=False)
    open_cancellation: set[str] = field(default_factory=set, repr=False)  # the order that a block ended in
    _notes: Counter[tuple[str, str]] = field(default_factory=Counter, repr=False)

    @property
    def notes(self) -> list[str]:
        notes = self._notes.items()
        return [text.replace("{}", counted(n, noun), 1) if noun else text for (text, noun), n in notes]

    def note(self, text: str, count: SupportsInt = 1, noun: str = "") -> None:
        """Add a remark, once. With a `noun`, its `{}` stands for the count over all blocks."""
        if count:
            self._notes[text, noun] += int(count)

    def error(self, message: str, part: str | None = None) -> InvalidInput:
        return InvalidInput(
            ": ".join(filter(None, (self.source, self.part if part is None else part, message)))
        )
