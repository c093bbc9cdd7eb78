"""An address to listen on, and the claim on one that a server's workers will share."""

import errno
import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from shortlist_engine.errors import InvalidInput


class Port:
    """A host and a port number. The number 0 becomes a free one at the first `listen` or `claimed`."""

    def __init__(self, host: str, number: int, option: str = "--port") -> None:
        """option: the flag that chooses another, for error messages."""
        try:
            # IPv4 first, so that "localhost" is 127.0.0.1.
            family, *_, where = min(socket.getaddrinfo(host.strip("[]"), number, type=socket.SOCK_STREAM))
        except (OSError, UnicodeError):
            raise InvalidInput(
                f"cannot find the host {host!r}; give one of this machine's addresses"
            ) from None
        self._family, self.host, self.number, self._option = family, str(where[0]), number, option
        self.shared = False

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.number}" if ":" in self.host else f"{self.host}:{self.number}"

    def listen(self) -> socket.socket:
        try:
            listener = socket.create_server(
                (self.host, self.number),
                family=self._family,
                reuse_port=self.shared,
                dualstack_ipv6=self.host == "::",
            )
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise InvalidInput(
                    f"{self} is in use; stop the other server, or give another {self._option}"
                ) from None
            raise InvalidInput(f"cannot listen on {self}: {error.strerror}") from None
        self.number = listener.getsockname()[1]
        return listener

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the port for workers. They share it by SO_REUSEPORT, as a second server otherwise could."""
        self.listen().close()  # without SO_REUSEPORT, this fails if anyone else is here
        # This one takes no connections. It fails the next server's claim even while no worker is up.
        with socket.socket(self._family) as holder:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind((self.host, self.number))
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
            self.shared = True
            yield
