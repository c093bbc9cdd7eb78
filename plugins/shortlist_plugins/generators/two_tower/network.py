"""The two towers, their loss, and its gradient.

item    v = unit(its id's row of the table + Σ value · its features' rows)
pools   p_k = unit(Σ_history strength · positions[k, span of its age] ⊙ v), and last the user's features' rows
query   q = unit(Σ_k skip[k] ⊙ p_k + ReLU layers(p)), where each head has its own biases
loss    −log(e^s / (e^s + Σ_negatives count · e^s')), with s = q · v / temperature for the target
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from shortlist_engine.api import Floats, Rows
from shortlist_plugins.generators.two_tower import kernels
from shortlist_plugins.generators.two_tower.batches import Batch
from shortlist_plugins.generators.two_tower.kernels import Bags
from shortlist_plugins.generators.two_tower.settings import TwoTowerConfig

Weights = dict[str, Floats]

_FADES = (4.0, 1.5, 0.5)  # the pools start on the last item, the last few, and the whole history


class Units(NamedTuple):
    vectors: Floats  # (n, dimensions) of length 1 or 0
    scales: Floats  # (n,) what they were multiplied by

    @classmethod
    def of(cls, vectors: Floats) -> Self:
        """Normalises in place."""
        units = cls(vectors, np.empty(len(vectors), vectors.dtype))
        kernels.normalise(*units)
        return units

    def back(self, slopes: Floats) -> Floats:
        kernels.normalise_back(*self, slopes)
        return slopes


class Trace(NamedTuple):
    """What a pass through the query tower leaves for the way back."""

    pools: Units  # (examples · pools, dimensions)
    inputs: list[Floats]  # of each layer
    gates: list[Floats]  # what dropout and the ReLU multiplied each layer's input by
    queries: Units


def summed(bags: Bags, table: Floats) -> Floats:
    sums = np.zeros((len(bags.bounds) - 1, table.shape[1]), table.dtype)
    kernels.gather(*bags, table, sums)
    return sums


@dataclass(frozen=True)
class QueryNetwork:
    """The query tower's weights. The item tower has only the table, which is passed in."""

    weights: Weights

    @classmethod
    def fresh(
        cls, config: TwoTowerConfig, spans: Rows, heads: int, users: bool, random: np.random.Generator
    ) -> Self:
        size, ages = config.dimensions, spans.searchsorted(np.arange(spans[-1] + 1)) + 1.0
        fades = np.array(_FADES if len(ages) > 1 else [0])
        weights = {
            "positions": np.repeat((ages ** -fades[:, None])[..., None], size, axis=2),
            "skip": np.ones((len(fades) + users, size)) / len(fades),
        }
        widths = [weights["skip"].size, *config.layers, size]
        for layer, shape in enumerate(pairwise(widths)):
            spread = 0.1 if layer == len(config.layers) else 1
            weights[f"matrix{layer}"] = random.normal(0, spread / np.sqrt(shape[0]), shape)
            weights[f"biases{layer}"] = np.zeros((heads, shape[1]))
        return cls({name: each.astype(np.float32) for name, each in weights.items()})

    @property
    def layers(self) -> list[tuple[Floats, Floats]]:
        count = sum(name.startswith("matrix") for name in self.weights)
        return [(self.weights[f"matrix{at}"], self.weights[f"biases{at}"]) for at in range(count)]

    def forward(self, sums: Floats, users: Floats, heads: Rows, masks: list[Floats] | None = None) -> Trace:
        """`sums` is (examples, spans, dimensions), `users` (examples, dimensions). `masks` are dropout's."""
        positions, skip = self.weights["positions"], self.weights["skip"]
        pools = np.zeros((len(sums), len(positions), sums.shape[2]), sums.dtype)
        kernels.mix(sums, positions, pools)
        units = Units.of(pools.reshape(-1, sums.shape[2]))
        flow = np.concatenate([pools, users[:, None]], axis=1) if len(skip) > len(positions) else pools
        flow, inputs, gates = flow.reshape(len(sums), -1), [], []
        for layer, (matrix, biases) in enumerate(self.layers):
            gate = masks[layer] if masks else np.ones_like(flow)
            gates.append(gate * (flow > 0) if layer else gate)
            inputs.append(flow * gates[-1])
            flow = inputs[-1] @ matrix
            flow += biases[heads]
        flow += np.einsum("ikj,kj->ij", inputs[0].reshape(len(sums), *skip.shape), skip)
        return Trace(units, inputs, gates, Units.of(flow))

    def both_towers(
        self, table: Floats, batch: Batch, masks: list[Floats] | None = None
    ) -> tuple[Units, Floats, Trace]:
        """The batch's items' vectors, their sums by example and span, and the pass that gives the queries."""
        table = table.take(batch.rows, axis=0)
        items = Units.of(summed(batch.items, table))
        sums = summed(batch.histories, items.vectors).reshape(len(batch.heads), -1, table.shape[1])
        return items, sums, self.forward(sums, summed(batch.users, table), batch.heads, masks)

    def gradient(
        self, table: Floats, batch: Batch, masks: list[Floats] | None, temperature: float
    ) -> tuple[float, Weights, Floats]:
        """The loss, its slopes by the weights, and those by the batch's rows of the table."""
        items, sums, trace = self.both_towers(table, batch, masks)
        loss, by_queries, by_items = _softmax(trace.queries.vectors / temperature, items.vectors, batch)
        slopes, by_sums, by_users = self._backward(trace, sums, batch.heads, by_queries / temperature)
        kernels.scatter(*batch.histories, by_items, by_sums.reshape(-1, table.shape[1]))
        by_table = np.zeros((len(batch.rows), table.shape[1]), table.dtype)
        kernels.scatter(*batch.items, by_table, items.back(by_items))
        kernels.scatter(*batch.users, by_table, by_users)
        return loss, slopes, by_table

    def shares(self, history: Floats, spans: Rows, user: Floats, blend: Floats) -> Floats:
        """(history, dimensions) what each weighted item vector adds to the blended query.

        With its lengths and ReLU gates held as they are, the tower is linear in the history.
        """
        positions, skip = self.weights["positions"], self.weights["skip"]
        heads = np.arange(len(blend), dtype=np.int32)
        sums = np.equal.outer(np.arange(positions.shape[1]), spans) @ history
        trace = self.forward(sums[None].repeat(len(heads), 0), user[None].repeat(len(heads), 0), heads)
        pools = positions[:, spans] * history * trace.pools.scales[: len(positions), None, None]
        (first, _), *rest = self.layers
        flow = np.hstack(list(pools)) @ first[: positions[:, 0].size]
        for gate, (matrix, _) in zip(trace.gates[1:], rest, strict=True):
            flow = (flow * gate[:, None]) @ matrix
        flow += np.einsum("kij,kj->ij", pools, skip[: len(positions)])
        return np.einsum("h,hij->ij", blend * trace.queries.scales, flow)

    def _backward(
        self, trace: Trace, sums: Floats, heads: Rows, by_queries: Floats
    ) -> tuple[Weights, Floats, Floats]:
        positions, skip = self.weights["positions"], self.weights["skip"]
        slope = by_output = trace.queries.back(by_queries)
        pools = trace.inputs[0].reshape(len(sums), *skip.shape)
        slopes = {"skip": np.einsum("ikj,ij->kj", pools, by_output), "positions": np.zeros_like(positions)}
        for layer, (matrix, biases) in reversed(list(enumerate(self.layers))):
            slopes[f"matrix{layer}"] = trace.inputs[layer].T @ slope
            slopes[f"biases{layer}"] = np.eye(len(biases), dtype=slope.dtype)[:, heads] @ slope
            slope = slope @ matrix.T
            if not layer:
                slope += (by_output[:, None] * skip).reshape(slope.shape)
            slope *= trace.gates[layer]
        slope = slope.reshape(pools.shape)
        by_pools, by_sums = np.ascontiguousarray(slope[:, : len(positions)]), np.zeros_like(sums)
        trace.pools.back(by_pools.reshape(-1, sums.shape[2]))
        kernels.mix_back(sums, positions, by_pools, by_sums, slopes["positions"])
        return slopes, by_sums, np.ascontiguousarray(slope[:, -1])


def _softmax(queries: Floats, items: Floats, batch: Batch) -> tuple[float, Floats, Floats]:
    """The loss and its slopes by both. Scores are bounded by the temperature, so e^s cannot overflow."""
    targets, negatives, counts = batch.targets, items[: len(batch.counts)], batch.counts
    odds = queries @ negatives.T
    np.exp(odds, out=odds)
    kernels.strike(odds, *batch.taken)
    owners = np.repeat(np.arange(len(queries)), np.diff(targets.bounds))
    own = np.exp(np.einsum("ij,ij->i", queries[owners], items[targets.rows]))
    rest = (odds @ counts)[owners]
    loss = float(targets.weights @ np.log(1 + rest.astype(float) / own))

    shares = targets.weights / (own + rest)
    push = np.add.reduceat(shares, targets.bounds[:-1])[:, None]
    pull = targets._replace(weights=-shares * rest)
    by_queries = odds @ (negatives * counts[:, None]) * push + summed(pull, items)
    by_items = np.zeros_like(items)
    by_items[: len(counts)] = odds.T @ (queries * push) * counts[:, None]
    kernels.scatter(*pull, by_items, queries)
    return loss, by_queries, by_items
