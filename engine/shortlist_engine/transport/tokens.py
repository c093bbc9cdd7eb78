"""What a browser token may do. A call or field that is not listed here is refused or left out."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from hashlib import sha256
from typing import TYPE_CHECKING

from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct
from grpc import StatusCode

from shortlist.v1 import data_pb2
from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine.config.server import TokensConfig
from shortlist_engine.data.event_types import Action, event_type, recognised, squeezed
from shortlist_engine.errors import InvalidInput, quoted
from shortlist_engine.transport.handlers import Handler
from shortlist_engine.transport.status import Refusal

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine

CALLS = {"Rank", "Page", "RecordEvents"}
REQUEST_BYTES = 64 << 10
_MOST_ITEMS = 100  # in a slate
_MOST_EVENTS = 50
_REMEMBERED_USERS = 100_000

_MAY_SEND = {
    "RankRequest": {
        "query",
        "k",
        "eligibility",
        "pipeline",
        "return_attributes",
        "page_token",
        "placement",
        "text",
    },
    "PageRequest": {"query", "rows", "eligibility", "return_attributes", "placement"},
    "PageRow": {"pipeline", "k", "eligibility", "by", "rows", "history", "text", "placement"},
    "Query": {"user", "history", "context"},
    "Interaction": {"item", "type"},
    "Pipeline": {"name"},
    "Eligibility": {"filter", "exclude"},
    "RecordEventsRequest": {"events"},
    "Event": {"user", "item", "type", "event_id", "recommendation_id"},
}
# A score can give away a private attribute, such as the margin that a rule multiplies it by.
_MAY_SEE = {
    "RankResponse": {"items", "provenance", "next_page_token", "matches"},
    "PageResponse": {"slates"},
    "PageSlate": {"items", "provenance", "row", "by", "value", "matches"},
    "ScoredItem": {"id", "sources", "probability", "attributes"},
    "Provenance": {
        "snapshot_id",
        "recommendation_id",
        "unknown_items",
        "fallback",
        "fallback_reason",
        "variant",
    },
    "RecordEventsResponse": {"stored", "skipped"},
}


class TokenPolicy:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._paid_until: dict[str, float] = {}  # by user: when their whole allowance will be back

    @property
    def _config(self) -> TokensConfig:
        return self._engine.workspace.config.server.tokens

    def count_call(self, user: str) -> None:
        """Refuse a user who is over the rate limit. This is the generic cell rate algorithm."""
        config = self._config
        if self._paid_until.get(user, 0) - time.monotonic() > (config.burst - 1) / config.rate:
            raise Refusal(StatusCode.RESOURCE_EXHAUSTED, "this user has made too many calls; slow down")
        self._charge(user, 1)

    def answer(self, user: str, request: Message, handle: Handler) -> Message:
        """The handler's answer, with the request confined to the user and the answer to what is public."""
        public = self._config.public_attributes
        for message in _messages(request):
            for field, _ in message.ListFields():
                if field.name not in _MAY_SEND.get(message.DESCRIPTOR.name, ()):
                    raise _denied(f"set {message.DESCRIPTOR.name}.{field.name}")
        if isinstance(request, data_pb2.RecordEventsRequest):
            self._confine_events(user, request)
        elif isinstance(request, pb.RankRequest):
            self._confine_query(user, request)
            self._confine_slate(request)
        elif isinstance(request, pb.PageRequest):
            self._confine_query(user, request)
            self._confine_rows(user, request)
        try:
            response = handle(request)
        except InvalidInput as error:
            # The valid names that an error lists may be private.
            raise InvalidInput(str(error).partition("; valid:")[0]) from None
        for message in _messages(response):
            for field, _ in message.ListFields():
                if field.name not in _MAY_SEE.get(message.DESCRIPTOR.name, ()):
                    message.ClearField(field.name)
            if isinstance(message, pb.ScoredItem):
                for name in set(message.attributes.fields).difference(public):
                    del message.attributes[name]
        return response

    def _confine_query(self, user: str, request: pb.RankRequest | pb.PageRequest) -> None:
        request.query.user = _same_user(user, request.query.user)
        request.search_in.CopyFrom(pb.Names(values=self._config.public_attributes))
        self._check_public("read", {*request.return_attributes} - {"*"})
        # Plugins match the context against attributes, so it works as a filter does.
        self._check_public("set the context", request.query.context.fields)

    def _confine_rows(self, user: str, page: pb.PageRequest) -> None:
        self._check_public("filter on", set(_filtered_attributes(page.eligibility.filter)))
        self._check_public("make rows by", {row.by for row in page.rows if row.by})
        for row in page.rows:
            self._confine_slate(row)
        slates = sum(row.rows if row.by and row.rows > 0 else 1 for row in page.rows)
        self._charge(user, min(slates, self._config.burst) - 1)

    def _confine_slate(self, asked: pb.RankRequest | pb.PageRow) -> None:
        if asked.k > _MOST_ITEMS:
            raise _denied(f"ask for more than {_MOST_ITEMS} items at once")
        if asked.HasField("text") and not self._config.public_attributes:
            raise _denied("search while server.tokens.public_attributes is empty")
        pipelines, name = self._config.pipelines, asked.pipeline.name or "default"
        if pipelines is not None and name not in pipelines:
            raise _denied(f"use the pipeline {quoted(name)}, which is not in server.tokens.pipelines")
        self._check_public("filter on", set(_filtered_attributes(asked.eligibility.filter)))

    def _confine_events(self, user: str, request: data_pb2.RecordEventsRequest) -> None:
        if len(request.events) > _MOST_EVENTS:
            raise _denied(f"record more than {_MOST_EVENTS} events at once")
        self._charge(user, len(request.events) - 1)
        for event in request.events:
            event.user = _same_user(user, event.user)
            if not self._is_browsing(event.type):
                raise _denied(f"record the type {quoted(event.type)}, only views, clicks and carts")
            if self._engine.live.read("").model.catalogue.ids.find(event.item) < 0:
                raise _denied(f"record an event for {quoted(event.item)}, which is not in the catalogue")
            if (
                event.event_id
            ):  # or it could claim the id of someone's next order, which would then be skipped
                event.event_id = sha256(repr((user, event.event_id)).encode()).hexdigest()[:32]

    def _is_browsing(self, name: str) -> bool:
        synonyms = self._engine.workspace.config.events.types
        known = name and (recognised(name) or squeezed(name) in map(squeezed, synonyms))
        found = event_type(name, {}, synonyms)
        return bool(known) and (found.undoes or found.action) in (Action.IMPRESSION, Action.VIEW, Action.CART)

    def _check_public(self, verb: str, names: Collection[str]) -> None:
        for name in names:
            if name not in self._config.public_attributes:
                raise _denied(f"{verb} {quoted(name)}, which is not in server.tokens.public_attributes")

    def _charge(self, user: str, calls: int) -> None:
        now = time.monotonic()
        if len(self._paid_until) > _REMEMBERED_USERS:
            self._paid_until = {each: until for each, until in [*self._paid_until.items()] if until > now}
        self._paid_until[user] = max(self._paid_until.get(user, 0), now) + max(calls, 0) / self._config.rate


def _denied(what: str) -> Refusal:
    return Refusal(StatusCode.PERMISSION_DENIED, f"a browser token may not {what}")


def _same_user(own: str, given: str) -> str:
    if given not in ("", own):
        raise _denied("name another user")
    return own


def _messages(message: Message) -> Iterator[Message]:
    """The message and those of the API within it. The caller may clear fields before they are entered."""
    yield message
    for field, value in message.ListFields():
        if field.message_type and field.message_type.file.package != "google.protobuf":
            for inner in value if field.is_repeated else [value]:
                yield from _messages(inner)


def _filtered_attributes(condition: Struct) -> Iterator[str]:
    for name, value in condition.fields.items():
        if name in ("and", "or", "not"):
            for part in (value, *value.list_value.values):
                yield from _filtered_attributes(part.struct_value)
        else:
            yield name
