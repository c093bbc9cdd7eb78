"""The trained query tower for one request: `QueryNetwork.forward`, as a single kernel."""

import numpy as np

from shortlist_engine.api import Floats, Rows, kernel, lanes
from shortlist_plugins.generators.two_tower.network import QueryNetwork

# `positions` and `skip`; then the layers' matrices end to end, their biases side by side, and their widths.
Packed = tuple[Floats, Floats, Floats, Floats, Rows]

_RUN = 4 * lanes.LANES  # a layer's outputs are padded to whole runs, each of which stays in registers


def packed(network: QueryNetwork) -> Packed:
    inputs, matrices, biases = network.weights["skip"].size, [], []
    for matrix, own in network.layers:
        padding = 0, -matrix.shape[1] % _RUN
        matrices.append(np.pad(matrix, ((0, inputs - len(matrix)), padding)))
        biases.append(np.pad(own, ((0, 0), padding)))
        inputs = biases[-1].shape[1]
    widths = np.array([each.shape[1] for each in biases], np.int32)
    layers = np.concatenate(matrices, axis=None), np.hstack(biases), widths
    return network.weights["positions"], network.weights["skip"], *layers


@kernel
def query_vector(
    network: Packed,
    spans: Rows,
    history: Floats,
    weights: Floats,
    user: Floats,
    blend: Floats,
    temperature: float,
) -> Floats:
    """Σ_heads blend · the head's unit query / temperature; or an empty array with nothing to go on.

    `history` is (n, dimensions), oldest first. `user` is the sum of their features' rows, or empty.
    """
    positions, skip, matrices, biases, widths = network
    size, known = skip.shape[1], len(user) > 0
    pools = np.zeros(skip.shape, np.float32)
    for pool in range(len(positions)):
        for i in range(len(history)):
            span, weight = spans[len(history) - 1 - i], weights[i]
            for j in range(size):
                pools[pool, j] += weight * positions[pool, span, j] * history[i, j]
        scale = _to_unit(pools[pool])
        known |= bool(scale > 0)
        for j in range(size):
            pools[pool, j] *= scale
    for j in range(len(user)):
        pools[-1, j] = user[j]
    query = np.zeros(size if known else 0, np.float32)

    first = _times(pools.reshape(-1), matrices, widths[0])  # the heads share it
    for head in range(len(blend) if known else 0):
        flow, weights_at, biases_at = first.copy(), pools.size * widths[0], 0
        for width in widths[1:]:
            for j in range(len(flow)):
                flow[j] = max(flow[j] + biases[head, np.uint32(biases_at + j)], np.float32(0))
            inputs, flow = len(flow), _times(flow, matrices[weights_at:], width)
            weights_at, biases_at = weights_at + inputs * width, biases_at + inputs
        for j in range(size):
            flow[j] += biases[head, np.uint32(biases_at + j)]
        for pool in range(len(pools)):
            for j in range(size):
                flow[j] += skip[pool, j] * pools[pool, j]
        scale = np.float32(blend[head] * _to_unit(flow) / temperature)
        for j in range(size):
            query[j] += scale * flow[j]
    return query


@lanes.inlined
def _to_unit(vector: Floats) -> np.float32:
    square = np.float32(0)
    for j in range(len(vector)):
        square += vector[j] * vector[j]
    return np.float32(1) / np.sqrt(square) if square > 0 else square


@kernel
def _times(inputs: Floats, matrix: Floats, width: int) -> Floats:
    """inputs @ matrix. The rows of inputs that the ReLU has shut are not read."""
    rows, count = np.empty(len(inputs), np.uint32), 0
    for row in range(len(inputs)):
        rows[count] = row
        count += inputs[row] != 0
    outputs, step = np.empty(width, np.float32), lanes.LANES
    for first in range(0, width, _RUN):
        s0 = s1 = s2 = s3 = lanes.repeat(0)
        for i in range(count):
            value, at = lanes.repeat(inputs[rows[i]]), np.int64(rows[i]) * width + first
            s0 += value * lanes.load(matrix, at)
            s1 += value * lanes.load(matrix, at + step)
            s2 += value * lanes.load(matrix, at + 2 * step)
            s3 += value * lanes.load(matrix, at + 3 * step)
        lanes.store(outputs, first, s0)
        lanes.store(outputs, first + step, s1)
        lanes.store(outputs, first + 2 * step, s2)
        lanes.store(outputs, first + 3 * step, s3)
    return outputs
