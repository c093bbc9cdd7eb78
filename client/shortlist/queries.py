"""The keyword arguments of the Recommender calls, and the requests that they make."""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import TypedDict, TypeVar

from google.protobuf.message import Message

from shortlist.errors import InvalidArgument
from shortlist.v1 import recommender_pb2 as pb
from shortlist.values import Id, as_id, as_ids, as_many, as_mapping, fill

History = Iterable[Id | Mapping[str, object]]


class QueryOptions(TypedDict, total=False):
    """Whom to recommend to, beside the user's id. None always means the default."""

    history: History | None
    """A session or a cart, oldest first: ids, or dicts of item, type, rating and value."""
    user_attributes: Mapping[str, object] | None
    context: Mapping[str, object] | None
    """The circumstances, for plugins to read."""
    session: Id | None
    """A guest's session id, by which experiments split those with no user id."""


class EligibilityOptions(TypedDict, total=False):
    filter: Mapping[str, object] | None
    """Such as {"price": {"lt": 20}, "brand": ["x", "y"]}."""
    allow: Iterable[Id] | None
    exclude: Iterable[Id] | None
    allow_repeats: bool | None


class PageOptions(QueryOptions, EligibilityOptions, total=False):
    attributes: Iterable[str] | None
    """The item attributes to return; ["*"] for all."""
    placement: str | None
    """Your name for where it is shown, for results."""
    search_in: Iterable[str] | None
    """The attributes in which a text may match."""


class _SlateOptions(EligibilityOptions, total=False):
    k: int | None
    text: str | None
    """Words to search for."""
    pipeline: str | None
    generators: Iterable[str] | None
    params: Mapping[str, Mapping[str, object]] | None
    """By component, such as {"pagerank": {"weight": 0.5}}."""
    seed: int | None


class GenerateOptions(PageOptions, _SlateOptions, total=False):
    pass


class RankOptions(GenerateOptions, total=False):
    rankers: Iterable[str] | None
    rules: Iterable[str] | None
    candidates: Iterable[Id] | None
    """Your own items to rank, in place of the generators'."""
    page_token: str | None


class Row(_SlateOptions, total=False):
    """One row of a page or, with `by`, several."""

    rankers: Iterable[str] | None
    rules: Iterable[str] | None
    history: History | None
    """In place of the page's, such as the item that this row is about."""
    placement: str | None
    by: str | None
    """An item attribute: a slate for each of the values that suit the user best."""
    rows: int | None
    """With `by`, how many slates."""


_Setter = Callable[[Message, object, str], None]  # takes the request, the value and the argument's name
_Request = TypeVar("_Request", bound=Message)
_query = attrgetter("query")


def _scalar(parent: str, field: str) -> _Setter:
    find = attrgetter(parent) if parent else lambda request: request
    return lambda request, value, _: setattr(find(request), field, value)


def _ids(path: str) -> _Setter:
    find = attrgetter(path)
    return lambda request, value, name: find(request).extend(as_ids(value, name))


def _names(path: str) -> _Setter:
    find = attrgetter(path)

    def put(request: Message, value: object, name: str) -> None:
        names = find(request)
        names.SetInParent()  # an empty list is not an absent one
        names.values.extend(as_ids(value, name))

    return put


def _struct(path: str) -> _Setter:
    find = attrgetter(path)
    return lambda request, value, name: fill(find(request), as_mapping(value, name), name)


def _query_id(request: Message, value: object, name: str) -> None:
    setattr(_query(request), name, as_id(value, name))


def _history(request: Message, value: object, name: str) -> None:
    add = (request if isinstance(request, pb.PageRow) else _query(request)).history.add
    for entry in as_many(value, name):
        if not isinstance(entry, str) and isinstance(entry, Mapping):
            add(**{**entry, "item": as_id(entry.get("item"), "the item of each history entry")})
        else:
            add(item=as_id(entry, "each history entry"))


_SETTERS: dict[str, _Setter] = {
    "user": _query_id,
    "session": _query_id,
    "placement": _scalar("", "placement"),
    "history": _history,
    "user_attributes": _struct("query.attributes"),
    "context": _struct("query.context"),
    "k": _scalar("", "k"),
    "filter": _struct("eligibility.filter"),
    "allow": _names("eligibility.allow"),
    "exclude": _ids("eligibility.exclude"),
    "allow_repeats": _scalar("eligibility", "allow_repeats"),
    "pipeline": _scalar("pipeline", "name"),
    "generators": _names("pipeline.generators"),
    "rankers": _names("pipeline.rankers"),
    "rules": _names("pipeline.rules"),
    "params": _struct("pipeline.params"),
    "seed": _scalar("pipeline", "seed"),
    "attributes": _ids("return_attributes"),
    "candidates": _names("candidates"),
    "page_token": _scalar("", "page_token"),
    "text": _scalar("", "text"),
    "search_in": _names("search_in"),
    "by": _scalar("", "by"),
    "rows": _scalar("", "rows"),
    "items": _ids("items"),
    "item": lambda request, value, name: setattr(request, name, as_id(value, name)),
    "generator": _scalar("", "generator"),
}
_QUERY = {"user", *QueryOptions.__annotations__}
_VALID: dict[type, set[str]] = {
    pb.GenerateRequest: _QUERY | set(GenerateOptions.__annotations__),
    pb.RankRequest: _QUERY | set(RankOptions.__annotations__),
    pb.PageRequest: _QUERY | set(PageOptions.__annotations__),
    pb.PageRow: set(Row.__annotations__),
    pb.FindAudienceRequest: {"item", "k"},
    pb.ExplainRequest: {"items"},
    pb.PredictRatingsRequest: _QUERY | {"items", "generator"},
    pb.FindSimilarUsersRequest: _QUERY | {"k", "generator"},
}


def build(request: _Request, **options: object) -> _Request:
    """Fill in `request`, and return it."""
    valid = _VALID[type(request)]
    for name, value in options.items():
        if name not in valid:
            raise InvalidArgument(f"unknown argument {name!r}; valid: {', '.join(sorted(valid))}")
        try:
            if value is not None:
                _SETTERS[name](request, value, name)
        except InvalidArgument:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgument(f"{name} cannot be {value!r:.80}: {error}") from None
    return request
