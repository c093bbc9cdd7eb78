"""The keyword arguments of the Recommender calls, and the requests that they make."""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, TypedDict, TypeVar

from shortlist.errors import InvalidArgument
from shortlist.v1 import recommender_pb2 as pb
from shortlist.values import Id, as_id, as_ids, as_many, fill


class QueryOptions(TypedDict, total=False):
    """Whom to recommend to, beside the user's id. None always means the default."""

    history: Iterable[Id | Mapping[str, Any]] | None
    """A session or a cart, oldest first: ids, or dicts of item, type, rating and value."""
    user_attributes: Mapping[str, Any] | None
    context: Mapping[str, Any] | None
    """The circumstances, for plugins to read."""


class GenerateOptions(QueryOptions, total=False):
    k: int | None
    filter: Mapping[str, Any] | None
    """Such as {"price": {"lt": 20}, "brand": ["x", "y"]}."""
    allow: Iterable[Id] | None
    exclude: Iterable[Id] | None
    allow_repeats: bool | None
    pipeline: str | None
    generators: Iterable[str] | None
    params: Mapping[str, Mapping[str, Any]] | None
    """By component, such as {"pagerank": {"weight": 0.5}}."""
    seed: int | None
    attributes: Iterable[str] | None
    """The item attributes to return; ["*"] for all."""


class RankOptions(GenerateOptions, total=False):
    rankers: Iterable[str] | None
    rules: Iterable[str] | None
    candidates: Iterable[Id] | None
    """Your own items to rank, in place of the generators'."""
    page_token: str | None


_Setter = Callable[[Any, Any, str], None]
_Request = TypeVar("_Request")


def _scalar(parent: str, field: str) -> _Setter:
    find = attrgetter(parent) if parent else lambda request: request
    return lambda request, value, _: setattr(find(request), field, value)


def _ids(path: str) -> _Setter:
    find = attrgetter(path)
    return lambda request, value, name: find(request).extend(as_ids(value, name))


def _names(path: str) -> _Setter:
    find = attrgetter(path)

    def put(request: Any, value: Any, name: str) -> None:
        names = find(request)
        names.SetInParent()  # an empty list is not an absent one
        names.values.extend(as_ids(value, name))

    return put


def _struct(path: str) -> _Setter:
    find = attrgetter(path)
    return lambda request, value, name: fill(find(request), value, name)


def _user(request: Any, value: Any, name: str) -> None:
    request.query.user = as_id(value, name)


def _history(request: Any, value: Any, name: str) -> None:
    add = request.query.history.add
    for entry in as_many(value, name):
        if not isinstance(entry, str) and isinstance(entry, Mapping):
            add(**{**entry, "item": as_id(entry.get("item"), "the item of each history entry")})
        else:
            add(item=as_id(entry, "each history entry"))


_SETTERS: dict[str, _Setter] = {
    "user": _user,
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
    "items": _ids("items"),
    "generator": _scalar("", "generator"),
}
_QUERY = {"user", *QueryOptions.__annotations__}
_VALID: dict[type, set[str]] = {
    pb.GenerateRequest: _QUERY | set(GenerateOptions.__annotations__),
    pb.RankRequest: _QUERY | set(RankOptions.__annotations__),
    pb.ExplainRequest: {"items"},
    pb.PredictRatingsRequest: _QUERY | {"items", "generator"},
    pb.FindSimilarUsersRequest: _QUERY | {"k", "generator"},
}


def build(request: _Request, **options: Any) -> _Request:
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
