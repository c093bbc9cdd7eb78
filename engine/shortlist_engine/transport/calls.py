"""One call to an RPC, as the server sees it over gRPC and HTTP alike."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

from google.protobuf.message import DecodeError, Message
from grpc import StatusCode

from shortlist.rpcs import Rpc
from shortlist_engine.errors import InvalidInput
from shortlist_engine.pipeline.cancellation import Cancelled
from shortlist_engine.transport.status import Refusal

REQUEST_BYTES = 32 << 20
BODY_SECONDS = 60  # for a request to arrive
SLOW_SENDER = "the request took too long to arrive"
_BRIEF_SECONDS = 0.02  # for a call this young, asking whether the caller has left costs more than it saves


class Call(ABC):
    """Each protocol says how to read the request and send the answer. Times are those of `time.monotonic`."""

    def __init__(self, rpc: Rpc, headers: Mapping[str, str], timeout: float) -> None:
        self.rpc = rpc
        self.headers = headers
        self.body = b""
        self.largest_body = REQUEST_BYTES
        self.token_user: str | None = None  # if a browser token, and not a key, allowed the call
        self.arrived = self.queued = self.started = self.progressed = time.monotonic()
        self.deadline = self.arrived + timeout

    def checkpoint(self) -> None:
        now = self.progressed = time.monotonic()
        if now >= self.deadline or (now - self.arrived > _BRIEF_SECONDS and self.caller_left()):
            raise Cancelled

    def too_large(self) -> Refusal:
        message = f"the request is over the limit of {self.largest_body:,} bytes"
        return Refusal(StatusCode.RESOURCE_EXHAUSTED, message)

    def request(self) -> Message | Iterator[Message]:
        return self.parse(self.body)

    def parse(self, body: bytes) -> Message:
        try:
            return self.rpc.request.FromString(body)
        except DecodeError:
            name = self.rpc.request.__name__
            raise InvalidInput(f"this is not a valid {name}, or is nested too deeply") from None

    def encode(self, response: Message) -> bytes:
        return response.SerializeToString()

    @abstractmethod
    def caller_left(self) -> bool: ...

    @abstractmethod
    def succeed(self, response: bytes) -> None:
        """Send the answer, from any thread and without waiting."""

    @abstractmethod
    def fail(self, code: StatusCode, message: str, retry: bool = False) -> None:
        """Likewise. retry: nothing was done, and the same call may soon succeed."""
