"""Guesses an item's missing category or tag from its text, by a linear classifier.

A word votes for a label by P(label | word) − P(label), counted over the items that have both text and labels.
"""

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import Floats, Rows
from shortlist_plugins.shared.encoding import AttributeEncoder, unit_rows

_TAUGHT_ITEMS = 100_000
_VOTES = 4  # a word keeps only its strongest, so that a guess is cheap however many labels there are
_USUAL = 0.2  # an attribute that fewer of the items with text have is a mark of those few, and not missing

Guesses = dict[str, sp.csr_array]  # by attribute, the votes: (features, its labels)


def fit_guesses(matrix: sp.csr_array, features: AttributeEncoder) -> Guesses:
    """Count the votes for each attribute that can be guessed."""
    is_word = np.zeros(features.width, np.float32)
    for name in features.prose:
        is_word[features.columns[name]] = 1
    described = np.flatnonzero(matrix @ is_word)
    if not len(described):
        return {}
    present = matrix[described[:: len(described) // _TAUGHT_ITEMS + 1]].sign()
    guesses = {}
    for name in features.categories:
        labels = present[:, features.columns[name]]
        labelled = np.diff(labels.indptr) > 0
        if labelled.mean() >= _USUAL:
            words, labels = present[labelled] @ sp.diags_array(is_word), labels[labelled]
            both = (words.T @ labels).tocoo()
            # One imagined item of no label tempers the vote of a rare word.
            votes = (both.data - words.sum(axis=0)[both.row] * labels.mean(axis=0)[both.col]) / (
                words.sum(axis=0)[both.row] + 1
            )
            rows, columns, values = _strongest(sp.coo_array((votes, both.coords), both.shape), _VOTES)
            guesses[name] = sp.csr_array((values, (rows, columns)), both.shape)
    return guesses


def with_guesses(matrix: sp.csr_array, features: AttributeEncoder, guesses: Guesses) -> sp.csr_array:
    """A guessed label weighs as much as the votes for it, so a doubtful one changes little."""
    filled = matrix
    for name, votes in guesses.items():
        span = features.columns[name]
        held = np.flatnonzero((span.start <= matrix.indices) & (matrix.indices < span.stop))
        if len(lacking := np.flatnonzero(np.diff(held.searchsorted(matrix.indptr)) == 0)):
            rows, labels, values = _strongest((matrix[lacking] @ votes).tocoo(), 1)
            places = lacking[rows], labels + span.start
            filled = filled + sp.csr_array((np.minimum(values, 0.7), places), matrix.shape)
    return matrix if filled is matrix else unit_rows(filled)


def _strongest(entries: sp.coo_array, count: int) -> tuple[Rows, Rows, Floats]:
    """The rows, columns and values of each row's largest positive entries."""
    order = np.lexsort((entries.col, -entries.data, entries.row))
    rows = entries.row[order]
    kept = order[(np.arange(len(rows)) - rows.searchsorted(rows) < count) & (entries.data[order] > 1e-6)]
    return entries.row[kept], entries.col[kept], entries.data[kept]
