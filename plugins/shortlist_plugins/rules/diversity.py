"""Variety in a slate."""

from typing import Annotated

import numpy as np
from pydantic import Field

from shortlist_engine.api import (
    Candidates,
    Floats,
    InvalidInput,
    Mask,
    Query,
    Rows,
    Rule,
    Ruling,
    Settings,
    kernel,
)
from shortlist_plugins.shared.likeness import column_of, comparable_columns, labels_of, likeness
from shortlist_plugins.shared.reordering import pinned, scores_by_position
from shortlist_plugins.shared.scale import spread


class DiversityParams(Settings):
    weight: float = Field(0.5, ge=0, le=1000)
    """What an item loses for being just like one above it, in standard deviations of the scores."""
    attributes: list[str] | None = Field(None, max_length=32)
    """What makes items alike. By default, the vectors, and the texts and lists that items share."""
    window: int = Field(50, ge=2, le=1000)
    """Only so many of the first items are reordered."""
    at_most: dict[str, Annotated[int, Field(ge=1, le=1_000_000)]] = Field(default_factory=dict, max_length=32)
    """By attribute, how many items may have one value, such as {"brand": 2}. The rest are dropped."""


class Diversity(Rule[DiversityParams, DiversityParams]):
    """Maximal marginal relevance, and a cap on the items with one value of an attribute."""

    name = "diversity"

    def apply(self, query: Query, candidates: Candidates, params: DiversityParams) -> Ruling:
        order = _capped(candidates, params.at_most)
        if params.weight and (columns := comparable_columns(candidates.catalogue, params.attributes)):
            first = order[: params.window]
            penalty = np.float32(params.weight) * spread(candidates.scores)
            alike = likeness(columns, candidates.items[first]) * penalty
            first[:] = first[_marginal(scores_by_position(candidates)[first], alike)]
        return Ruling(order)


def _capped(candidates: Candidates, at_most: dict[str, int]) -> Rows:
    """The positions that the caps leave. Pinned items are always kept, and so use up their share first."""
    if not at_most:
        return np.arange(len(candidates.items), dtype=np.int32)
    columns = {name: column_of(candidates.catalogue, name) for name in at_most}
    if vectors := [name for name, column in columns.items() if column.kind == "vector"]:
        raise InvalidInput(f"at_most cannot count the values of {vectors[0]!r}, which is a vector")
    # Number every attribute's values in one series, so that an item uses up all of its shares or none.
    owners, values, room, numbered = [], [], [], 0
    for name, column in columns.items():
        bounds, labels, rows, count = labels_of(column, candidates.items)
        owner, value = _entries(bounds, labels, rows)
        owners.append(owner)
        values.append(value + numbered)
        room.append(np.full(count, at_most[name], np.int32))
        numbered += count
    owner, value = np.concatenate(owners), np.concatenate(values)
    by_owner = owner.argsort(kind="stable")
    starts = owner[by_owner].searchsorted(np.arange(len(candidates.items) + 1, dtype=np.int32))
    kept = pinned(candidates)
    _admit(kept, starts.astype(np.int32), value[by_owner], np.concatenate(room))
    return kept.nonzero()[0].astype(np.int32)


@kernel
def _entries(bounds: Rows, labels: Rows, rows: Rows) -> tuple[Rows, Rows]:
    """Each label of each of the rows, beside that row's position."""
    size = 0
    for row in rows:
        size += bounds[row + 1] - bounds[row]
    owners, values, size = np.empty(size, np.int32), np.empty(size, np.int32), 0
    for position in range(len(rows)):
        for at in range(bounds[rows[position]], bounds[rows[position] + 1]):
            owners[size], values[size] = position, labels[at]
            size += 1
    return owners, values


@kernel
def _admit(kept: Mask, starts: Rows, values: Rows, room: Rows) -> None:
    """Add to `kept`, in order, each item for all of whose values there is still room."""
    for already in (True, False):
        for item in range(len(kept)):
            if kept[item] == already:
                fits = True
                for at in range(starts[item], starts[item + 1]):
                    fits &= already or room[values[at]] > 0
                for at in range(starts[item], starts[item + 1]):
                    room[values[at]] -= fits
                kept[item] = fits


@kernel
def _marginal(worth: Floats, alike: Floats) -> Rows:
    """Each next item has the highest worth − its greatest likeness to one before. Ties keep their order."""
    order, left = np.empty(len(worth), np.int32), np.empty(len(worth), np.float32)
    best = 0
    for item in range(len(worth)):
        left[item] = worth[item]
    for place in range(len(worth)):
        order[place], left[best] = best, -np.inf
        for item in range(len(worth)):
            left[item] = min(left[item], worth[item] - alike[order[place], item])
        best = 0
        for item in range(len(worth)):
            if left[item] > left[best]:
                best = item
    return order
