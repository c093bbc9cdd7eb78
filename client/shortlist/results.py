"""What calls return. An answer wraps its response, so that only what is read is converted."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar, overload

from shortlist.v1 import recommender_pb2 as pb
from shortlist.values import to_dict

if TYPE_CHECKING:
    import pandas
    import polars


class _HasProvenance(Protocol):
    @property
    def provenance(self) -> pb.Provenance: ...


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


Record = dict[str, Any]  # values by name, of types that only the caller's data settles

_Response = TypeVar("_Response", bound=_HasProvenance)
_Message = TypeVar("_Message", bound=_HasId)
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
    def filler(self) -> bool:
        """Whether nothing proposed it, so that it only fills up the slate."""
        return self.sources == ["fallback"]

    @property
    def probability(self) -> float | None:
        """The chance that the user takes it, if the last ranker can tell."""
        return self.proto.probability if self.proto.HasField("probability") else None

    @property
    def attributes(self) -> Record:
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
    probability: float | None = None


@dataclass(frozen=True)
class Rating:
    id: str
    rating: float


@dataclass(frozen=True)
class SimilarUser:
    id: str
    similarity: float


@dataclass(frozen=True)
class ScoredUser:
    id: str
    score: float  # how many times likelier than the average user


class Answer(Sequence[_Row], Generic[_Response, _Message, _Row]):
    """Rows, and how they came about. `proto` is the response itself."""

    _field: str
    _columns: Collection[str]
    _unprinted: tuple[str, ...] = ()

    def __init__(self, proto: _Response) -> None:
        self.proto = proto

    @staticmethod
    def _row(message: _Message) -> _Row:
        raise NotImplementedError

    @property
    def _messages(self) -> Sequence[_Message]:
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
        if isinstance(index, slice):
            return list(map(self._row, self._messages[index]))
        return self._row(self._messages[index])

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
    def variant(self) -> str:
        """The variant of an experiment that answered, or empty."""
        return self.proto.provenance.variant

    @property
    def unknown_items(self) -> list[str]:
        return list(self.proto.provenance.unknown_items)

    @property
    def warnings(self) -> list[str]:
        return list(self.proto.provenance.warnings)

    @property
    def fallback(self) -> bool:
        """Whether nothing personal could be found, so that trending items answer."""
        return self.proto.provenance.fallback

    @property
    def fallback_reason(self) -> str:
        return self.proto.provenance.fallback_reason

    def to_dicts(self) -> list[Record]:
        return [asdict(row) for row in self]  # type: ignore[call-overload]

    def to_pandas(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(self._table())

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self._table(), infer_schema_length=None)

    def _table(self) -> list[Record] | Record:
        return self.to_dicts() or {name: [] for name in self._columns}

    def _heading(self) -> str:
        return f"{type(self).__name__} of {len(self)}"

    def __repr__(self) -> str:
        rows = self.to_dicts()[:_PRINTED_ROWS]
        filled = (name for row in rows for name, value in row.items() if value not in (None, "", []))
        names = [name for name in dict.fromkeys(filled) if name not in self._unprinted]
        columns = [[_cell(name), *(_cell(row.get(name)) for row in rows)] for name in names]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        lines = [self._heading()]
        lines += ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
        lines += [f"and {len(self) - len(rows)} more"] if len(self) > len(rows) else []
        notes = {"fallback": self.fallback_reason, "unknown": self.unknown_items, "warnings": self.warnings}
        return "\n".join(lines + [f"{name}: {_cell(note)}" for name, note in notes.items() if note])


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)


class Slate(Answer[pb.RankResponse | pb.GenerateResponse | pb.PageSlate, pb.ScoredItem, Item]):
    """Recommended items, in the order to show them."""

    _field = "items"
    _columns = ("id", "score", "probability", "sources")
    _row = staticmethod(Item)  # type: ignore[assignment]

    @property
    def next_page_token(self) -> str:
        """Empty after the last page."""
        return getattr(self.proto, "next_page_token", "")

    @property
    def matches(self) -> int | None:
        """In a search, how many eligible items match the text."""
        return self.proto.matches if self.proto.HasField("matches") else None

    @property
    def row(self) -> int:
        """On a page, which of the request's rows it answers, from 0."""
        return getattr(self.proto, "row", 0)

    @property
    def by(self) -> str:
        """On a page, the attribute that its row is grouped by, if any."""
        return getattr(self.proto, "by", "")

    @property
    def value(self) -> str | float | bool | None:
        """The value of `by` that all its items have."""
        if isinstance(self.proto, pb.PageSlate) and (kind := self.proto.value.WhichOneof("kind")):
            return getattr(self.proto.value, kind)
        return None

    def _heading(self) -> str:
        return super()._heading() + (f" with {_cell(self.by)} {_cell(self.value)}" if self.by else "")

    def to_dicts(self) -> list[Record]:
        """Attributes stand beside the item's own fields, after "item_" where a name would clash."""
        own = self._columns
        return [
            {name: getattr(item, name) for name in own}
            | {f"item_{name}" if name in own else name: value for name, value in item.attributes.items()}
            for item in self
        ]


class Explanations(Answer[pb.ExplainResponse, pb.Explanation, Explanation]):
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
            message.probability if message.HasField("probability") else None,
        )


class Ratings(Answer[pb.PredictRatingsResponse, pb.PredictedRating, Rating]):
    _field = "ratings"
    _columns = Rating.__match_args__

    @staticmethod
    def _row(message: pb.PredictedRating) -> Rating:
        return Rating(message.id, message.rating)


class SimilarUsers(Answer[pb.FindSimilarUsersResponse, pb.SimilarUser, SimilarUser]):
    _field = "users"
    _columns = SimilarUser.__match_args__

    @staticmethod
    def _row(message: pb.SimilarUser) -> SimilarUser:
        return SimilarUser(message.id, message.similarity)


class Audience(Answer[pb.FindAudienceResponse, pb.ScoredUser, ScoredUser]):
    _field = "users"
    _columns = ScoredUser.__match_args__

    @staticmethod
    def _row(message: pb.ScoredUser) -> ScoredUser:
        return ScoredUser(message.id, message.score)
