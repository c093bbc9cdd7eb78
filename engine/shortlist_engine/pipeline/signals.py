"""A signal is something that a generator can tell the rankers of a candidate."""

from enum import Enum
from typing import NamedTuple, Self


class View(Enum):
    WHOLE = ""  # its score on the whole history
    RECENT = "recent"  # on the five latest items
    LAST = "last"  # on the latest item
    DETAILS = "details"  # what its `detail` gives


LATEST = {View.RECENT: 5, View.LAST: 1}


class Signal(NamedTuple):
    generator: str
    view: View = View.WHOLE

    def __str__(self) -> str:
        """As manifests and explanations name it: `wmf`, `wmf.recent`."""
        return f"{self.generator}.{self.view.value}" if self.view.value else self.generator

    @classmethod
    def parse(cls, text: str) -> Self:
        generator, _, view = text.partition(".")
        return cls(generator, View(view))
