"""What a fit of the towers stores."""

from typing import TypedDict

from shortlist_engine.api import Floats, Rows, Strings, VectorIndex
from shortlist_plugins.shared.encoding import Encoding

Blank = str | float | list[float]  # what a supplied tower is fed in place of a missing value


class TwoTowerState(TypedDict, total=False):
    heads: list[str]  # event types
    blend: Floats  # (heads,) their usual weights
    index: VectorIndex

    # Only for towers that were trained here:
    item_features: Encoding
    user_features: Encoding
    table: Floats  # (items + item features + user features, dimensions) the embeddings
    squares: Floats  # Adagrad's sums, for a warm start
    network: dict[str, Floats]  # the query tower's weights
    spans: Rows
    temperature: float
    untaken_length: float  # of the vector of an item with no events

    # Only for supplied towers:
    query_tower: bytes  # ONNX
    item_tower: bytes
    item_ids: Strings  # those that the towers know
    rows: Rows  # (items + 1,) each item's place in `item_ids`; the last is for any newer item
    item_inputs: dict[str, Blank]  # by attribute
    user_inputs: dict[str, Blank]
