"""Truncated singular value decomposition, by a randomised solver."""

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import Floats


def singular_vectors(matrix: sp.csr_array, factors: int, iterations: int, seed: int) -> Floats:
    """(columns, at most `factors`) the leading right singular vectors; zeros for an empty column."""
    from sklearn.utils.extmath import randomized_svd

    _, values, vectors = randomized_svd(matrix, factors, n_iter=iterations, random_state=seed)
    filled = np.bincount(matrix.indices, minlength=matrix.shape[1]) > 0
    # Past the matrix's rank the vectors are arbitrary.
    return np.ascontiguousarray(vectors[values > 1e-5 * values[0]].T * filled[:, None], np.float32)
