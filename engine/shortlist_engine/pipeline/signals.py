"""A signal is something that a generator can tell the rankers of a candidate."""

from enum import Enum
from typing import NamedTuple, Self


class View(Enum):
    WHOLE = ""  # its score on the whole history
    RECENT = "recent"  # on the five latest items
    LAST = "last"  # on the latest item
    DETAILS = "details"  # what its `detail` gives


LATEST = {View.RECENT: 5, View.LAST: 1}
_REPEAT = ":repeat"


class Reading(NamedTuple):
    """A signal as a request reads it: where its scores go in a table."""

    generator: str
    latest: int  # how many of the latest items it sees, or 0 for all
    rows: slice
    details: bool


class Signal(NamedTuple):
    generator: str
    view: View = View.WHOLE
    # A score for an item that the user has had means something else, so repeats have their own signals.
    of_repeats: bool = False

    def __str__(self) -> str:
        """As manifests name it: `wmf`, `wmf.recent`, `wmf:repeat`."""
        return f"{self.generator}{'.' * bool(self.view.value)}{self.view.value}{_REPEAT * self.of_repeats}"

    @classmethod
    def parse(cls, text: str) -> Self:
        generator, _, view = text.removesuffix(_REPEAT).partition(".")
        return cls(generator, View(view), text.endswith(_REPEAT))
