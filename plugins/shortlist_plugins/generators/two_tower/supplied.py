"""Towers that were trained elsewhere: how they are checked, and what they are fed."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from shortlist_engine.api import (
    Attributes,
    Catalogue,
    Dataset,
    Floats,
    InvalidInput,
    Rows,
    Run,
    Strings,
)
from shortlist_plugins.generators.two_tower.settings import TwoTowerConfig
from shortlist_plugins.generators.two_tower.state import Blank, TwoTowerState
from shortlist_plugins.generators.two_tower.towers import Tensor, Tower

_ATTRIBUTE = "attribute."
_ITEMS_AT_ONCE = 4096
_HUGE = 1e30


class SuppliedTowers:
    def __init__(self, state: TwoTowerState) -> None:
        self._state = state
        self.item_attributes = list(state["item_inputs"])
        self._query_tower = Tower(state["query_tower"], "query")
        self._item_tower = Tower(state["item_tower"], "vectors")

    @staticmethod
    def heads(data: Dataset, config: TwoTowerConfig) -> list[str]:
        return [name.lower() for name in config.heads or [""]]

    @classmethod
    def fit(cls, data: Dataset, config: TwoTowerConfig, run: Run) -> tuple[TwoTowerState, Floats]:
        """The state, which holds copies of the files, and every item's vector."""
        with _blamed("item_ids", config.item_ids):
            ids = _read_ids(config.item_ids)
            rows = _rows_in(ids, list(data.catalogue.ids))
            if config.item_ids and (rows == len(ids)).all():
                raise InvalidInput(
                    f"none of its ids is an item of the catalogue, such as {data.catalogue.ids[0]!r}"
                )
        state: TwoTowerState = {
            "heads": cls.heads(data, config),
            "item_ids": ids,
            "rows": np.append(rows, len(ids)).astype(np.int32),
        }
        numbered = {"items": Tensor("int64", ("n",))} if config.item_ids else {}

        with _blamed("item_tower", config.item_tower):
            state["item_tower"], tower = _read_graph(config.item_tower, "vectors")
            offered = _offered(data.catalogue.attributes, "n")
            tower.check(numbered | offered, Tensor("float32", ("n", "d")))
            state["item_inputs"] = _blanks(offered, tower)
            blocks, size = [], None
            for items in np.array_split(np.arange(data.n_items), data.n_items // _ITEMS_AT_ONCE + 1):
                inputs = _item_inputs(state, data.catalogue, items)
                blocks.append(tower.checked(inputs, (len(items), size)))
                size = blocks[0].shape[1]
                run.progress(items[-1] / data.n_items)
            vectors = np.concatenate(blocks)

        with _blamed("query_tower", config.query_tower):
            state["query_tower"], tower = _read_graph(config.query_tower, "query")
            offered, shape = _offered(data.user_attributes, 1), (len(state["heads"]), vectors.shape[1])
            history = {"history": Tensor("float32", ("n", shape[1])), "weights": Tensor("float32", ("n",))}
            tower.check(history | numbered | offered, Tensor("float32", shape))
            state["user_inputs"] = _blanks(offered, tower)
            for length in (1, config.history):
                liked = np.resize(data.sequences.indices, length)
                inputs = _query_inputs(state, liked, vectors[liked], np.ones(length, np.float32), {})
                tower.checked(inputs, shape)
        return state, vectors

    def item_vectors(self, catalogue: Catalogue, items: Rows) -> Floats:
        return self._item_tower(_item_inputs(self._state, catalogue, items))

    def query(
        self, items: Rows, history: Floats, weights: Floats, user: Mapping[str, object], blend: Floats
    ) -> Floats | None:
        """The blend of the heads' queries, or None for an empty history, which a tower is never given."""
        if not len(items):
            return None
        return blend.dot(self._query_tower(_query_inputs(self._state, items, history, weights, user)))


def _item_inputs(state: TwoTowerState, catalogue: Catalogue, items: np.ndarray) -> dict[str, np.ndarray]:
    inputs = {"items": _rows_in(state["item_ids"], catalogue.ids.take(items))}
    for name, blank in state["item_inputs"].items():
        column = catalogue.attributes.get(name)
        inputs[_ATTRIBUTE + name] = _tensor([column and column.get(item) for item in items.tolist()], blank)
    return inputs


def _query_inputs(
    state: TwoTowerState, items: Rows, history: Floats, weights: Floats, user: Mapping[str, object]
) -> dict[str, np.ndarray]:
    rows = state["rows"].take(items, mode="clip").astype(np.int64)
    own = {
        _ATTRIBUTE + name: _tensor([user.get(name)], blank) for name, blank in state["user_inputs"].items()
    }
    return {"history": history, "weights": weights, "items": rows, **own}


def _rows_in(ids: Strings, wanted: list[str]) -> np.ndarray:
    rows = ids.rows(wanted).astype(np.int64)
    return np.where(rows < 0, len(ids), rows)


def _offered(attributes: Attributes, count: int | str) -> dict[str, Tensor]:
    return {
        _ATTRIBUTE + name: Tensor("string", (count,))
        if column.kind == "text"
        else Tensor("float32", (count, *column.values.shape[1:]))
        for name, column in attributes.items()
        if column.kind != "list"
    }


def _blanks(offered: Mapping[str, Tensor], tower: Tower) -> dict[str, Blank]:
    """For each attribute that the tower reads, what stands for a missing value."""
    return {
        name.removeprefix(_ATTRIBUTE): ""
        if type == "string"
        else np.zeros([int(size) for size in shape[1:]]).tolist()
        for name, (type, shape) in offered.items()
        if name in tower.inputs
    }


def _tensor(values: list[object], blank: Blank) -> np.ndarray:
    """A request may give a value of any type; one that is not like `blank` counts as missing."""
    values = [value if _like(value, blank) else blank for value in values]
    if isinstance(blank, str):
        return np.array(values, object)
    return np.array(values, float).clip(-_HUGE, _HUGE).astype(np.float32)


def _like(value: object, blank: Blank) -> bool:
    if isinstance(blank, list):
        return isinstance(value, list) and len(value) == len(blank) and all(map(_like, value, blank))
    return isinstance(value, str if isinstance(blank, str) else int | float)


def _read_ids(path: str | None) -> Strings:
    try:
        ids = json.loads(Path(path).read_bytes()) if path else []
    except (OSError, ValueError) as error:
        raise InvalidInput(f"it cannot be read as JSON: {error}") from None
    if not isinstance(ids, list) or not all(isinstance(id, str) for id in ids) or len(set(ids)) < len(ids):
        raise InvalidInput("expected a JSON list of distinct strings")
    return Strings.of(ids)


def _read_graph(path: str | None, output: str) -> tuple[bytes, Tower]:
    """Weights that are kept in files beside the graph are folded in, so a snapshot needs no more."""
    import onnx

    try:
        graph = onnx.load(str(path), format="protobuf").SerializeToString()
        return graph, Tower(graph, output)
    except Exception as error:  # onnx, protobuf and onnxruntime each have errors of their own
        raise InvalidInput(f"it cannot be loaded as ONNX: {error}") from None


@contextmanager
def _blamed(setting: str, path: str | None) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{setting} = {path!r}: {error}") from None
