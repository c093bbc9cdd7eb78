"""The network's loops, each beside its gradient. A bag is a row of a CSR matrix: a weighted set of rows."""

from typing import NamedTuple

import numpy as np

from shortlist_engine.api import Floats, Rows, empty_slots, find_slot, kernel, lanes

_AHEAD = 8  # rows


class Bags(NamedTuple):
    bounds: Rows  # (bags + 1,)
    rows: Rows
    weights: Floats


@kernel
def gather(bounds: Rows, rows: Rows, weights: Floats, table: Floats, sums: Floats) -> None:
    """sums[bag] += Σ weight · table[row]"""
    for bag in range(len(bounds) - 1):
        for at in range(bounds[bag], bounds[bag + 1]):
            row, weight = rows[at], weights[at]
            for j in range(table.shape[1]):
                sums[bag, j] += weight * table[row, j]


@kernel
def scatter(bounds: Rows, rows: Rows, weights: Floats, table: Floats, sums: Floats) -> None:
    """table[row] += Σ weight · sums[bag]"""
    for bag in range(len(bounds) - 1):
        for at in range(bounds[bag], bounds[bag + 1]):
            row, weight = rows[at], weights[at]
            for j in range(table.shape[1]):
                table[row, j] += weight * sums[bag, j]


@kernel
def normalise(vectors: Floats, scales: Floats) -> None:
    """Each row becomes y = x · scale, with scale = 1 / ‖x‖; or 0 for a row of zeros."""
    for i in range(len(vectors)):
        square = np.float32(0)
        for j in range(vectors.shape[1]):
            square += vectors[i, j] * vectors[i, j]
        scales[i] = scale = np.float32(1) / np.sqrt(square) if square > 0 else square
        for j in range(vectors.shape[1]):
            vectors[i, j] *= scale


@kernel
def normalise_back(units: Floats, scales: Floats, slopes: Floats) -> None:
    """Each slope g by y becomes the slope by x: (g − (g · y) y) · scale."""
    for i in range(len(units)):
        along, scale = np.float32(0), scales[i]
        for j in range(units.shape[1]):
            along += slopes[i, j] * units[i, j]
        for j in range(units.shape[1]):
            slopes[i, j] = (slopes[i, j] - along * units[i, j]) * scale


@kernel
def mix(sums: Floats, positions: Floats, pools: Floats) -> None:
    """pools[i, pool] += Σ_span positions[pool, span] ⊙ sums[i, span]"""
    for i in range(len(sums)):
        for pool in range(positions.shape[0]):
            for span in range(positions.shape[1]):
                for j in range(positions.shape[2]):
                    pools[i, pool, j] += positions[pool, span, j] * sums[i, span, j]


@kernel
def mix_back(sums: Floats, positions: Floats, slopes: Floats, by_sums: Floats, by_positions: Floats) -> None:
    for i in range(len(sums)):
        for pool in range(positions.shape[0]):
            for span in range(positions.shape[1]):
                for j in range(positions.shape[2]):
                    by_sums[i, span, j] += positions[pool, span, j] * slopes[i, pool, j]
                    by_positions[pool, span, j] += sums[i, span, j] * slopes[i, pool, j]


@kernel
def strike(odds: Floats, firsts: Rows, lasts: Rows, items: Rows, negatives: Rows) -> None:
    """odds[i, j] = 0 where negatives[j] is among items[firsts[i]:lasts[i]]."""
    slots = empty_slots(4 * len(negatives))
    places = np.empty(len(slots), np.int32)
    for place, item in enumerate(negatives):
        at = find_slot(slots, item)
        slots[at], places[at] = item, place
    for i in range(len(odds)):
        for item in items[firsts[i] : lasts[i]]:
            at = find_slot(slots, item)
            if slots[at] >= 0:
                odds[i, places[at]] = 0


@kernel
def renumber(rows: Rows) -> Rows:
    """Replace rows by their places among the distinct ones, which it returns in order of appearance."""
    slots, distinct, count = empty_slots(len(rows)), np.empty_like(rows), 0
    places = np.empty(len(slots), np.int32)
    for i, row in enumerate(rows):
        at = find_slot(slots, row)
        if slots[at] < 0:
            slots[at], places[at], distinct[count] = row, count, row
            count += 1
        rows[i] = places[at]
    return distinct[:count]


@kernel
def adagrad(
    table: Floats, squares: Floats, rows: Rows, slopes: Floats, rate: float, part: int, parts: int
) -> None:
    """row −= rate · g / √Σ‖g‖², with one sum a row; only for one thread's part of the rows."""
    for i in range(len(rows)):
        row, ahead = rows[i], rows[min(i + _AHEAD, len(rows) - 1)]
        if (ahead >> 4) % parts == part:
            lanes.prefetch_rows(table, ahead, ahead + 1)
            lanes.prefetch(squares, ahead)
        if (row >> 4) % parts != part:
            continue
        square = np.float32(0)
        for j in range(table.shape[1]):
            square += slopes[i, j] * slopes[i, j]
        squares[row] += square
        step = np.float32(rate / np.sqrt(squares[row]))
        for j in range(table.shape[1]):
            table[row, j] -= step * slopes[i, j]
