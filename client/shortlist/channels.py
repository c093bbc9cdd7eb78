"""The connections to the servers, and the choice of one for each call."""

import ipaddress
import itertools
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import grpc

from shortlist.errors import InvalidArgument
from shortlist.rpcs import Rpc

_SHUNNED_SECONDS = 2.0
_OPTIONS = [
    # A connection reaches one worker, and channels would otherwise share a connection.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", -1),
    # A policy from DNS must not repeat writes. gRPC still resends a call that no server has seen.
    ("grpc.service_config_disable_resolution", 1),
    # A machine that vanishes closes no connection. This gives up on one that acknowledges nothing for 5 s.
    ("grpc.keepalive_time_ms", 600_000),
    ("grpc.keepalive_timeout_ms", 5000),
    # Find a restarted server soon. The "min backoff" is how long an attempt to connect may take.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.min_reconnect_backoff_ms", 3000),
]


@dataclass(frozen=True)
class Tls:
    """PEM files. With no authority, the usual public ones are trusted. Mutual TLS needs the other two."""

    authority: Path | str | None = None
    certificate: Path | str | None = None
    key: Path | str | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if (self.certificate is None) != (self.key is None):
            raise InvalidArgument("mutual TLS needs both a certificate and its key")
        files = (self.authority, self.key, self.certificate)
        return grpc.ssl_channel_credentials(*(Path(file).read_bytes() if file else None for file in files))


class Channel:
    """One connection, opened on first use: an asyncio one belongs to the loop that is running then."""

    def __init__(self, library: ModuleType, address: str, tls: Tls | bool | None, secret: bool) -> None:
        """library: `grpc` or `grpc.aio`. secret: whether the calls carry a key."""
        if not isinstance(address, str) or address.startswith(("http://", "https://")):
            raise InvalidArgument(f"an address is a string such as '127.0.0.1:50051', not {address!r}")
        local = _is_local(address)
        if tls is None:
            tls = secret and not local  # a key never crosses a network in the clear unless the caller says so
        self.address = address
        self.credentials = (Tls() if tls is True else tls).credentials() if tls else None
        # gRPC would send even these through the environment's proxy, which could then read the key.
        direct = local or (secret and not tls)
        self._options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not direct))]
        self._library = library
        self.opened: grpc.Channel | None = None
        self._stubs: dict[str, grpc.UnaryUnaryMultiCallable] = {}

    def stub(self, rpc: Rpc) -> grpc.UnaryUnaryMultiCallable:
        if rpc.name not in self._stubs:
            opened = self.opened = self.opened or (
                self._library.secure_channel(self.address, self.credentials, self._options)
                if self.credentials
                else self._library.insecure_channel(self.address, self._options)
            )
            make = opened.stream_unary if rpc.streams else opened.unary_unary
            codecs = rpc.request.SerializeToString, rpc.response.FromString
            self._stubs[rpc.name] = make(rpc.path, *codecs, _registered_method=True)
        return self._stubs[rpc.name]


class Pool:
    """Takes its channels in turn, and passes over an address that has just failed."""

    def __init__(
        self, library: ModuleType, addresses: Sequence[str], size: int, tls: Tls | bool | None, secret: bool
    ) -> None:
        if not addresses or size < 1:
            raise InvalidArgument("a client needs at least one address and one channel")
        self.channels = [Channel(library, address, tls, secret) for _ in range(size) for address in addresses]
        self._turns = itertools.cycle(self.channels)
        self._shunned_until = dict.fromkeys(addresses, 0.0)

    def take(self, rpc: Rpc, now: float) -> Channel:
        # A training's state is kept by the replica that runs it, so Admin calls stay with one address.
        turns = iter(self.channels) if rpc.service == "Admin" else self._turns
        for channel in itertools.islice(turns, len(self.channels)):
            if self._shunned_until[channel.address] <= now:
                return channel
        longest_ago = min(self._shunned_until, key=self._shunned_until.__getitem__)
        return next(channel for channel in self._turns if channel.address == longest_ago)

    def shun(self, address: str) -> bool:
        """Note a failure. Return whether another address has not failed of late."""
        now = time.monotonic()
        self._shunned_until[address] = now + _SHUNNED_SECONDS
        return min(self._shunned_until.values()) <= now


def _is_local(address: str) -> bool:
    """Whether an address, in any of the forms that gRPC takes, is this machine's."""
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    hosts = re.sub(r"^(dns|ipv4|ipv6):(///)?", "", address).split(",")
    return all(_is_local_host(re.sub(r"^\[(.*)\](:\d+)?$|^([^:]*):\d+$", r"\1\3", host)) for host in hosts)


def _is_local_host(host: str) -> bool:
    try:
        number = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"
    return number.is_loopback or number.is_unspecified
