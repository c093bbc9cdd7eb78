"""From a request message to the arrays that the pipeline takes. Every limit is checked here."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct

from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine import limits
from shortlist_engine.api import Query, Rows
from shortlist_engine.data import validation
from shortlist_engine.data.records import Event
from shortlist_engine.errors import InvalidInput, unknown
from shortlist_engine.kernels.arrays import NO_ROWS
from shortlist_engine.pipeline.eligibility import Limits
from shortlist_engine.pipeline.history import NOTHING_NEW, UserState, query_for
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan


@dataclass(slots=True)
class Reading:
    """Reads one request against one model, and keeps what the caller should hear of."""

    model: Model
    since: UserState
    warnings: list[str]
    unknown_items: list[str]

    def rows(self, what: str, ids: Sequence[str], most: int = limits.ID_LIST) -> Rows:
        """The rows of those ids that the catalogue holds, in the order given."""
        if not ids:
            return NO_ROWS
        limits.check(f"the length of {what}", len(ids), most)
        ids = list(ids)
        limits.check(f"the length of an id in {what}", max(map(len, ids)), limits.ID_LENGTH)
        rows = self.model.catalogue.ids.rows(ids)
        self.unknown_items += [ids[at] for at in np.flatnonzero(rows < 0).tolist()]
        return rows[rows >= 0]

    def query(self, message: pb.Query, stored_history: bool = True) -> Query:
        inline = []
        if message.history:
            if stored_history:
                self.rows("history", [event.item for event in message.history], limits.HISTORY)
            inline = [_event(number, event) for number, event in enumerate(message.history, 1)]
        user, since = (message.user, self.since) if stored_history else ("", NOTHING_NEW)
        query = query_for(self.model, user, since, inline)
        if message.HasField("attributes"):
            query.attributes = {**query.attributes, **plain("attributes", message.attributes)}
        if message.HasField("context"):
            query.context = plain("context", message.context)
        return query

    def query_and_limits(
        self, request: pb.RankRequest | pb.GenerateRequest, plan: Plan
    ) -> tuple[Query, Limits]:
        query = self.query(request.query)
        found = Limits(query.history, plan.allow_repeats, plan.filters)
        if request.HasField("eligibility"):
            given = request.eligibility
            found.exclude = self.rows("exclude", given.exclude)
            if given.HasField("allow"):
                found.allow = self.rows("allow", given.allow.values)
            if given.HasField("allow_repeats"):
                found.allow_repeats = given.allow_repeats
            if given.filter.fields:
                found.filters += (_filter_text(given.filter.SerializeToString(deterministic=True)),)
        if not plan.user_history and request.query.history:
            query = self.query(request.query, stored_history=False)
            found.exclude = np.concatenate([found.exclude, query.history.items])
        query.seed ^= request.pipeline.seed
        return query, found

    def attribute_names(self, names: Sequence[str]) -> list[str]:
        limits.check("the number of attributes to return", len(names), limits.ATTRIBUTES)
        attributes = self.model.catalogue.attributes
        for name in names:
            if name != "*" and name not in attributes:
                raise unknown("attribute to return:", name, attributes)
        return list(attributes if "*" in names else dict.fromkeys(names))


def checked_k(request: Any, default: int) -> int:
    if not request.HasField("k"):
        return default
    if not 1 <= request.k <= limits.K:
        raise InvalidInput(f"k is {request.k:,}; it must be from 1 to the limit of {limits.K:,}")
    return int(request.k)


def choices(message: pb.Pipeline) -> dict[str, Any]:
    """What a request sets over its pipeline, for `Planner.plan`."""
    roles = ("generators", "rankers", "rules")
    lists = {role: list(getattr(message, role).values) for role in roles if message.HasField(role)}  # type: ignore[arg-type]
    return {"params": plain("params", message.params), **lists}


def plain(what: str, struct: Struct) -> dict[str, Any]:
    limits.check(f"the number of names in {what}", len(struct.fields), limits.ATTRIBUTES)
    limits.check(f"the size of {what} in bytes", struct.ByteSize(), limits.STRUCT_BYTES)
    try:
        return MessageToDict(struct)
    except Exception:
        raise InvalidInput(f"a number in {what} is not finite") from None


@lru_cache(64)
def _filter_text(serialized: bytes) -> str:
    return json.dumps(plain("the filter", Struct.FromString(serialized)), sort_keys=True)


def _event(number: int, message: pb.Interaction) -> Event:
    largest, problem = validation.bound("rating")
    if not (abs(message.rating) <= largest and abs(message.value) <= largest):
        raise InvalidInput(f"history entry {number}: its rating or value is not finite, or {problem}")
    limits.check("the length of an event type", len(message.type), limits.ID_LENGTH)
    rating, value = (
        getattr(message, name) if message.HasField(name) else None for name in ("rating", "value")
    )
    return Event("", message.item, message.type, rating, value)
