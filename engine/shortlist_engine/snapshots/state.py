"""The values that a state may hold: how they are checked, written and read. Nothing is pickled."""

import json
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from shortlist_engine.api import Strings, VectorIndex
from shortlist_engine.data import mapped


def checked(value: object, path: str = "state") -> Any:
    """A plugin's state as it will come back from disk. Raises ValueError for what cannot be published."""
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: checked(part, f"{path}[{key!r}]") for key, part in value.items()}
    if sp.issparse(value):
        matrix = sp.csr_array(value, dtype=np.float32)
        matrix.check_format()
        parts = checked(matrix.data, path), _plain(matrix.indices, np.int32), _plain(matrix.indptr, np.int32)
        return sp.csr_array(parts, matrix.shape)
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            raise ValueError(f"{path} is an array of Python objects")
        if value.dtype.kind in "fc" and not np.isfinite(value).all():
            raise ValueError(f"{path} is not finite")
        return _plain(value)
    if isinstance(value, VectorIndex):
        checked(value.vectors, path)
    if isinstance(value, bytes | Strings | VectorIndex):
        return value
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=np.generic.item))
    except TypeError:
        raise ValueError(f"{path} is a {type(value).__name__}, which a state cannot hold") from None
    except ValueError:
        raise ValueError(f"{path} is not finite") from None


def _plain(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """Contiguous and writable, because numba compiles again for any other kind."""
    return np.require(array, dtype, ["C", "W", "E"])


def spilled(value: object) -> Any:
    """A checked state, with its large arrays moved to scratch files."""
    if isinstance(value, dict):
        return {key: spilled(part) for key, part in value.items()}
    if isinstance(value, sp.csr_array):
        return sp.csr_array(tuple(map(spilled, (value.data, value.indices, value.indptr))), value.shape)
    if is_dataclass(value) and not isinstance(value, type):  # a vector index, or a part of one
        return replace(value, **{each.name: spilled(getattr(value, each.name)) for each in fields(value)})
    return mapped.spilled(value) if isinstance(value, np.ndarray) else value


def write(value: object, folder: Path) -> None:
    folder.mkdir(parents=True)
    names = (folder / str(number) for number in count())
    (folder / "state.json").write_text(json.dumps(_write(value, names)))


def read(folder: Path) -> Any:
    return _read(json.loads((folder / "state.json").read_bytes()), folder)


def _write(value: object, names: Iterator[Path]) -> list[object]:
    """Save the value's files, and return [its type, what `_read` needs]."""
    match value:
        case dict() if all(isinstance(key, str) for key in value):
            return ["dict", {key: _write(part, names) for key, part in value.items()}]
        case sp.csr_array():
            return [
                "csr",
                [_write(part, names) for part in (value.data, value.indices, value.indptr, value.shape)],
            ]
        case Strings():
            value = value.packed()
            return ["strings", [_write(part, names) for part in (value.text, value.offsets, value.order)]]
        case np.ndarray():
            np.save(path := next(names).with_suffix(".npy"), value, allow_pickle=False)
            mapped.release()
            return ["array", path.name]
        case bytes():
            (path := next(names)).write_bytes(value)
            return ["bytes", path.name]
        case VectorIndex():
            (path := next(names)).mkdir()
            value.save(path)
            mapped.release()
            return ["index", path.name]
    return ["json", value]


def _read(node: list[Any], folder: Path) -> Any:
    kind, body = node
    match kind:
        case "dict":
            return {key: _read(part, folder) for key, part in body.items()}
        case "csr":
            *arrays, shape = (_read(part, folder) for part in body)
            return sp.csr_array(tuple(arrays), tuple(shape))
        case "strings":
            return Strings(*(_read(part, folder) for part in body))
        case "array":
            # Copy-on-write pages are shared like read-only ones, and need no second compilation.
            return np.asarray(np.load(folder / body, mmap_mode="c"))
        case "bytes":
            return (folder / body).read_bytes()
        case "index":
            return VectorIndex.load(folder / body)
    return body
