"""The Data service: messages to the store's records, and back."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, TypeVar

from shortlist.v1 import data_pb2 as pb
from shortlist.values import fill, to_dict
from shortlist_engine import limits
from shortlist_engine.data.records import Attributes, shown
from shortlist_engine.errors import InvalidInput, ShortlistError
from shortlist_engine.store import Event, EventSelection, Link, Side, Store, UserData, Written

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine

_SIDES: dict[int, Side] = {pb.SIDE_ITEM: "item", pb.SIDE_USER: "user"}
_PAGE_BYTES = 2_000_000  # within the 4 MiB that gRPC clients take by default
_Row = TypeVar("_Row")


class Data:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.observer: Callable[[Sequence[Event], Written], None] | None = None
        self.erasure_seconds = 0.0  # how long other workers take to learn of an erasure

    @property
    def _store(self) -> Store:
        return self._engine.workspace.store

    def record_events(self, request: pb.RecordEventsRequest) -> pb.RecordEventsResponse:
        stored = self._record(request.events)
        return pb.RecordEventsResponse(stored=stored, skipped=len(request.events) - stored)

    def stream_events(self, requests: Iterable[pb.StreamEventsRequest]) -> pb.StreamEventsResponse:
        stored = received = 0
        try:
            for request in requests:
                stored += self._record(request.events)
                received += len(request.events)
        except ShortlistError as error:
            if not received:
                raise
            where = f"counting after the first {received:,} events, which are stored"
            raise type(error)(f"{error} ({where})") from error
        return pb.StreamEventsResponse(stored=stored, skipped=received - stored)

    def upsert_items(self, request: pb.UpsertItemsRequest) -> pb.UpsertItemsResponse:
        self._store.write_live("item", _rows(request.items), patch=False)
        return pb.UpsertItemsResponse()

    def patch_items(self, request: pb.PatchItemsRequest) -> pb.PatchItemsResponse:
        self._store.write_live("item", _rows(request.items), patch=True)
        return pb.PatchItemsResponse()

    def delete_items(self, request: pb.DeleteItemsRequest) -> pb.DeleteItemsResponse:
        self._store.delete("item", _batch(request.ids))
        return pb.DeleteItemsResponse()

    def get_items(self, request: pb.GetItemsRequest) -> pb.GetItemsResponse:
        return pb.GetItemsResponse(items=self._get("item", request.ids))

    def upsert_users(self, request: pb.UpsertUsersRequest) -> pb.UpsertUsersResponse:
        self._store.write_live("user", _rows(request.users), patch=False)
        return pb.UpsertUsersResponse()

    def patch_users(self, request: pb.PatchUsersRequest) -> pb.PatchUsersResponse:
        self._store.write_live("user", _rows(request.users), patch=True)
        return pb.PatchUsersResponse()

    def delete_users(self, request: pb.DeleteUsersRequest) -> pb.DeleteUsersResponse:
        self._store.delete("user", _batch(request.ids))
        self._follow_removals()
        return pb.DeleteUsersResponse()

    def get_users(self, request: pb.GetUsersRequest) -> pb.GetUsersResponse:
        return pb.GetUsersResponse(users=self._get("user", request.ids))

    def add_links(self, request: pb.AddLinksRequest) -> pb.AddLinksResponse:
        self._store.add_links(_side(request.side), _links(request.links))
        return pb.AddLinksResponse()

    def remove_links(self, request: pb.RemoveLinksRequest) -> pb.RemoveLinksResponse:
        self._store.remove_links(_side(request.side), _links(request.links))
        return pb.RemoveLinksResponse()

    def merge_guest(self, request: pb.MergeGuestRequest) -> pb.MergeGuestResponse:
        self._store.merge(request.guest, request.user)
        return pb.MergeGuestResponse()

    def forget_user(self, request: pb.ForgetUserRequest) -> pb.ForgetUserResponse:
        self._store.forget(request.user)
        self._follow_removals()
        time.sleep(self.erasure_seconds)
        return pb.ForgetUserResponse()

    def get_user_data(self, request: pb.GetUserDataRequest) -> pb.GetUserDataResponse:
        token = request.page_token or "0"
        if not (token.isascii() and token.isdigit() and len(token) < 19):
            raise InvalidInput("page_token is not one that GetUserData gave")
        held, start = self._store.user_data(request.user), int(token)
        rows = [*held.events, *held.slates]
        sizes = accumulate(len(str(row).encode()) for row in rows[start : start + limits.BATCH_ROWS])
        end = start + max(1, sum(size < _PAGE_BYTES for size in sizes))
        slates = held.slates[max(0, start - len(held.events)) : max(0, end - len(held.events))]
        response = user_data_message(held._replace(events=held.events[start:end], slates=slates))
        if start:
            response = pb.GetUserDataResponse(events=response.events, slates=response.slates)
        if end < len(rows):
            response.next_page_token = str(end)
        return response

    def delete_events(self, request: pb.DeleteEventsRequest) -> pb.DeleteEventsResponse:
        given = {field.name: value for field, value in request.ListFields() if field.name != "dry_run"}
        return pb.DeleteEventsResponse(
            deleted=self._store.delete_events(EventSelection(**given), request.dry_run)
        )

    def list_imports(self, request: pb.ListImportsRequest) -> pb.ListImportsResponse:
        return pb.ListImportsResponse(imports=[pb.Import(**each._asdict()) for each in self._store.imports()])

    def undo_import(self, request: pb.UndoImportRequest) -> pb.UndoImportResponse:
        return pb.UndoImportResponse(deleted=self._store.undo_import(request.id))

    def _follow_removals(self) -> None:
        """In an outage a worker answers from its snapshot, so it must know by then whom to leave out."""
        if self._engine.ready:
            self._engine.live.follow_removals()

    def _record(self, messages: Sequence[pb.Event]) -> int:
        events = [
            Event(
                m.user,
                m.item,
                m.type or None,
                m.rating if m.HasField("rating") else None,
                m.value if m.HasField("value") else None,
                m.time if m.HasField("time") else None,
                m.group or None,
                m.event_id or None,
                m.recommendation_id or None,
                m.price if m.HasField("price") else None,
            )
            for m in _batch(messages)
        ]
        written = self._store.record(events)
        if self.observer:
            self.observer(events, written)
        return written.stored

    def _get(self, side: Side, ids: Sequence[str]) -> list[pb.Row]:
        found = self._store.get(side, _batch(ids))
        kinds = self._store.kinds(side)
        rows = [pb.Row(id=id) for id in dict.fromkeys(ids) if id in found]
        for row in rows:
            attributes = {name: shown(kinds.get(name), value) for name, value in found[row.id].items()}
            fill(row.attributes, attributes, side)
        return rows


def user_data_message(held: UserData) -> pb.GetUserDataResponse:
    message = pb.GetUserDataResponse(
        events=[pb.Event(**event._asdict()) for event in held.events],
        links=[pb.Link(**link._asdict()) for link in held.links],
        guests=held.guests,
        merged_into=held.merged_into,
        forgotten=held.forgotten,
    )
    fill(message.attributes, held.attributes, "user")
    for structs, rows in ((message.slates, held.slates), (message.experiments, held.experiments)):
        for row in rows:
            fill(structs.add(), row, "user")
    return message


def _batch(rows: Sequence[_Row]) -> Sequence[_Row]:
    limits.check("the number of rows", len(rows), limits.BATCH_ROWS)
    return rows[:]  # a list is quicker to walk than protobuf's container


def _rows(messages: Sequence[pb.Row]) -> list[tuple[str, Attributes]]:
    return [(row.id, to_dict(row.attributes)) for row in _batch(messages)]


def _links(messages: Sequence[pb.Link]) -> list[Link]:
    return [Link(m.source, m.target, m.weight if m.HasField("weight") else 1.0) for m in _batch(messages)]


def _side(side: int) -> Side:
    if side not in _SIDES:
        raise InvalidInput("side must be SIDE_ITEM or SIDE_USER")
    return _SIDES[side]
