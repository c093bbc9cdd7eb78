"""Runs an ONNX tower, and checks its inputs and output. See docs/algorithms/two_tower.md."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shortlist_engine.api import Floats, InvalidInput

if TYPE_CHECKING:
    from onnxruntime import NodeArg

_TYPES = {"float": "float32", "double": "float64"}


class Tensor(NamedTuple):
    type: str
    shape: tuple[int | str, ...]  # a name stands for a size that varies, or that the tower may choose

    def __str__(self) -> str:
        return f"{self.type}[{', '.join(map(str, self.shape))}]"

    def admits(self, found: "Tensor", sizes: tuple[str, ...] = ()) -> bool:
        """Whether a graph's tensor is of this form. Of the named sizes, it may fix only `sizes`."""
        return (found.type, len(found.shape)) == (self.type, len(self.shape)) and all(
            isinstance(has, str) or has == wanted or wanted in sizes
            for has, wanted in zip(found.shape, self.shape, strict=True)
        )


class Tower:
    """One graph. It is fed those of the offered inputs that it names."""

    def __init__(self, graph: bytes, output: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # it would keep a plan for every length of history
        options.log_severity_level = 4  # a failure is raised, and need not be printed too
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._output = output
        self.inputs = _tensors(self._session.get_inputs())

    def __call__(self, offered: Mapping[str, np.ndarray]) -> Floats:
        return self._session.run([self._output], {name: offered[name] for name in self.inputs})[0]

    def check(self, offered: Mapping[str, Tensor], output: Tensor) -> None:
        """Refuse a graph whose declared inputs or output break the contract."""
        if not self.inputs or any(
            n not in offered or not offered[n].admits(t) for n, t in self.inputs.items()
        ):
            raise InvalidInput(f"expected inputs among {_listed(offered)}; found {_listed(self.inputs)}")
        outputs = _tensors(self._session.get_outputs())
        if self._output not in outputs or not output.admits(outputs[self._output], ("n", "d")):
            raise InvalidInput(f"expected the output {self._output} {output}; found {_listed(outputs)}")

    def checked(self, offered: Mapping[str, np.ndarray], shape: tuple[int, int | None]) -> Floats:
        """Run the graph, and refuse it if it fails or what it gives is not of `shape` and finite."""
        try:
            result = self(offered)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InvalidInput(f"it failed to run: {error}") from None
        if result.ndim != 2 or not result.size or result.shape != (shape[0], shape[1] or result.shape[1]):
            expected = Tensor("float32", (shape[0], shape[1] or "d"))
            raise InvalidInput(f"expected {self._output} {expected}; found {Tensor('float32', result.shape)}")
        if not np.isfinite(result).all():
            raise InvalidInput(f"its output {self._output} is not finite")
        return result


def _tensors(arguments: "list[NodeArg]") -> dict[str, Tensor]:
    types = [each.type.removeprefix("tensor(").removesuffix(")") for each in arguments]
    return {
        each.name: Tensor(_TYPES.get(type, type), tuple("?" if size is None else size for size in each.shape))
        for each, type in zip(arguments, types, strict=True)
    }


def _listed(tensors: Mapping[str, Tensor]) -> str:
    return ", ".join(f"{name} {tensor}" for name, tensor in tensors.items()) or "none"
