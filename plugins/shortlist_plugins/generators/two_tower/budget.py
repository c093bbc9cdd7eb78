"""How large a network suits the data, and how long to train it. Work is counted, never timed."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import Dataset
from shortlist_plugins.generators.two_tower.settings import TwoTowerConfig
from shortlist_plugins.generators.two_tower.trainer import SHARD

_EPOCHS = {True: 8, False: 14}  # by whether order matters
_FEWEST_STEPS, _MOST_EPOCHS = 150, 60  # for data so small that an epoch is a step or two
_WORK = 2.3e12  # multiply-adds in the forward passes of a fit to a million events
_SPARSE = 24  # a number in a row that is looked up costs as much as so many in a matrix product
_WARM_EPOCHS, _WARM_WORK = 0.4, (0.1, 0.25)  # a warm start's share of each


def sizes(data: Dataset) -> dict[str, object]:
    """Rules of thumb. With no order the layers have little to learn, and the vectors get the work."""
    events = data.sequences.nnz
    sparse = events < 100 * np.count_nonzero(data.catalogue.popularity)
    chosen: dict[str, object] = {"dropout": 0.25 if sparse and data.ordered else 0.1}
    if events < 100_000:
        batch_size = 64 if events < 5000 else 512
        return chosen | {"dimensions": 32, "layers": [64], "negatives": 256, "batch_size": batch_size}
    if data.ordered:
        return chosen
    return chosen | {"dimensions": 128 if data.n_items < 200_000 else 64, "layers": [64], "negatives": 1024}


def examples(
    data: Dataset, config: TwoTowerConfig, epoch: int, items: sp.csr_array, unseen: float | None
) -> int:
    """How many to train on. An epoch has `epoch` of them, and `items` are the items' bags.

    `unseen` is the share of the events that are new to a warm start, or None with none.
    """
    if config.epochs:
        return epoch * config.epochs
    wanted = max(epoch * _EPOCHS[data.ordered], min(_FEWEST_STEPS * config.batch_size, epoch * _MOST_EPOCHS))
    # More events earn more work. A huge catalogue gets less, since no budget would teach each of its items.
    work = _WORK * np.clip((data.sequences.nnz / 1e6) ** 0.2, 1, 1.8) / np.clip(data.n_items / 300_000, 1, 3)
    affordable = work / _cost(data, config, items)
    if unseen is None:
        return int(min(wanted, affordable))
    return int(min(wanted * _WARM_EPOCHS, affordable * np.clip(3 * unseen, *_WARM_WORK)))


def _cost(data: Dataset, config: TwoTowerConfig, items: sp.csr_array) -> float:
    """Of one example: its matrix products, its history, and its share of a shard's distinct items."""
    size, lengths = config.dimensions, np.diff(data.sequences.indptr)
    history = np.average(np.minimum(lengths / (1 + data.ordered), config.history), weights=lengths**0.5)
    negatives = min(config.negatives, data.n_items)
    distinct = min(history + 4 + negatives / SHARD, data.n_items / SHARD)
    products = size * negatives + sum(a * b for a, b in pairwise([3 * size, *config.layers, size]))
    return float(products + _SPARSE * size * (history + distinct * (items.nnz / data.n_items + 2)))
