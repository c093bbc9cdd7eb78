"""Nearest neighbours among the rows of a sparse matrix."""

from typing import Literal, NamedTuple, TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import Floats, Rows, Run, Settings, kernel
from shortlist_plugins.shared.selection import strongest

Kind = Literal["rp3beta", "cosine", "dot", "jaccard", "pearson"]
_COSINE, _DOT, _JACCARD, _PEARSON, _WALK = range(5)
_KINDS = {"cosine": _COSINE, "dot": _DOT, "jaccard": _JACCARD, "pearson": _PEARSON, "rp3beta": _WALK}
_ENTRIES = 50_000_000  # 400 MB


class Similarity(Settings):
    similarity: Kind = "rp3beta"
    """How two items, or two users, are compared."""
    shrinkage: float = Field(default=0.0, ge=0, le=1e9)
    """Added to the divisor, so that a match on little evidence counts for less."""
    rarity: float = Field(default=0.0, ge=0, le=2)
    """What two have in common weighs n^-rarity, where n is how many have it."""
    alpha: float = Field(default=0.5, ge=0, le=2)
    """With rp3beta, the power of the source's size that divides a similarity."""
    beta: float = Field(default=0.5, ge=0, le=2)
    """With rp3beta, the power of the neighbour's size that divides it."""


class Measure(NamedTuple):
    """A `Similarity` as kernels take it."""

    kind: int
    shrinkage: float
    alpha: float
    mass: float  # the sum of the columns' weights


class Index(NamedTuple):
    """An inverted index: the matrix by column, with what each comparison needs of its rows."""

    starts: Rows  # (columns + 1,)
    rows: Rows  # (entries,)
    values: Floats  # (entries,)
    weights: Floats  # (columns,) n^-rarity
    sizes: Floats  # (rows,) each row's part of the divisor
    means: Floats  # (rows,) for Pearson; else 0


class IndexState(TypedDict):
    """The fields of an `Index`."""

    starts: Rows
    rows: Rows
    values: Floats
    weights: Floats
    sizes: Floats
    means: Floats


def indexed(matrix: sp.csr_array, config: Similarity) -> IndexState:
    """The matrix's inverted index, as a state can hold it."""
    by_column = matrix.T.tocsr()
    counts = np.diff(by_column.indptr)
    weights = (np.maximum(counts, 1) ** -config.rarity).astype(np.float32)
    values = np.sign(by_column.data) if config.similarity == "jaccard" else by_column.data
    starts, rows = by_column.indptr.astype(np.int32), by_column.indices.astype(np.int32, copy=False)
    measure = measured(config, weights)._replace(alpha=config.beta)
    sizes, means = _sizes(matrix.indptr, matrix.indices, matrix.data, weights, measure)
    return IndexState(starts=starts, rows=rows, values=values, weights=weights, sizes=sizes, means=means)


def measured(config: Similarity, weights: Floats) -> Measure:
    mass = float(weights.sum(dtype=np.float64))
    return Measure(_KINDS[config.similarity], float(config.shrinkage), float(config.alpha), mass)


def most_similar(matrix: sp.csr_array, config: Similarity, k: int, run: Run) -> sp.csr_array:
    """(rows, rows) each row's k highest similarities to other rows, in no set order."""
    index = Index(**indexed(matrix, config))
    run.release()
    blocks = ((matrix[rows], rows.start) for rows in run.blocks(matrix))
    return stacked(run.map(_block, blocks, index, measured(config, index.weights), k), matrix.shape[0])


def neighbour_limit(neighbours: int, rows: int) -> dict[str, list[int]]:
    """For `choices`: fewer neighbours than usual, if so many for every row would take too much memory."""
    fitting = max(_ENTRIES // max(rows, 1), 20)
    return {"neighbours": [fitting]} if fitting < neighbours else {}


def stacked(blocks: list[tuple[Rows, Rows, Floats]], width: int) -> sp.csr_array:
    """One matrix of blocks, each given as its rows' lengths, then their columns and values end to end."""
    lengths, columns, values = map(np.concatenate, zip(*blocks, strict=True))
    starts = np.append(np.int32(0), lengths).cumsum(dtype=np.int32)
    return sp.csr_array((values, columns, starts), (len(lengths), width))


def latest(sequences: sp.csr_array, count: int) -> sp.csr_array:
    """The last `count` entries of each row. A row costs its length squared, so one robot could cost hours."""
    lengths = np.diff(sequences.indptr)
    if lengths.max(initial=0) <= count:
        return sequences
    kept = np.arange(sequences.nnz, dtype=np.int32) >= np.repeat(sequences.indptr[1:] - count, lengths)
    return stacked(
        [(np.minimum(lengths, count), sequences.indices[kept], sequences.data[kept])], sequences.shape[1]
    )


def _block(
    block: sp.csr_array, first: int, index: Index, measure: Measure, k: int
) -> tuple[Rows, Rows, Floats]:
    # A row has no more neighbours than entries that it reaches, which keeps a long tail small.
    room = int(np.minimum(block.sign() @ np.diff(index.starts), k).sum(dtype=np.float64))
    return _each_nearest(block.indptr, block.indices, block.data, first, index, measure, k, room)


@kernel
def _size(columns: Rows, values: Floats, weights: Floats, measure: Measure) -> tuple[float, float]:
    """A vector's part of the divisor; and for Pearson its part of what centring takes from the overlap."""
    count, plain, total, squares = 0.0, 0.0, 0.0, 0.0
    for i in range(len(columns)):
        weight, value = np.float64(weights[columns[i]]), values[i]
        count += weight
        plain += value
        total += weight * value
        squares += weight * value * value
    if measure.kind == _COSINE:
        return np.sqrt(squares), 0.0
    if measure.kind == _PEARSON:
        spread = squares - total * total / measure.mass
        return np.sqrt(spread) if spread > 1e-9 * squares else 0.0, total / np.sqrt(measure.mass)
    if measure.kind == _JACCARD:
        return count, 0.0
    return plain**measure.alpha if measure.kind == _WALK else 1.0, 0.0


@kernel
def _sizes(
    starts: Rows, columns: Rows, values: Floats, weights: Floats, measure: Measure
) -> tuple[Floats, Floats]:
    sizes, means = np.empty(len(starts) - 1, np.float32), np.empty(len(starts) - 1, np.float32)
    for row in range(len(sizes)):
        a, b = starts[row], starts[row + 1]
        sizes[row], means[row] = _size(columns[a:b], values[a:b], weights, measure)
    return sizes, means


@kernel
def nearest(
    columns: Rows,
    values: Floats,
    reach: Rows,
    own: int,
    index: Index,
    measure: Measure,
    k: int,
    sums: Floats,
) -> tuple[Rows, Floats]:
    """The k rows other than `own` that are most like a vector, unsorted. Only positive matches count.

    `reach` is how many entries of each of its columns to read. `sums` is (rows,) of zeros, and is left so.
    """
    room = 1
    for count in reach:
        room += count
    touched, n = np.empty(min(room, len(sums) + 1), np.int32), 0
    for i in range(len(columns)):
        start = index.starts[columns[i]]
        rows, theirs = index.rows[start : start + reach[i]], index.values[start : start + reach[i]]
        weight = index.weights[columns[i]] * (np.float32(1) if measure.kind == _JACCARD else values[i])
        for j in range(len(rows)):
            row = np.uint32(rows[j])
            before = sums[row]
            sums[row] = after = before + weight * theirs[j]
            touched[np.uint32(n)] = row
            n += (before == 0) & (after != 0)

    parts = _size(columns, values, index.weights, measure)
    size, mean, shrinkage = np.float32(parts[0]), np.float32(parts[1]), np.float32(measure.shrinkage)
    if own >= 0:
        sums[own] = 0
    found = np.empty(n, np.float32)
    for j in range(n):
        row = np.uint32(touched[j])
        overlap, sums[row] = sums[row], 0
        if measure.kind == _JACCARD:
            found[j] = overlap / (size + index.sizes[row] - overlap + shrinkage)
        elif measure.kind == _PEARSON:
            spread = size * index.sizes[row]
            found[j] = (overlap - mean * index.means[row]) / (spread + shrinkage) if spread > 0 else 0
        else:
            found[j] = overlap / (size * index.sizes[row] + shrinkage)
    return strongest(touched[:n], found, k)


@kernel
def _each_nearest(
    starts: Rows, columns: Rows, values: Floats, first: int, index: Index, measure: Measure, k: int, room: int
) -> tuple[Rows, Rows, Floats]:
    lengths = np.empty(len(starts) - 1, np.int32)
    neighbours, similarities, n = np.empty(room, np.int32), np.empty(room, np.float32), 0
    sums = np.zeros(len(index.sizes), np.float32)
    for row in range(len(lengths)):
        a, b = starts[row], starts[row + 1]
        reach = np.empty(b - a, np.int32)
        for i in range(b - a):
            reach[i] = index.starts[columns[a + i] + 1] - index.starts[columns[a + i]]
        rows, found = nearest(columns[a:b], values[a:b], reach, first + row, index, measure, k, sums)
        lengths[row] = len(rows)
        for i in range(len(rows)):
            neighbours[n], similarities[n] = rows[i], found[i]
            n += 1
    return lengths, neighbours[:n], similarities[:n]
