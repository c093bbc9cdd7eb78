"""The built-in two-tower network and its optimisers, written in PyTorch for `benchmarks.two_tower`."""

import numpy as np
import torch
from torch.nn import functional

from shortlist_engine.api import Floats
from shortlist_plugins.generators.two_tower.batches import Batch
from shortlist_plugins.generators.two_tower.kernels import Bags, strike
from shortlist_plugins.generators.two_tower.trainer import TowerOptimizer


class InPyTorch:
    """The trainer's network as it stands, for data with no user attributes. Table updates are sparse."""

    def __init__(self, trainer: TowerOptimizer) -> None:
        self.config, self.depth = trainer.config, len(trainer.network.layers)
        self.table = torch.tensor(trainer.table)
        self.weights = {
            name: torch.tensor(w, requires_grad=True) for name, w in trainer.network.weights.items()
        }
        self.squares = torch.tensor(trainer.squares)
        self.adam = torch.optim.Adam(
            self.weights.values(), self.config.learning_rate, (0.9, 0.98), fused=True
        )

    def train(self, batches: list[Batch]) -> None:
        for batch in batches:
            self.adam.zero_grad()
            self.loss(batch, self.config.dropout).backward()
            self.adam.step()
            with torch.no_grad():
                rows, slopes = torch.from_numpy(batch.rows).long(), self.used.grad
                self.squares[rows] += slopes.square().sum(1)
                self.table.index_add_(
                    0, rows, -self.config.embedding_rate * slopes * self.squares[rows, None].rsqrt()
                )

    def loss(self, batch: Batch, dropout: float) -> torch.Tensor:
        def summed(bags: Bags, table: torch.Tensor) -> torch.Tensor:
            bounds, rows, shares = (torch.from_numpy(each) for each in bags)
            shares = shares[: len(rows)]
            return functional.embedding_bag(rows, table, bounds[:-1], mode="sum", per_sample_weights=shares)

        weights, size, heads = self.weights, len(batch.heads), torch.from_numpy(batch.heads)
        self.used = self.table.detach().index_select(0, torch.from_numpy(batch.rows)).requires_grad_()
        items = functional.normalize(summed(batch.items, self.used))
        sums = summed(batch.histories, items).reshape(size, -1, items.shape[1])
        pools = functional.normalize(torch.einsum("isj,ksj->ikj", sums, weights["positions"]), dim=2)
        flow = pools = functional.dropout(pools, dropout)
        for layer in range(self.depth):
            flow = functional.dropout(flow.relu(), dropout) if layer else flow.flatten(1)
            flow = flow @ weights[f"matrix{layer}"] + weights[f"biases{layer}"][heads]
        queries = functional.normalize(flow + (pools * weights["skip"]).sum(1)) / self.config.temperature

        odds = (queries @ items[: len(batch.counts)].T).exp() * torch.from_numpy(unstruck(batch))
        owners = torch.from_numpy(np.repeat(np.arange(size), np.diff(batch.targets.bounds)))
        own = (queries[owners] * items[torch.from_numpy(batch.targets.rows)]).sum(1).exp()
        rest = (odds @ torch.from_numpy(batch.counts))[owners]
        return torch.from_numpy(batch.targets.weights) @ (rest / own).log1p()


def unstruck(batch: Batch) -> Floats:
    mask = np.ones((len(batch.heads), len(batch.counts)), np.float32)
    strike(mask, *batch.taken)
    return mask
