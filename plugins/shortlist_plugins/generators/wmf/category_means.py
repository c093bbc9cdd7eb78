"""Vectors for items with no events: the mean of those in the same category."""

from typing import TypedDict

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import Attributes, Floats, Rows

# An attribute's commonest labels are kept: those that several items share, within these bounds.
_LABELS = (100, 10_000)


class LabelMeans(TypedDict):
    attribute: str
    labels: Rows
    means: Floats  # (labels, factors)


CategoryMeans = dict[str, LabelMeans]  # under "0", "1", ...: the most predictive attribute first


def fit_means(attributes: Attributes, vectors: Floats, only: str | None) -> CategoryMeans:
    """The mean vector for each label of the text and list attributes, or `only` one of them."""
    known, found = vectors.any(axis=1), []
    for name, column in attributes.items():
        if not column.labelled or only not in (None, name):
            continue
        members = sp.csr_array(column.values.T * known.astype(np.float32))
        counts = members.sum(axis=1)
        kept = min(np.clip(np.count_nonzero(counts > 1), *_LABELS), np.count_nonzero(counts))
        labels = np.argsort(-counts, kind="stable")[:kept]
        members, counts = members[labels], counts[labels]
        sums = members @ vectors
        # How well the rest of a label's items foretell each one, which tells a category from a colour.
        pairs = (sums**2).sum(axis=1) - members @ np.einsum("ij,ij->i", vectors, vectors)
        merit = (pairs / np.maximum(counts - 1, 1)).sum() / max(members.sum(), 1)
        found.append((-merit, name, labels.astype(np.int32), (sums / counts[:, None]).astype(np.float32)))
    return {
        str(place): {"attribute": name, "labels": labels, "means": means}
        for place, (_, name, labels, means) in enumerate(sorted(found))
    }


def guess_vectors(means: CategoryMeans, attributes: Attributes, items: Rows, size: int) -> Floats:
    """(items, size) by the most telling attribute for which an item has a known label; else zeros."""
    vectors = np.zeros((len(items), size), np.float32)
    for table in (means[place] for place in sorted(means, key=int)):
        column, open_ = attributes.get(table["attribute"]), np.flatnonzero(~vectors.any(axis=1))
        if len(open_) and column is not None and column.labelled:
            has = column.values[items[open_]][:, table["labels"]]
            vectors[open_] = has @ table["means"] / np.maximum(np.diff(has.indptr), 1)[:, None]
    return vectors
