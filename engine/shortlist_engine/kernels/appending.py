"""An array that grows without being copied."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

_Number = TypeVar("_Number", bound=np.generic)


@dataclass(frozen=True, eq=False)
class Appendable(Generic[_Number]):
    """`array` never changes, so threads may read it while a longer one is made.

    A longer one shares its memory, and so costs only the new rows.
    """

    array: NDArray[_Number]
    # The buffer that `array` begins. Only the first `plus` may write into it, so that one takes it away.
    _room: list[NDArray[_Number]] = field(default_factory=list)

    def plus(self, rows: NDArray[_Number]) -> "Appendable[_Number]":
        used, needed = len(self.array), len(self.array) + len(rows)
        buffer = self._room.pop() if self._room else None
        if buffer is None or len(buffer) < needed:
            buffer = np.empty((needed + used // 2, *self.array.shape[1:]), self.array.dtype)
            buffer[:used] = self.array
        buffer[used:needed] = rows
        return Appendable(buffer[:needed], [buffer])
