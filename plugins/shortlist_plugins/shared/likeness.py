"""How alike items are by their attributes."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from shortlist_engine.api import Catalogue, Column, Floats, InvalidInput, Rows, kernel
from shortlist_plugins.shared.encoding import words_of

_MOST_COLUMNS = 8
_CHARACTERS = 300  # of a text that are compared


def column_of(catalogue: Catalogue, name: str) -> Column:
    if name not in catalogue.attributes:
        valid = ", ".join(catalogue.attributes) or "none"
        raise InvalidInput(f"unknown attribute {name[:80]!r}; valid: {valid}")
    return catalogue.attributes[name]


def comparable_columns(catalogue: Catalogue, names: Sequence[str] | None) -> list[Column]:
    """The named attributes. By default, the vectors and those whose values many items share."""
    if names is not None:
        return [column_of(catalogue, name) for name in names]
    return [
        column
        for column in catalogue.attributes.values()
        if column.kind == "vector" or 1 < len(column.labels) <= column.values.size / 2
    ][:_MOST_COLUMNS]


def labels_of(column: Column, items: Rows) -> tuple[Rows, Rows, Rows, int]:
    """For kernels: a CSR's bounds and labels, each item's row in it, and how many labels there are.

    A number, date or boolean is a label too, since categories often come as numbers.
    """
    if column.labelled:
        return column.values.indptr, column.values.indices, items, len(column.labels)
    values = column.values[items]
    present = ~np.isnan(values)
    codes = np.unique(values[present], return_inverse=True)[1].astype(np.int32)
    return (
        np.append(0, present.cumsum()).astype(np.int32),
        codes,
        np.arange(len(items), dtype=np.int32),
        len(codes),
    )


def likeness(columns: Sequence[Column], items: Rows) -> Floats:
    """(items, items) the mean cosine over the columns. A missing value is like nothing."""
    total = np.zeros((len(items), len(items)), np.float32)
    for column in columns:
        if column.kind == "vector":
            vectors = np.nan_to_num(column.values[items]).astype(float)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300
            total += vectors @ vectors.T
        else:
            _add_cosines(total, *(_words_of_items(column, items) or labels_of(column, items)))
    return total / np.float32(max(len(columns), 1))


def _words_of_items(column: Column, items: Rows) -> tuple[Rows, Rows, Rows, int] | None:
    """As `labels_of`, with words for labels, if the column holds texts such as titles and not categories."""
    if column.kind != "text" or not len(column.labels):
        return None
    if len(column.labels) <= column.values.size / 2 and len(words_of(column.labels[0][:_CHARACTERS])) < 4:
        return None
    codes: dict[str, int] = {}
    texts = (words_of(str(column.get(item) or "")[:_CHARACTERS]) for item in items.tolist())
    rows = [{codes.setdefault(word, len(codes)) for word in text} for text in texts]
    bounds, labels = np.cumsum([0, *map(len, rows)], dtype=np.int32), np.fromiter(chain(*rows), np.int32)
    return bounds, labels, np.arange(len(items), dtype=np.int32), len(codes)


@kernel
def _add_cosines(total: Floats, bounds: Rows, labels: Rows, rows: Rows, count: int) -> None:
    """total[a, b] += |labels of a ∩ labels of b| / √(|labels of a| · |labels of b|)"""
    holder = np.zeros(count, np.int32)  # for each label, 1 + the latest item that has it
    for a in range(len(rows)):
        first, last = bounds[rows[a]], bounds[rows[a] + 1]
        for at in range(first, last):
            holder[labels[at]] = a + 1
        for b in range(a):
            start, end, shared = bounds[rows[b]], bounds[rows[b] + 1], 0
            for at in range(start, end):
                shared += holder[labels[at]] == a + 1
            if shared:
                total[a, b] += shared / np.sqrt((last - first) * (end - start))
                total[b, a] = total[a, b]
