"""Whether a worker can answer, in the terms of gRPC's standard health service."""

import threading
from collections.abc import Callable, Iterator

from grpc_health.v1.health_pb2 import HealthCheckResponse as Status

from shortlist.rpcs import SERVICES

_NAMES = {"", *(service.full_name for service in SERVICES)}  # the empty name is the whole server
_WATCH_SECONDS = 1.0


class Health:
    def __init__(self) -> None:
        self.ready = self.stopping = False
        self._changed = threading.Condition()

    def set_ready(self, ready: bool) -> None:
        if ready != self.ready:
            with self._changed:
                self.ready = ready
                self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            self.stopping = True
            self._changed.notify_all()

    def status(self, service: str = "") -> Status:
        if service not in _NAMES:
            return Status(status=Status.SERVICE_UNKNOWN)
        # Data and Admin work with no model, since they are how the first one comes about.
        serving = not self.stopping and (self.ready or service.endswith(("Data", "Admin")))
        return Status(status=Status.SERVING if serving else Status.NOT_SERVING)

    def watch(self, service: str, caller_left: Callable[[], bool]) -> Iterator[Status]:
        """The status, and each change of it, until the server stops."""
        told, stopping = None, False
        while not (stopping or caller_left()):
            with self._changed:
                if self.status(service) == told and not self.stopping:
                    self._changed.wait(_WATCH_SECONDS)
                status, stopping = self.status(service), self.stopping
            if status != told:
                yield (told := status)
