"""What a fit is given beside its data: a seed, threads, a warm start, and a place for progress and notes."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from shortlist_engine.kernels.arrays import Rows

_Result = TypeVar("_Result")

# What `fit` returns and the engine stores. A value is a finite numpy array, a CSR matrix, bytes, a
# `VectorIndex`, `Strings`, plain JSON, or a dict of these. Matrices come back as int32 and float32 CSR.
State = dict[str, Any]


def cores() -> int:
    """How many CPUs this process may use, within its affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@dataclass(frozen=True)
class Previous:
    """An earlier fit of the same component with the same settings, from which this one may start."""

    state: State
    items: Rows  # (items,) each item's row in that fit, or -1
    users: Rows  # (users,) likewise
    unseen: float = 1.0  # at most this share of the likes are new to it


@dataclass
class Run:
    """The context of one call to `fit`."""

    seed: int = 0
    threads: int = field(default_factory=cores)
    previous: Previous | None = None
    # This fit only serves to choose settings or to train the rankers, on a part of the data. Its scores
    # should be like the final fit's, but it may skip what only serving needs.
    trial: bool = False
    progress: Callable[[float], None] = lambda done: None  # takes the share done, 0 to 1
    notes: dict[str, object] = field(default_factory=dict)  # JSON that `train` prints and the manifest keeps
    shards: int | None = None  # into how many blocks the config asks that the work be cut
    # Large arrays of the data and of `previous` are mapped from files. This lets go of the pages that were
    # read, which come back when they are next needed.
    release: Callable[[], None] = lambda: None

    def map(
        self, function: Callable[..., _Result], blocks: Iterable[tuple[object, ...]], *shared: object
    ) -> list[_Result]:
        """`[function(*block, *shared) for block in blocks]`, side by side: on threads, or across a cluster.

        So `function` should release the GIL, and must return its result and leave its arguments unchanged.
        """
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(lambda block: function(*block, *shared), blocks))

    def blocks(self, matrix: sp.csr_array, count: int | None = None) -> list[slice]:
        """Runs of rows with about equally many entries. The threads do not change them, or the results."""
        count = count or self.shards or max(16, matrix.nnz // 2**20)
        cuts = np.searchsorted(matrix.indptr, np.linspace(0, matrix.nnz, count + 1)[1:-1])
        return [slice(a, b) for a, b in pairwise(sorted({0, *cuts.tolist(), matrix.shape[0]}))]
