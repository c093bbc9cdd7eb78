"""What answers each RPC. The server and the in-process client share these."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from google.protobuf.message import Message

from shortlist.rpcs import RPCS, Request
from shortlist_engine.transport.admin import Admin
from shortlist_engine.transport.data import Data
from shortlist_engine.transport.recommender import Recommender

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine

Handler = Callable[[Request], Message]


def handlers(engine: Engine, data: Data, admin: Admin) -> dict[str, Handler]:
    """By RPC: `BatchRank` is answered by the method `batch_rank` of its service."""
    services = {"Recommender": Recommender(engine), "Data": data, "Admin": admin}
    return {
        name: getattr(services[rpc.service], re.sub(r"\B[A-Z]", r"_\g<0>", name).lower())
        for name, rpc in RPCS.items()
    }
