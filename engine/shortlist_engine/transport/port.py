"""Claims the port that a server's workers will share."""

import errno
import ipaddress
import socket

from shortlist_engine.errors import InvalidInput


class Port:
    """Workers share a port through SO_REUSEPORT, which would let a second server join them unnoticed."""

    def __init__(self, host: str, number: int) -> None:
        try:
            # IPv4 first, so that "localhost" is 127.0.0.1.
            family, *_, where = min(socket.getaddrinfo(host.strip("[]"), number, type=socket.SOCK_STREAM))
        except (OSError, UnicodeError):
            raise InvalidInput(
                f"cannot find the host {host!r}; give one of this machine's addresses"
            ) from None
        self._family, self.host, self.number = family, str(where[0]), number
        self._holder: socket.socket | None = None

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.number}" if ":" in self.host else f"{self.host}:{self.number}"

    def __enter__(self) -> "Port":
        try:
            # Listening without SO_REUSEPORT fails if anyone else is here.
            with socket.create_server((self.host, self.number), family=self._family) as probe:
                self.number = probe.getsockname()[1]
            # This one takes no connections. It fails the next server's probe even while no worker is up.
            self._holder = socket.socket(self._family)
            self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._holder.bind((self.host, self.number))
            self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise InvalidInput(
                    f"{self} is in use; stop the other server, or give another --port"
                ) from None
            raise InvalidInput(f"cannot listen on {self}: {error.strerror}") from None
        return self

    def __exit__(self, *_: object) -> None:
        if self._holder:
            self._holder.close()
