"""The trained network as two ONNX graphs.

The table of embeddings is an input and not a constant, so workers share one memory-mapped copy of it.
"""

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from shortlist_engine.api import Rows
from shortlist_plugins.generators.two_tower.network import QueryNetwork

_OPSET, _IR_VERSION = 17, 8  # old enough for any runtime of recent years


def item_tower(size: int) -> bytes:
    """Each item is a bag of the table's rows, padded with a weight of 0."""
    graph = _Graph()
    rows = graph.op("Gather", graph.input("table", "rows", size), graph.input("rows", "n", "m", whole=True))
    weights = graph.op("Unsqueeze", graph.input("values", "n", "m"), graph.axes(1))
    sums = graph.op("Squeeze", graph.op("MatMul", weights, rows), graph.axes(1))
    return graph.finish(graph.op("LpNormalization", sums), "vectors", "n", size)


def query_tower(network: QueryNetwork, spans: Rows, temperature: float) -> bytes:
    """`QueryNetwork.forward`, for one history and every head."""
    graph, positions, skip = _Graph(), network.weights["positions"], network.weights["skip"]
    count, width, size = positions.shape
    history, weights = graph.input("history", "n", size), graph.input("weights", "n")

    # A history of n items takes the last n columns of this (spans, positions) matrix of zeros and ones.
    members = graph.constant(np.equal.outer(np.arange(width), spans[::-1]))
    start = graph.op("Sub", graph.axes(len(spans)), graph.op("Shape", weights))
    members = graph.op("Slice", members, start, graph.axes(len(spans)), graph.axes(1))
    sums = graph.op("MatMul", graph.op("Mul", members, weights), history)
    pools = graph.op("ReduceSum", graph.op("Mul", graph.constant(positions), sums), graph.axes(1), keepdims=0)
    pools = graph.op("LpNormalization", pools)
    if len(skip) > count:
        rows = graph.op("Gather", graph.input("table", "rows", size), graph.input("rows", 1, "m", whole=True))
        user = graph.op("MatMul", graph.input("values", 1, "m"), graph.op("Squeeze", rows, graph.axes(0)))
        pools = graph.op("Concat", pools, user, axis=0)

    flow = graph.op("Flatten", pools, axis=0)
    for layer, (matrix, biases) in enumerate(network.layers):
        flow = graph.op("MatMul", graph.op("Relu", flow) if layer else flow, graph.constant(matrix))
        flow = graph.op("Add", flow, graph.constant(biases))
    direct = graph.op("ReduceSum", graph.op("Mul", pools, graph.constant(skip)), graph.axes(0))
    query = graph.op("LpNormalization", graph.op("Add", flow, direct))
    return graph.finish(graph.op("Div", query, graph.constant(temperature)), "query", len(biases), size)


class _Graph:
    """Each method adds to the graph, and returns the name of the tensor that it made."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="tower")

    def input(self, name: str, *shape: int | str, whole: bool = False) -> str:
        kind = TensorProto.INT32 if whole else TensorProto.FLOAT
        self._graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def axes(self, *numbers: int) -> str:
        return self.constant(numbers, np.int64)

    def op(self, kind: str, *inputs: str, **attributes: int) -> str:
        name = f"{kind}{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, inputs, [name], **attributes))  # type: ignore[arg-type]
        return name

    def finish(self, result: str, name: str, *shape: int | str) -> bytes:
        self._graph.node.append(helper.make_node("Identity", [result], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        opsets = [helper.make_opsetid("", _OPSET)]
        return bytes(
            helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()
        )
