"""Which values of an attribute, such as which categories, get a row of their own on a user's page."""

from collections.abc import Iterator

import numpy as np

from shortlist_engine.api import Column, Eligible, Rows
from shortlist_engine.errors import InvalidInput, unknown
from shortlist_engine.pipeline.outcome import Outcome

Value = str | float | bool


def best(name: str, outcome: Outcome, eligible: Eligible) -> Iterator[Value]:
    """The values that eligible items have, best first.

    A value counts by its share of the ranked candidates, the first ones most, plus its share of the history.
    Those that no candidate has come last, by popularity.
    """
    catalogue, query = outcome.model.catalogue, outcome.query
    if (column := catalogue.attributes.get(name)) is None:
        raise unknown("attribute in `by`:", name, catalogue.attributes)
    if column.kind in ("date", "vector"):
        raise InvalidInput(f"rows cannot go by {name!r}, which is a {column.kind} attribute")
    ranked = outcome.pool.items[outcome.order]
    discounts = 1 / np.arange(5, len(ranked) + 5)
    shares = np.concatenate([each / (each.sum() or 1) for each in (discounts, query.weights)])
    on_offer = set(_codes(column, ranked[eligible.mask[ranked]])[0].tolist())
    liked = _by_weight(column, np.concatenate([ranked, query.items]), shares)
    given = [code for code in liked if code in on_offer]
    yield from (_value(column, code) for code in given)
    popular = _by_weight(column, eligible.rows, catalogue.popularity[eligible.rows])
    rest = set(popular).difference(given)
    yield from (_value(column, code) for code in dict.fromkeys([*liked, *popular]) if code in rest)


def _by_weight(column: Column, items: Rows, weights: np.ndarray) -> list[float]:
    codes, holders = _codes(column, items)
    distinct, which = np.unique(codes, return_inverse=True)
    return distinct[np.argsort(-np.bincount(which, weights[holders]), kind="stable")].tolist()


def _codes(column: Column, items: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Each value of each item, as a number or a label's row, and the position of the item that has it."""
    if not column.labelled:
        holders = np.flatnonzero(~np.isnan(column.values[items]))
        return column.values[items[holders]], holders
    starts = column.values.indptr[items]
    counts = column.values.indptr[items + 1] - starts
    holders = np.arange(len(items)).repeat(counts)
    entries = (starts - counts.cumsum() + counts)[holders] + np.arange(len(holders))
    return column.values.indices[entries], holders


def _value(column: Column, code: float) -> Value:
    return column.labels[int(code)] if column.labelled else bool(code) if column.kind == "boolean" else code
