"""How large a network suits the data, and how long to train it. Work is counted, never timed."""

from typing import Any

import scipy.sparse as sp

from shortlist_engine.api import Dataset
from shortlist_plugins.generators.two_tower.trainer import Trainer


def sizes(data: Dataset) -> dict[str, Any]:
    small = data.sequences.nnz < 100_000
    return {"dimensions": 32, "layers": [64], "negatives": 256, "batch_size": 512} if small else {}


def examples(trainer: Trainer, items: sp.csr_array, warm: bool) -> int:
    epoch = len(trainer.examples)
    if trainer.config.epochs:
        return epoch * trainer.config.epochs
    return min(epoch * 4, 1_000_000) // (3 if warm else 1)
