"""The calls of the Data service. Lists of any length are sent in batches, each stored whole or not at all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from functools import partial
from typing import Any, Literal

from google.protobuf.message import Message

from shortlist import personal
from shortlist.errors import InvalidArgument, ShortlistError
from shortlist.results import Recorded
from shortlist.rows import Fields, LinkLike, attribute_row, batches, each, events_request, link, set_field
from shortlist.rpcs import RPCS
from shortlist.steps import Call, Steps, method
from shortlist.v1 import data_pb2 as pb
from shortlist.values import Id, as_id, to_dict

Side = Literal["item", "user"]
Attributes = dict[str, Any]

_SIDES = {"item": pb.SIDE_ITEM, "user": pb.SIDE_USER}


class Writing:
    @method
    def record(self, events: Iterable[Fields], *, timeout: float | None = None) -> Steps[Recorded]:
        """Store events: dicts of user, item and any of type, rating, value, price, time, group, event_id and
        recommendation_id. They count in the next call."""
        requests = batches(events, "events", partial(events_request, pb.RecordEventsRequest))
        responses = yield from _send("RecordEvents", "events", requests, timeout)
        return Recorded(sum(r.stored for r in responses), sum(r.skipped for r in responses))

    @method
    def record_stream(self, events: Iterable[Fields], *, timeout: float = 3600.0) -> Steps[Recorded]:
        """Store more events than fit in memory, on one stream. It is not retried."""
        failures: list[Exception] = []

        def requests() -> Iterator[pb.StreamEventsRequest]:
            # gRPC would log the exception and report only that the call was cancelled.
            try:
                yield from batches(events, "events", partial(events_request, pb.StreamEventsRequest))
            except Exception as error:
                failures.append(error)

        response = yield Call("StreamEvents", requests(), timeout)
        for failure in failures:
            failure.add_note(f"The first {response.stored + response.skipped:,} events are stored.")
            raise failure
        return Recorded(response.stored, response.skipped)

    @method
    def upsert_items(self, items: Iterable[Fields]) -> Steps[None]:
        """Add or replace items: dicts of "item", which is the id, and attributes."""
        yield from _send_rows("UpsertItems", "items", items, partial(attribute_row, "item"))

    @method
    def patch_items(self, items: Iterable[Fields]) -> Steps[None]:
        """Change only the attributes given. None removes one."""
        yield from _send_rows("PatchItems", "items", items, partial(attribute_row, "item"))

    @method
    def delete_items(self, ids: Iterable[Id]) -> Steps[None]:
        """Take items out of every answer."""
        yield from _send_rows("DeleteItems", "ids", ids, _id)

    @method
    def get_items(self, ids: Iterable[Id]) -> Steps[dict[str, Attributes]]:
        """The attributes of the stored items among `ids`, by id."""
        responses = yield from _send_rows("GetItems", "ids", ids, _id)
        return {row.id: to_dict(row.attributes) for response in responses for row in response.items}

    @method
    def upsert_users(self, users: Iterable[Fields]) -> Steps[None]:
        """Add or replace users: dicts of "user", which is the id, and attributes."""
        yield from _send_rows("UpsertUsers", "users", users, partial(attribute_row, "user"))

    @method
    def patch_users(self, users: Iterable[Fields]) -> Steps[None]:
        """Change only the attributes given. None removes one."""
        yield from _send_rows("PatchUsers", "users", users, partial(attribute_row, "user"))

    @method
    def delete_users(self, ids: Iterable[Id]) -> Steps[None]:
        """Delete users. To erase a person for good, use `forget`."""
        yield from _send_rows("DeleteUsers", "ids", ids, _id)

    @method
    def get_users(self, ids: Iterable[Id]) -> Steps[dict[str, Attributes]]:
        """The attributes of the stored users among `ids`, by id."""
        responses = yield from _send_rows("GetUsers", "ids", ids, _id)
        return {row.id: to_dict(row.attributes) for response in responses for row in response.users}

    @method
    def add_links(self, side: Side, links: Iterable[LinkLike]) -> Steps[None]:
        """Link users to users, or items to items: (source, target) or (source, target, weight)."""
        yield from _send_rows("AddLinks", "links", links, link, side=_side(side))

    @method
    def remove_links(self, side: Side, links: Iterable[LinkLike]) -> Steps[None]:
        """Remove links, given as (source, target)."""
        yield from _send_rows("RemoveLinks", "links", links, link, side=_side(side))

    @method
    def merge(self, guest: Id, user: Id) -> Steps[None]:
        """Move a guest's events to a user, as at login."""
        yield Call("MergeGuest", pb.MergeGuestRequest(guest=as_id(guest, "guest"), user=as_id(user, "user")))

    @method
    def forget(self, user: Id) -> Steps[None]:
        """Erase a user for good."""
        yield Call("ForgetUser", pb.ForgetUserRequest(user=as_id(user, "user")))

    @method
    def user_data(self, user: Id) -> Steps[dict[str, object]]:
        """All that the store holds on a user, as a dict that can be written as JSON."""
        pages: list[pb.GetUserDataResponse] = []
        while not pages or pages[-1].next_page_token:
            token = pages[-1].next_page_token if pages else ""
            pages.append(
                (yield Call("GetUserData", pb.GetUserDataRequest(user=as_id(user, "user"), page_token=token)))
            )
        return personal.user_data(pages)

    @method
    def delete_events(
        self,
        user: Id | None = None,
        *,
        all_users: bool = False,
        item: Id | None = None,
        type: str | None = None,
        group: Id | None = None,
        event_id: Id | None = None,
        since: float | str | date | None = None,
        until: float | str | date | None = None,
        dry_run: bool = False,
        timeout: float = 3600.0,
    ) -> Steps[int]:
        """Delete those of a user's events, or of everyone's, that meet every condition. Returns how many."""
        request = pb.DeleteEventsRequest(all_users=all_users, dry_run=dry_run)
        conditions = {"user": user, "item": item, "type": type, "group": group, "event_id": event_id}
        for name, value in (conditions | {"since": since, "until": until}).items():
            if value is not None:
                set_field(request, name, as_id(value, name) if name in conditions else value)
        return (yield Call("DeleteEvents", request, timeout)).deleted

    @method
    def imports(self) -> Steps[list[pb.Import]]:
        """The imports of events, oldest first, each with its id, source, time, stored and undone."""
        return list((yield Call("ListImports", pb.ListImportsRequest())).imports)

    @method
    def undo_import(self, id: int, *, timeout: float = 3600.0) -> Steps[int]:
        """Delete the events that an import stored, and return how many."""
        request = pb.UndoImportRequest()
        set_field(request, "id", id)
        return (yield Call("UndoImport", request, timeout)).deleted


def _id(value: object) -> str:
    return as_id(value, "an id")


def _side(side: str) -> int:
    if not isinstance(side, str) or side not in _SIDES:
        raise InvalidArgument("side must be 'item' or 'user'")
    return _SIDES[side]


def _send_rows(
    rpc: str, field: str, rows: Iterable[object], convert: Callable[[object], object], **others: int
) -> Steps[list[Any]]:
    def make(run: Sequence[object], first: int) -> Message:
        return RPCS[rpc].request(**{field: each(convert, run, first)}, **others)

    return _send(rpc, field, batches(rows, field, make))


def _send(
    rpc: str, field: str, requests: Iterable[Message], timeout: float | None = None
) -> Steps[list[Any]]:
    responses, done = [], 0
    # Every batch is made before the first is sent, so that a slip in a late row stores nothing.
    for request in list(requests):
        try:
            responses.append((yield Call(rpc, request, timeout)))
        except ShortlistError as error:
            if not done:
                raise
            raise type(error)(f"{error} (counting after the first {done:,} rows, which are done)") from None
        done += len(getattr(request, field))
    return responses
