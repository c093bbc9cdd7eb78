"""The two clients. Their methods are in recommending.py, writing.py and administering.py."""

from collections.abc import Sequence
from typing import Self

from shortlist.administering import Administering
from shortlist.channels import Tls
from shortlist.network import AsyncNetwork, BlockingNetwork
from shortlist.recommending import Recommending
from shortlist.rpcs import Transport
from shortlist.writing import Writing


class _Methods(Recommending, Writing, Administering):
    _network: type[BlockingNetwork | AsyncNetwork]
    _transport: Transport | AsyncNetwork

    def __init__(
        self,
        address: str | Sequence[str] = "127.0.0.1:50051",
        *,
        api_key: str | None = None,
        tls: Tls | bool | None = None,
        timeout: float | None = None,
        retries: int = 5,
        channels: int = 4,
    ) -> None:
        """Nothing is connected until the first call.

        address: "host:port", or a list of replicas to share the calls and stand in for each other.
        tls: by default, on only where an API key would leave this machine.
        timeout: seconds for a call with its retries. By default, 10 to recommend and 60 for the rest.
        retries: further tries when a server is unreachable or overloaded, where that is safe.
        channels: connections to each address. One reaches one worker, so use a few for each worker.
        """
        self._transport = self._network(address, api_key, tls, timeout, retries, channels)


class Client(_Methods):
    """A client whose calls block. Make one and share it among threads."""

    _network = BlockingNetwork
    _transport: Transport

    @classmethod
    def over(cls, transport: Transport) -> Self:
        """A client whose calls go through `transport` and not the network."""
        client = cls.__new__(cls)
        client._transport = transport
        return client

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Methods):
    """A client whose calls are awaited. Use it on one event loop."""

    _network = AsyncNetwork
    _transport: AsyncNetwork

    async def close(self) -> None:
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
