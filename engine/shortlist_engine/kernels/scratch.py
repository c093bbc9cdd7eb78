"""Working space for kernels."""

import threading

import numpy as np

from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS, Floats, Rows


class _Scratch(threading.local):
    """Each thread's zeros, which a kernel must leave as it found them.

    Making them anew would cost every request as much as there are items. The floats and the integers are the
    same memory, so that it stays in the processor's cache, and so a kernel may be given only one of them.
    """

    _floats, _integers = NO_FLOATS, NO_ROWS

    def floats(self, size: int) -> Floats:
        """At least `size` of them."""
        if size > len(self._floats):
            self._grow(size)
        return self._floats

    def integers(self, size: int) -> Rows:
        if size > len(self._integers):
            self._grow(size)
        return self._integers

    def _grow(self, size: int) -> None:
        self._floats = np.zeros(size + size // 16, np.float32)
        self._integers = self._floats.view(np.int32)


scratch = _Scratch()
