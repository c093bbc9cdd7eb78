"""Gradient descent. A step is cut into shards of a fixed size, so threads do not change the result."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.api import Floats, Rows, Run
from shortlist_plugins.generators.two_tower.batches import BatchSampler
from shortlist_plugins.generators.two_tower.kernels import adagrad
from shortlist_plugins.generators.two_tower.network import QueryNetwork, Weights
from shortlist_plugins.generators.two_tower.settings import TwoTowerConfig

SHARD = 256
_DRAWN_AT_ONCE = 2**21


@dataclass
class TowerOptimizer:
    """Changes the network in place by Adam, and the rows of the table that a step uses by Adagrad."""

    network: QueryNetwork
    table: Floats  # (rows, dimensions)
    squares: Floats  # (rows,) Adagrad's sums
    examples: BatchSampler
    config: TwoTowerConfig

    def __post_init__(self) -> None:
        self._moments = {
            name: np.zeros((2, *w.shape), np.float32) for name, w in self.network.weights.items()
        }
        self._steps = 0

    def train(self, count: int, run: Run) -> float:
        """Learn from so many examples, at a rate that falls to 0. Returns the mean loss of the last steps."""
        random, size, done, losses = np.random.default_rng(run.seed), self.config.batch_size, 0, []
        widest = max(len(matrix) for matrix, _ in self.network.layers)
        kept = 1 - self.config.dropout
        # Masks are windows onto one long run of coin tosses, which is far cheaper than tossing anew.
        tosses = ((random.random(4 * SHARD * widest) < kept) / kept).astype(np.float32)
        with ThreadPoolExecutor(run.threads) as pool:
            while done < count:
                drawn = min(count - done, max(len(self.examples), 16 * size), _DRAWN_AT_ONCE)
                for step in np.array_split(self.examples.epoch(drawn, random), -(-drawn // size)):
                    shards = np.array_split(step, -(-len(step) // SHARD))
                    seeds = random.integers(2**62, size=len(shards))
                    loss, slopes, changes = zip(
                        *pool.map(partial(self._shard, tosses), shards, seeds), strict=True
                    )
                    pace = min((done + size) / (0.02 * count), 1 - done / count)
                    parts = min(run.threads, len(shards))
                    moving = pool.map(partial(self._move_table, changes, pace, parts), range(parts))
                    self._move_weights(slopes, pace)
                    list(moving)
                    losses.append(sum(loss) / len(shards))
                    done += len(step)
                    run.progress(done / count)
        return float(np.mean(losses[-20:] or 0))

    def _shard(
        self, tosses: Floats, examples: NDArray[np.int64], seed: int
    ) -> tuple[float, Weights, tuple[Rows, Floats]]:
        random = np.random.default_rng(seed)
        batch = self.examples.batch(examples, random)
        masks = [
            tosses[random.integers(len(tosses) // 2) :][: len(examples) * len(matrix)].reshape(
                -1, len(matrix)
            )
            for matrix, _ in self.network.layers
        ]
        loss, slopes, by_table = self.network.gradient(self.table, batch, masks, self.config.temperature)
        return loss / float(batch.targets.weights.sum()), slopes, (batch.rows, by_table)

    def _move_table(
        self, changes: tuple[tuple[Rows, Floats], ...], pace: float, parts: int, part: int
    ) -> None:
        for rows, slopes in changes:
            adagrad(self.table, self.squares, rows, slopes, self.config.embedding_rate * pace, part, parts)

    def _move_weights(self, slopes: tuple[Weights, ...], pace: float) -> None:
        self._steps += 1
        rate = self.config.learning_rate * pace * (1 - 0.98**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for name, weights in self.network.weights.items():
            slope, (mean, square) = sum(each[name] for each in slopes), self._moments[name]
            # The small terms keep an idle unit's moments out of the subnormal range, where arithmetic crawls.
            mean += 0.1 * (slope + 1e-20 - mean)
            square += 0.02 * (slope * slope + 1e-12 - square)
            weights -= rate * mean / np.sqrt(square)
