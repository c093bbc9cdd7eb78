"""The kernels that solve (I + Σ a_j z_j z_jᵀ) x = Σ b_j z_j, for training and for requests alike."""

import numpy as np

from shortlist_engine.api import Floats, Rows, kernel, lanes

_AHEAD = 12  # entries
_CACHED = 2**16  # numbers of a row's vectors that stay in the cache from one step to the next
_STEPS, _TOLERANCE = 200, 1e-5  # of a fold-in


@kernel
def fold_in(vectors: Floats, a: Floats, b: Floats) -> Floats:
    """x for one history, whose whitened vectors are z, solved to convergence."""
    count, size = vectors.shape
    z = vectors
    if size % lanes.LANES:
        z = np.zeros((count, size - size % -lanes.LANES), np.float32)
        for i in range(count):
            for f in range(size):
                z[i, f] = vectors[i, f]
    bounds, entries = np.zeros(2, np.int32), np.empty(count, np.int32)
    for i in range(count):
        bounds[1], entries[i] = i + 1, i
    x = np.zeros((1, z.shape[1]), np.float32)
    descend(bounds, entries, a, b, z, x, np.int64(_STEPS), _TOLERANCE, 1.0)
    return x[0, :size]


@kernel
def descend(
    indptr: Rows,
    indices: Rows,
    a: Floats,
    b: Floats,
    z: Floats,
    x: Floats,
    steps: int | np.int64,
    tolerance: float,
    overshoot: float,
) -> None:
    """Move each row of x towards its solution. Their width must be a multiple of `lanes.LANES`."""
    size, zero = x.shape[1], lanes.repeat(0)
    residual, direction = np.empty(size, np.float32), np.empty(size, np.float32)
    image = np.empty(size, np.float32)
    for row in range(len(x)):
        start, stop, own = indptr[row], indptr[row + 1], row * size
        if start == stop:
            x[row] = 0
            continue
        for f in range(0, size, lanes.LANES):
            lanes.store(direction, f, lanes.load(x, own + f))
        _multiply(indices, a, b, z, start, stop, direction, image, True, True, True)
        squares = zero
        for f in range(0, size, lanes.LANES):
            left = zero - lanes.load(image, f)
            lanes.store(residual, f, left)
            lanes.store(direction, f, left)
            squares += left * left
        square = np.float32(lanes.total(squares))
        goal, long = tolerance * tolerance * square + 1e-30, (stop - start) * size > _CACHED
        for step in range(steps):
            if square <= goal:
                break
            # The last step needs no new residual, and so only half the work.
            more = bool(step < steps - 1)
            stride = square / _multiply(indices, a, b, z, start, stop, direction, image, False, more, long)
            move, back, squares = lanes.repeat(overshoot * stride), lanes.repeat(stride), zero
            for f in range(0, size, lanes.LANES):
                lanes.store(x, own + f, lanes.load(x, own + f) + move * lanes.load(direction, f))
                left = lanes.load(residual, f) - back * lanes.load(image, f)
                lanes.store(residual, f, left)
                squares += left * left
            before, square = square, np.float32(lanes.total(squares))
            keep = lanes.repeat(square / before)
            for f in range(0, size if more else 0, lanes.LANES):
                lanes.store(direction, f, lanes.load(residual, f) + keep * lanes.load(direction, f))


@lanes.inlined
def _multiply(
    indices: Rows,
    a: Floats,
    b: Floats,
    z: Floats,
    start: int,
    stop: int,
    direction: Floats,
    image: Floats,
    pull: bool,
    whole: bool,
    cold: bool,
) -> np.float32:
    """direction · A · direction, for the row's matrix A.

    If `whole`, image = A · direction, less the right-hand side if `pull`. `cold` vectors are prefetched.
    """
    size, squares = len(direction), lanes.repeat(0)
    for f in range(0, size, lanes.LANES):
        part = lanes.load(direction, f)
        lanes.store(image, f, part)
        squares += part * part
    curve, last = lanes.total(squares), np.uint32(stop - 1)
    # Four entries at a time share loads and stores. Past the row's end the last stands in, with no weight.
    for first in range(start, stop, 4):
        if cold and first + _AHEAD + 4 <= len(indices):
            for ahead in range(first + _AHEAD, first + _AHEAD + min(stop - first, 4)):
                lanes.prefetch_rows(z, indices[ahead], indices[ahead] + 1)
        e0, e1 = np.uint32(first), min(np.uint32(first + 1), last)
        e2, e3 = min(np.uint32(first + 2), last), min(np.uint32(first + 3), last)
        j0, j1, j2, j3 = indices[e0] * size, indices[e1] * size, indices[e2] * size, indices[e3] * size
        v0 = v1 = v2 = v3 = lanes.repeat(0)
        for f in range(0, size, lanes.LANES):
            part = lanes.load(direction, f)
            v0 += lanes.load(z, j0 + f) * part
            v1 += lanes.load(z, j1 + f) * part
            v2 += lanes.load(z, j2 + f) * part
            v3 += lanes.load(z, j3 + f) * part
        s0, s1, s2, s3 = lanes.total(v0), lanes.total(v1), lanes.total(v2), lanes.total(v3)
        t0, t1, t2, t3 = a[e0] * s0, a[e1] * s1, a[e2] * s2, a[e3] * s3
        if pull:
            t0, t1, t2, t3 = t0 - b[e0], t1 - b[e1], t2 - b[e2], t3 - b[e3]
        t1, t2, t3 = t1 * np.float32(e1 > e0), t2 * np.float32(e2 > e1), t3 * np.float32(e3 > e2)
        curve += t0 * s0 + t1 * s1 + t2 * s2 + t3 * s3
        if whole:
            v0, v1, v2, v3 = lanes.repeat(t0), lanes.repeat(t1), lanes.repeat(t2), lanes.repeat(t3)
            for f in range(0, size, lanes.LANES):
                part = v0 * lanes.load(z, j0 + f) + v1 * lanes.load(z, j1 + f)
                part += v2 * lanes.load(z, j2 + f) + v3 * lanes.load(z, j3 + f)
                lanes.store(image, f, lanes.load(image, f) + part)
    return np.float32(curve)
