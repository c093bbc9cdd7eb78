"""Working space for kernels."""

import threading

import numpy as np
from numpy.typing import DTypeLike


class Scratch(threading.local):
    """Each thread's zeros, one a row, which a kernel must leave as it found them.

    Making them anew would cost every request as much as there are rows.
    """

    def __init__(self, rows: int, dtype: DTypeLike = np.float32) -> None:
        self.zeros = np.zeros(rows, dtype)
