"""Full-text search over the items' text and list attributes. See docs/search.md.

relevance = Σ over the text's terms of (how well an item's word fits) · (the weight of the field it is in)
"""

from collections.abc import Collection, Iterator
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.data.attributes import Attributes, Column
from shortlist_engine.index.text_segment import TITLE, Field, Segment
from shortlist_engine.index.text_words import Term, terms
from shortlist_engine.kernels.arrays import NO_ROWS, Rows, kernel

_EXACT, _PLURAL, _BEGINNING, _TYPO = 8, 6, 5, 3
_IN_TITLE, _IN_BRACKETS, _ELSEWHERE = 3, 2, 1
_GROWTH = 8  # each segment holds over so many times the items of the next
_BLANK = Column.empty("text")


class Matches(NamedTuple):
    items: Rows  # ascending
    relevance: Rows

    def of(self, items: Rows) -> Rows:
        """The relevance of some of the matches."""
        return self.relevance[self.items.searchsorted(items)]


NO_MATCHES = Matches(NO_ROWS, NO_ROWS)


class TextIndex:
    """It never changes. `updated` shares the large segments, so that only what was written is indexed."""

    def __init__(self, attributes: Attributes, title: str | None) -> None:
        self._title = title
        self._columns: dict[str, Column] = {}
        self._names = [title, title]  # by field: the title, what it has in brackets, and each other attribute
        self._segments: list[Segment] = []
        self._owners = np.empty(0, np.int8)  # (items,) the segment that holds an item's present text
        self._title_lengths = NO_ROWS
        self._add(attributes)

    def updated(self, attributes: Attributes, title: str | None) -> Self:
        if title != self._title:
            return type(self)(attributes, title)
        index = copy(self)
        index._add(attributes)
        return index

    def search(self, text: str, within: Collection[str] | None = None) -> Matches:
        """The items that have every term, in the attributes `within`. Typos count only if no item has."""
        wanted = terms(text)
        weights = [_IN_TITLE, _IN_BRACKETS, *[_ELSEWHERE] * (len(self._names) - 2)]
        searched = [within is None or name in within for name in self._names]
        for lenient in (False, True) if wanted else ():
            if len((found := self._matching(wanted, np.multiply(weights, searched), lenient)).items):
                return found
        return NO_MATCHES

    def _matching(self, wanted: list[Term], weights: NDArray[np.int64], lenient: bool) -> Matches:
        # Where words with no spaces come in another order, the pairs that span two words are missing.
        spare = sum(term.unspaced for term in wanted) // 4 if lenient else 0
        distinct = dict.fromkeys(wanted)
        fits = [self._fits(term, term == wanted[-1], lenient, weights) for term in distinct]
        counts = [np.count_nonzero(each) for each in fits]
        held = np.zeros(len(self._owners), bool)
        for rarest in np.argsort(counts)[: spare + 1]:
            held |= fits[rarest] > 0
        items = np.flatnonzero(held).astype(np.int32)
        relevance, missed = np.zeros(len(items), np.int32), np.zeros(len(items), np.int32)
        for term, each in zip(distinct, fits, strict=True):
            own = each[items]
            relevance += own
            missed += (own == 0) * np.int32(1 if term.unspaced else spare + 1)
        items, relevance = items[missed <= spare], relevance[missed <= spare]
        best = np.flatnonzero(relevance == len(fits) * _EXACT * _IN_TITLE)
        relevance[best] += self._title_lengths[items[best]] == len(wanted)  # the whole title, and no more
        return Matches(items, relevance)

    def _fits(self, term: Term, last: bool, lenient: bool, weights: NDArray[np.int64]) -> NDArray[np.uint8]:
        """(items,) what a term adds to each item's relevance; 0 if the item lacks it."""
        fits = np.zeros(len(self._owners), np.uint8)
        for number, each in enumerate(self._segments):
            spans = [(at.start, at.stop, fit) for at, fit in _words(each, term, last, lenient) if at]
            if spans:
                postings = each.starts, each.holders, each.fields
                _spread(np.array(spans, np.int32), *postings, weights, self._owners, number, fits)
        return fits

    def _add(self, attributes: Attributes) -> None:
        columns = {name: attributes[name] for name in attributes.labelled() if name != "variant_of"}
        size = attributes.size
        changed = [np.arange(len(self._owners), size, dtype=np.int32)]
        for name in columns.keys() | self._columns.keys():
            if (old := self._columns.get(name, _BLANK)) is not (new := columns.get(name, _BLANK)):
                changed.append(_changed(old, new, len(self._owners)))
        self._columns = columns
        if not len(items := np.unique(np.concatenate(changed))):
            return
        self._segments = list(self._segments)
        while self._segments and len(self._segments[-1].items) <= _GROWTH * len(items):
            items = np.union1d(items, self._segments.pop().items)
        self._names = self._names + [name for name in columns if name not in self._names]
        segment = Segment(items, dict(self._fields()))
        added = 0, size - len(self._owners)
        self._owners, self._title_lengths = np.pad(self._owners, added), np.pad(self._title_lengths, added)
        self._owners[items], self._title_lengths[items] = len(self._segments), segment.title_lengths
        self._segments.append(segment)

    def _fields(self) -> Iterator[tuple[int, Field]]:
        if self._title:
            yield TITLE, Field(self._columns[self._title], lambda title: title.partition(" (")[0])
            yield TITLE + 1, Field(self._columns[self._title], lambda title: title.partition(" (")[2])
        for name in self._columns.keys() - {self._title}:
            yield self._names.index(name), Field(self._columns[name])


def _words(segment: Segment, term: Term, last: bool, lenient: bool) -> Iterator[tuple[range, int]]:
    """The places of the words that fit a term, and how well they do."""
    word = term.word
    yield segment.exactly(word), _EXACT
    if last or (term.unspaced and len(word) == 1):
        yield segment.beginning(word), _BEGINNING
    if len(word) >= 3 and word.isalpha():  # a size or a model's number means only itself
        yield from ((segment.exactly(form), _PLURAL) for form in _other_numbers(word))
        if lenient:
            yield from ((at, _TYPO) for at in segment.near(word, 1 if len(word) < 9 else 2))


def _other_numbers(word: str) -> list[str]:
    """What may be the word's plural or singular."""
    forms = [word + "s", word[:-1] if word.endswith("s") and len(word) > 3 else ""]
    if word.endswith(("s", "x", "ch", "sh", "o")):
        forms.append(word + "es")
    if word.endswith(("ses", "xes", "ches", "shes", "oes")):
        forms.append(word[:-2])
    if word.endswith(("y", "ies")):
        forms.append(word[:-1] + "ies" if word.endswith("y") else word[:-3] + "y")
    return [form for form in forms if len(form) >= 3]


def _changed(old: Column, new: Column, size: int) -> Rows:
    """Those of the first `size` items whose values differ."""
    if old.labels.text is new.labels.text:  # then a label has one number in both
        arrays = [each.view() for m in (old.values, new.values) for each in (m.indptr, m.indices)]
        for each in arrays:
            each.flags.writeable = False  # as a snapshot's are, so that the kernel compiles only once
        return _differing(arrays[0], arrays[1], arrays[2], arrays[3], size)
    return np.concatenate([np.flatnonzero(each.present()[:size]) for each in (old, new)]).astype(np.int32)


@kernel
def _differing(old_starts: Rows, old: Rows, new_starts: Rows, new: Rows, size: int) -> Rows:
    differs = np.zeros(size, np.bool_)
    for item in range(size):
        length = old_starts[item + 1] - old_starts[item]
        differs[item] = length != new_starts[item + 1] - new_starts[item]
        for at in range(0 if differs[item] else length):
            differs[item] |= old[old_starts[item] + at] != new[new_starts[item] + at]
    return np.flatnonzero(differs).astype(np.int32)


@kernel
def _spread(
    spans: Rows,
    starts: Rows,
    holders: Rows,
    fields: NDArray[np.uint16],
    weights: NDArray[np.int64],
    owners: NDArray[np.int8],
    segment: int,
    fits: NDArray[np.uint8],
) -> None:
    """fits[item] = max of fit · weight over its postings. A span is (first word, end, fit)."""
    for first, end, fit in spans:
        for at in range(starts[first], starts[end]):
            item = holders[at]
            if owners[item] == segment:
                fits[item] = max(fits[item], fit * weights[fields[at]])
