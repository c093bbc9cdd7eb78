"""Attributes of items or users as sparse unit vectors: TF-IDF for text, quantile bins for numbers."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from itertools import accumulate, groupby
from typing import TypedDict

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from shortlist_engine.api import Attributes, Column, Floats, InvalidInput, Rows, Strings

_RESERVED = ("hidden", "available_from", "available_until")
_SYLLABIC = "\u3040-\u9fff"  # Chinese and Japanese have no spaces, and each character is a word
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # nor have Thai, Lao, Burmese and Khmer: take triples
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"  # accents and Indic vowel signs, which \\w leaves out
_WORD = re.compile(f"[{_SYLLABIC}]|(?:[^\\W_{_SYLLABIC}{_UNSPACED}]|[{_MARKS}])+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_TRIPLE = re.compile(f"(?=([{_UNSPACED}]{{3}}|(?<![{_UNSPACED}])[{_UNSPACED}]+))")
_VOCABULARY = 200_000  # of one attribute: its commonest terms
_KNOTS = 9
_HUGE = 1e30
_FEW = 25  # rows, which are encoded one by one in less time than sparse matrices take to set out

_Entries = tuple[list[int], list[float]]


class ColumnEncoding(TypedDict, total=False):
    """What was learned of one attribute. Its `kind` says which of the other keys it has."""

    kind: str
    prose: bool  # text and lists: whether the terms are words, and not whole labels
    terms: Strings
    rarity: Floats  # (terms,) the inverse document frequency
    weight: float
    knots: NDArray[np.float64]  # numbers, dates and booleans: the quantiles
    width: int  # vectors: the dimensions


Encoding = dict[str, ColumnEncoding]  # by attribute


def usable(attributes: Attributes) -> list[str]:
    """The attributes that describe some row."""
    return sorted(name for name, each in attributes.items() if name not in _RESERVED and each.present().any())


def is_prose(column: Column) -> bool:
    """Whether a column is read word by word, as titles are, and not as categories."""
    if column.kind != "text":
        return False
    words, distinct = _mean_words(column), np.count_nonzero(np.bincount(column.values.indices))
    return bool(words > 6 or (words > 1.5 and distinct > column.values.nnz / 2))


def _mean_words(column: Column) -> float:
    used = np.flatnonzero(np.bincount(column.values.indices))
    return float(
        np.mean([len(words_of(label)) for label in column.labels.take(used[:: len(used) // 200 + 1])])
    )


def title_attribute(attributes: Attributes) -> str | None:
    """The prose attribute that best names an item: one with many values, and of those the shortest."""
    prose = {name: attributes[name] for name in usable(attributes) if is_prose(attributes[name])}
    most = max((len(column.labels) for column in prose.values()), default=0)
    varied = [name for name, column in prose.items() if len(column.labels) > most / 2]
    return min(varied, key=lambda name: _mean_words(prose[name]), default=None)


def fit_encoding(attributes: Attributes, names: Collection[str] | None = None) -> Encoding:
    """The state of `AttributeEncoder`, for the named attributes or for all."""
    valid = usable(attributes)
    if unknown := sorted(set(names or ()) - set(valid)):
        raise InvalidInput(f"nothing has the attribute {unknown[0]!r}; valid: {', '.join(valid) or 'none'}")
    return {
        name: {"kind": attributes[name].kind, **_ENCODERS[attributes[name].kind].fit(attributes[name])}
        for name in valid
        if names is None or name in names
    }


class AttributeEncoder:
    """Turns attributes into feature vectors.

    Names, labels and words that the fit did not see are left out, as are values of the wrong type.
    """

    def __init__(self, state: Encoding) -> None:
        self._encoders = {name: _ENCODERS[part["kind"]](part) for name, part in state.items()}
        bounds = [0, *accumulate(encoder.width for encoder in self._encoders.values())]
        self.width = bounds[-1]
        self.columns = {name: slice(bounds[at], bounds[at + 1]) for at, name in enumerate(state)}
        self.prose = [name for name, part in state.items() if part.get("prose")]
        self.categories = [name for name, part in state.items() if part.get("prose") is False]
        self._vectors = [name for name, part in state.items() if part["kind"] == "vector"]

    @property
    def vector_columns(self) -> Rows:
        """The columns of supplied vectors."""
        spans = (self.columns[name] for name in self._vectors)
        return np.array([column for span in spans for column in range(span.start, span.stop)], np.int32)

    def matrix(self, attributes: Attributes, rows: Rows | None = None) -> sp.csr_array:
        """(rows, width) with sorted indices. A row with no attributes is empty."""
        size = attributes.size if rows is None else len(rows)
        fitting = {
            name: attributes[name]
            for name, encoder in self._encoders.items()
            if name in attributes and attributes[name].kind == encoder.kind
        }
        if rows is not None and 0 < size <= _FEW:
            found = [
                self.row({name: each.get(row) for name, each in fitting.items()}) for row in rows.tolist()
            ]
            bounds = np.cumsum([0, *(len(columns) for columns, _ in found)], dtype=np.int32)
            columns, values = map(np.concatenate, zip(*found, strict=True))
            return sp.csr_array((values, columns, bounds), (size, self.width))
        blocks = [sp.csr_array((size, 0))]
        for name, encoder in self._encoders.items():
            if (column := fitting.get(name)) is None:
                blocks.append(sp.csr_array((size, encoder.width)))
                continue
            values = column.values if rows is None else column.values[rows]
            blocks.append(unit_rows(encoder.column(values, column.labels)) * encoder.weight)
        return unit_rows(sp.hstack(blocks, format="csr"))

    def row(self, record: Mapping[str, object]) -> tuple[Rows, Floats]:
        """The columns and values that `matrix` would give one row, quickly enough for a request."""
        columns: list[int] = []
        values: list[float] = []
        total = 0.0
        for name, encoder in self._encoders.items():
            found, shares = encoder.cell(record.get(name))
            if length := sum(share * share for share in shares) ** 0.5:
                columns += [self.columns[name].start + at for at in found]
                values += [share * encoder.weight / length for share in shares]
                total += encoder.weight**2
        return np.array(columns, np.int32), np.array(values, np.float32) / np.float32(total**0.5 or 1)

    def columns_in(self, other: "AttributeEncoder") -> Rows:
        """(width,) each column's place among those of another fit, or -1."""
        places = np.full(self.width, -1, np.int32)
        for name, encoder in self._encoders.items():
            match encoder, other._encoders.get(name):
                case _Terms() as new, _Terms() as old:
                    found = old.terms.rows(list(new.terms))
                case new, old if old and (old.kind, old.width) == (new.kind, new.width):
                    found = np.arange(new.width, dtype=np.int32)
                case _:
                    continue
            places[self.columns[name]] = np.where(found < 0, -1, found + other.columns[name].start)
        return places


def unit_rows(matrix: sp.csr_array) -> sp.csr_array:
    """A copy with rows of length 1, sorted int32 indices, float32 data and no stored zeros."""
    matrix = sp.csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    counts = np.diff(matrix.indptr)
    lengths = np.sqrt(
        np.add.reduceat(np.square(matrix.data, dtype=np.float64), matrix.indptr[:-1][counts > 0])
    )
    matrix.data = (matrix.data / np.repeat(lengths, counts[counts > 0])).astype(np.float32)
    matrix.indices, matrix.indptr = np.asarray(matrix.indices, np.int32), np.asarray(matrix.indptr, np.int32)
    return matrix


def words_of(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return _WORD.findall(text.casefold()) + _TRIPLE.findall(text)


def _whole(label: str) -> list[str]:
    return [label]


class _Terms:
    """Categories, tags, or the words of prose, by TF-IDF: (1 + log count) · log(1 + rows / rows with it)."""

    def __init__(self, state: ColumnEncoding) -> None:
        self.kind, self.weight, self.width = state["kind"], state["weight"], len(state["terms"])
        self.terms: Strings = state["terms"]
        self._rarity: Floats = state["rarity"]
        self._split = words_of if state["prose"] else _whole

    @classmethod
    def fit(cls, column: Column) -> ColumnEncoding:
        prose = is_prose(column)
        counts, terms = cls._counts(column.values, column.labels, words_of if prose else _whole)
        holders = np.bincount(counts.indices, minlength=len(terms))
        kept = sorted(np.argsort(-holders, kind="stable")[:_VOCABULARY].tolist(), key=terms.__getitem__)
        rarity = np.log1p(column.values.shape[0] / holders[kept]).astype(np.float32)
        return {
            "prose": prose,
            "terms": Strings.of(terms[at] for at in kept),
            "rarity": rarity,
            # Sharing one of many brands says more than sharing one of two colours, up to a point.
            "weight": float(np.clip(np.average(rarity, weights=holders[kept]), 1, 4) ** 0.5),
        }

    def column(self, values: sp.csr_array, labels: Strings) -> sp.csr_array:
        counts, terms = self._counts(values, labels, self._split)
        entries = counts.tocoo()
        columns = self.terms.rows(terms)[entries.col]
        known = columns >= 0
        weights = (1 + np.log(entries.data[known])) * self._rarity[columns[known]]
        return sp.csr_array((weights, (entries.row[known], columns[known])), (values.shape[0], self.width))

    def cell(self, value: object) -> _Entries:
        labels = {each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)}
        found = sorted(self.terms.find(term) for label in labels for term in self._split(label))
        counts = {at: len(list(same)) for at, same in groupby(found) if at >= 0}
        return list(counts), [(1 + math.log(count)) * self._rarity.item(at) for at, count in counts.items()]

    @staticmethod
    def _counts(
        values: sp.csr_array, labels: Strings, split: Callable[[str], list[str]]
    ) -> tuple[sp.csr_array, list[str]]:
        """(rows, terms) and the terms. Each distinct label is read once."""
        used, codes = np.unique(values.indices, return_inverse=True)
        terms: dict[str, int] = {}
        columns: list[int] = []
        bounds = [0]
        for label in labels.take(used):
            columns += [terms.setdefault(term, len(terms)) for term in split(label)]
            bounds.append(len(columns))
        spelling = sp.csr_array((np.ones(len(columns), np.float32), columns, bounds), (len(used), len(terms)))
        holding = sp.csr_array((values.data, codes, values.indptr), (values.shape[0], len(used)))
        return holding @ spelling, list(terms)


class _Scale:
    """A number, date or boolean is shared between the two nearest quantiles, so outliers are harmless."""

    weight = 0.7

    def __init__(self, state: ColumnEncoding) -> None:
        self.kind, self._knots, self.width = state["kind"], state["knots"], len(state["knots"])
        self._places = np.arange(self.width, dtype=float)

    @staticmethod
    def fit(column: Column) -> ColumnEncoding:
        values = column.values[column.present()].clip(-_HUGE, _HUGE)
        return {"knots": np.unique(np.quantile(values, np.linspace(0, 1, _KNOTS), method="nearest"))}

    def column(self, values: np.ndarray, labels: Strings) -> sp.csr_array:
        places = np.where(np.isnan(values), -1, np.interp(values, self._knots, self._places))
        return sp.csr_array((1 - np.abs(places[:, None] - self._places)).clip(0))

    def cell(self, value: object) -> _Entries:
        if not isinstance(value, int | float) or value != value:
            return [], []
        low, beyond = divmod(float(np.interp(value, self._knots, self._places)), 1)
        return ([int(low), int(low) + 1], [1 - beyond, beyond]) if beyond else ([int(low)], [1.0])


class _Direction:
    """A supplied vector counts by its direction."""

    weight = 2.0

    def __init__(self, state: ColumnEncoding) -> None:
        self.kind, self.width = state["kind"], state["width"]

    @staticmethod
    def fit(column: Column) -> ColumnEncoding:
        return {"width": column.values.shape[1]}

    def column(self, values: np.ndarray, labels: Strings) -> sp.csr_array:
        fits = values.shape[1] == self.width
        return sp.csr_array(np.nan_to_num(values) if fits else (len(values), self.width))

    def cell(self, value: object) -> _Entries:
        if not isinstance(value, list) or len(value) != self.width:
            return [], []
        columns = [
            at for at, each in enumerate(value) if isinstance(each, int | float) and 0 < abs(each) < _HUGE
        ]
        return columns, [value[at] for at in columns]


_ENCODERS: dict[str, type[_Terms | _Scale | _Direction]] = {
    "text": _Terms,
    "list": _Terms,
    "number": _Scale,
    "date": _Scale,
    "boolean": _Scale,
    "vector": _Direction,
}
