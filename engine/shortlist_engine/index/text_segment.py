"""An inverted index of some items' words. It never changes; `TextIndex` keeps several."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from shortlist_engine.data.attributes import Column
from shortlist_engine.index.text_words import indexed_words, terms
from shortlist_engine.kernels.arrays import NO_ROWS, Rows, kernel

TITLE = 0  # the number of the field that holds titles, less what follows in brackets
_CHARACTERS = 30_000_000  # of one attribute, over all items
_LEAST_CHARACTERS = 200  # of one value


class Field(NamedTuple):
    """A source of words: a part of each value of one attribute."""

    column: Column
    part: Callable[[str], str] = str


class Segment:
    def __init__(self, items: Rows, fields: Mapping[int, Field]) -> None:
        self.items = items
        self.title_lengths = np.zeros(len(items), np.int32)  # in terms
        numbers = _numbering()
        found = [(NO_ROWS, NO_ROWS, NO_ROWS)]
        for number, field in fields.items():
            chunks, holds = _chunks(field, items)
            pairs = (holds @ _split(chunks, indexed_words, numbers)).tocoo()
            found.append((pairs.col, items[pairs.row], np.full(pairs.nnz, number, np.int32)))
            if number == TITLE:
                lengths = [1 if each.isascii() and each.isalnum() else len(terms(each)) for each in chunks]
                self.title_lengths = holds @ np.array(lengths, np.int32)

        self.words = sorted(numbers)  # so that the words with one beginning have adjacent postings
        places = np.empty(len(numbers), np.int32)
        places[[numbers[word] for word in self.words]] = np.arange(len(numbers))
        words, holders, sources = map(np.concatenate, zip(*found, strict=True))
        postings = sp.csr_array((sources, (places[words], np.arange(len(words)))), (len(places), len(words)))
        self.starts = postings.indptr.astype(np.int32)  # (words + 1,)
        self.holders = holders[postings.indices].astype(np.int32)  # (postings,) the item
        self.fields = postings.data.astype(np.uint16)  # (postings,) where it has the word
        self._lengths = np.array([*map(len, self.words)], np.int32)
        self._letters = np.array([*map(_letters, self.words)], np.int64)

    def exactly(self, word: str) -> range:
        """The places in `words` of this word: one or none."""
        at = bisect_left(self.words, word)
        return range(at, at + (self.words[at : at + 1] == [word]))

    def beginning(self, word: str) -> range:
        return range(bisect_left(self.words, word), bisect_left(self.words, word + "\U0010ffff"))

    def near(self, word: str, edits: int) -> list[range]:
        """The words within so many edits: a letter added, left out, changed, or swapped with the next."""
        from rapidfuzz.distance import OSA

        likely = _likely(self._letters, self._lengths, _letters(word), len(word), edits).tolist()
        return [range(at, at + 1) for at in likely if OSA.distance(word, self.words[at]) <= edits]


def _numbering() -> dict[str, int]:
    return defaultdict(count().__next__)


def _chunks(field: Field, items: Rows) -> tuple[list[str], sp.csr_array]:
    """The distinct runs of text between spaces, and (items, chunks) how often an item has each.

    Far fewer are distinct than there are words, so each is taken apart once.
    """
    column, numbers = field.column, _numbering()
    labelled = column.values[items].astype(np.int32)
    used = np.flatnonzero(np.bincount(labelled.indices))
    longest = max(_CHARACTERS // (len(column.labels) or 1), _LEAST_CHARACTERS)
    texts = (field.part(column.labels[label])[:longest] for label in used.tolist())
    holds = labelled[:, used] @ _split(texts, str.split, numbers)
    return list(numbers), holds


def _split(texts: Iterable[str], split: Callable[[str], list[str]], numbers: dict[str, int]) -> sp.csr_array:
    """(texts, numbers) the pieces of each text. `numbers` grows by the new ones."""
    pieces, starts = array("i"), array("i", [0])
    for text in texts:
        pieces.extend(map(numbers.__getitem__, split(text)))
        starts.append(len(pieces))
    matrix = np.ones(len(pieces), np.int32), np.array(pieces, np.int32), np.array(starts, np.int32)
    return sp.csr_array(matrix, (len(starts) - 1, len(numbers)))


def _letters(word: str) -> int:
    """The set of a word's letters, as bits."""
    return sum({1 << ord(letter) % 63 for letter in word})


@kernel
def _likely(letters: NDArray[np.int64], lengths: Rows, own: int, length: int, edits: int) -> Rows:
    """The words that may be within one or two edits, since an edit adds one letter and drops one at most."""
    passes = np.empty(len(letters), np.bool_)
    for at in range(len(letters)):
        added, dropped = letters[at] & ~own, own & ~letters[at]
        added, dropped = added & (added - 1), dropped & (dropped - 1)
        if edits > 1:
            added, dropped = added & (added - 1), dropped & (dropped - 1)
        passes[at] = (added | dropped == 0) & (abs(lengths[at] - length) <= edits)
    return np.flatnonzero(passes).astype(np.int32)
