"""Every RPC, as the protos describe it, and the interface that carries one."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from shortlist.v1 import admin_pb2, data_pb2, recommender_pb2

# A trailer on each of the server's own errors. REFUSED: it did nothing, and is worth asking again.
OUTCOME, REFUSED, FAILED = "shortlist-outcome", "refused", "failed"

Request = Message | Iterator[Message]


class Rpc(NamedTuple):
    service: str
    name: str
    path: str
    request: type[Message]
    response: type[Message]
    streams: bool  # the request is an iterator of messages
    repeatable: bool  # sending it twice does no more than sending it once


def _rpc(method: MethodDescriptor) -> Rpc:
    service = method.containing_service
    return Rpc(
        service.name,
        method.name,
        f"/{service.full_name}/{method.name}",
        GetMessageClass(method.input_type),
        GetMessageClass(method.output_type),
        method.client_streaming,
        # The SDK gives every event an id.
        bool(method.GetOptions().idempotency_level) or method.name == "RecordEvents",
    )


SERVICES = [
    service
    for module in (recommender_pb2, data_pb2, admin_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
]
RPCS = {method.name: _rpc(method) for service in SERVICES for method in service.methods}


class Transport(Protocol):
    """Carries a request to an engine, over the network or not."""

    def send(self, rpc: Rpc, request: Request, timeout: float | None) -> Message:
        """Return the response, or raise one of the SDK's exceptions."""

    def close(self) -> None: ...
