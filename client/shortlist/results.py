"""What calls return. An answer wraps its response, so that only what is read is converted."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, TypeVar, overload

from shortlist.v1 import recommender_pb2 as pb
from shortlist.values import to_dict

_Row = TypeVar("_Row")
_PRINTED_ROWS = 20


class Recorded(NamedTuple):
    stored: int
    skipped: int  # already there, or a forgotten user's old events


class Item:
    """A recommended item."""

    __slots__ = ("proto",)

    def __init__(self, proto: pb.ScoredItem) -> None:
        self.proto = proto

    @property
    def id(self) -> str:
        return self.proto.id

    @property
    def score(self) -> float:
        return self.proto.score

    @property
    def sources(self) -> list[str]:
        """The generators or rules that proposed it."""
        return list(self.proto.sources)

    @property
    def probability(self) -> float | None:
        """The chance that the user takes it, if the last ranker can tell."""
        return self.proto.probability if self.proto.HasField("probability") else None

    @property
    def attributes(self) -> dict[str, Any]:
        """Those that the request asked for."""
        return to_dict(self.proto.attributes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Item) and self.proto == other.proto

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"Item(id={self.id!r}, score={self.score:.4g}, sources={self.sources})"


@dataclass(frozen=True)
class Contribution:
    name: str
    value: float


@dataclass(frozen=True)
class Cause:
    id: str
    share: float


@dataclass(frozen=True)
class Explanation:
    """Why an item got its score, or was left out. The score is the baseline plus the contributions."""

    id: str
    rank: int
    score: float
    baseline: float
    contributions: list[Contribution]
    sources: list[str]
    causes: list[Cause]
    sentence: str
    absence: str  # such as "seen" or "ranked_lower"; empty if it is in the slate
    absent_reason: str


@dataclass(frozen=True)
class Rating:
    id: str
    rating: float


@dataclass(frozen=True)
class SimilarUser:
    id: str
    similarity: float


class Answer(Sequence[_Row]):
    """Rows, and how they came about. `proto` is the response itself."""

    _field: str
    _columns: Collection[str]
    _unprinted: tuple[str, ...] = ()

    def __init__(self, proto: Any) -> None:
        self.proto = proto

    @staticmethod
    def _row(message: Any) -> _Row:
        raise NotImplementedError

    @property
    def _messages(self) -> Any:
        return getattr(self.proto, self._field)

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[_Row]:
        return map(self._row, self._messages[:])

    @overload
    def __getitem__(self, index: int) -> _Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[_Row]: ...
    def __getitem__(self, index: int | slice) -> _Row | list[_Row]:
        found = self._messages[index]
        return list(map(self._row, found)) if isinstance(index, slice) else self._row(found)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Answer | list) and list(self) == list(other)

    @property
    def ids(self) -> list[str]:
        return [message.id for message in self._messages[:]]

    @property
    def snapshot_id(self) -> str:
        return self.proto.provenance.snapshot_id

    @property
    def recommendation_id(self) -> str:
        """Send it with the events that this answer leads to."""
        return self.proto.provenance.recommendation_id

    @property
    def unknown_items(self) -> list[str]:
        return list(self.proto.provenance.unknown_items)

    @property
    def warnings(self) -> list[str]:
        return list(self.proto.provenance.warnings)

    @property
    def fallback(self) -> bool:
        """Whether nothing personal could be found, so that popular items answer."""
        return self.proto.provenance.fallback

    @property
    def fallback_reason(self) -> str:
        return self.proto.provenance.fallback_reason

    def to_dicts(self) -> list[dict[str, Any]]:
        return [asdict(row) for row in self]  # type: ignore[call-overload]

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self._table())

    def to_polars(self) -> Any:
        import polars

        return polars.DataFrame(self._table(), infer_schema_length=None)

    def _table(self) -> Any:
        return self.to_dicts() or {name: [] for name in self._columns}

    def __repr__(self) -> str:
        rows = self.to_dicts()[:_PRINTED_ROWS]
        filled = (name for row in rows for name, value in row.items() if value not in (None, "", []))
        names = [name for name in dict.fromkeys(filled) if name not in self._unprinted]
        columns = [[_cell(name), *(_cell(row.get(name)) for row in rows)] for name in names]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        lines = [f"{type(self).__name__} of {len(self)}"]
        lines += ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
        lines += [f"and {len(self) - len(rows)} more"] if len(self) > len(rows) else []
        notes = {"fallback": self.fallback_reason, "unknown": self.unknown_items, "warnings": self.warnings}
        return "\n".join(lines + [f"{name}: {_cell(note)}" for name, note in notes.items() if note])


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)


class Slate(Answer[Item]):
    """Recommended items, in the order to show them."""

    _field = "items"
    _columns = ("id", "score", "probability", "sources")
    _row = staticmethod(Item)  # type: ignore[assignment]

    @property
    def next_page_token(self) -> str:
        """Empty after the last page."""
        return getattr(self.proto, "next_page_token", "")

    def to_dicts(self) -> list[dict[str, Any]]:
        """Attributes stand beside the item's own fields, after "item_" where a name would clash."""
        own = self._columns
        return [
            {name: getattr(item, name) for name in own}
            | {f"item_{name}" if name in own else name: value for name, value in item.attributes.items()}
            for item in self
        ]


class Explanations(Answer[Explanation]):
    _field = "explanations"
    _columns = Explanation.__match_args__
    _unprinted = ("baseline", "contributions", "causes", "absence")

    @staticmethod
    def _row(message: pb.Explanation) -> Explanation:
        return Explanation(
            message.id,
            message.rank,
            message.score,
            message.baseline,
            [Contribution(part.name, part.value) for part in message.contributions],
            list(message.sources),
            [Cause(cause.id, cause.share) for cause in message.causes],
            message.sentence,
            pb.Absence.Name(message.absence).removeprefix("ABSENCE_").lower() if message.absence else "",
            message.absent_reason,
        )


class Ratings(Answer[Rating]):
    _field = "ratings"
    _columns = Rating.__match_args__

    @staticmethod
    def _row(message: pb.PredictedRating) -> Rating:
        return Rating(message.id, message.rating)


class SimilarUsers(Answer[SimilarUser]):
    _field = "users"
    _columns = SimilarUser.__match_args__

    @staticmethod
    def _row(message: pb.SimilarUser) -> SimilarUser:
        return SimilarUser(message.id, message.similarity)
