"""The SDK's client on an engine in this process: the server's handlers, with no network."""

from __future__ import annotations

from typing import TYPE_CHECKING

from google.protobuf.message import Message

from shortlist import Client
from shortlist.errors import error_for
from shortlist.rpcs import Request, Rpc
from shortlist_engine.errors import ShortlistError
from shortlist_engine.transport.admin import Admin
from shortlist_engine.transport.data import Data
from shortlist_engine.transport.handlers import handlers
from shortlist_engine.transport.status import status_of

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine


def local_client(engine: Engine) -> Client:
    return Client.over(LocalTransport(engine))


class LocalTransport:
    """Calls have no deadline. A bug is raised as it is, with its traceback."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._admin = Admin(engine)
        self._handlers = handlers(engine, Data(engine), self._admin)

    def send(self, rpc: Rpc, request: Request, timeout: float | None) -> Message:
        try:
            if rpc.service == "Recommender":
                self._engine.refresh(warm=False)
            return self._handlers[rpc.name](request)
        except ShortlistError as error:
            raise error_for(*status_of(error)) from error.__cause__

    def close(self) -> None:
        self._admin.trainer.stop()
