"""A load generator. It writes bare HTTP/2 frames, since grpcio's client costs more than a server."""

import itertools
import select
import socket
import struct
import time
from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np

from shortlist.rpcs import RPCS
from shortlist_engine.api import Dataset
from shortlist_engine.workspace import Workspace

DATA, HEADERS, RESET, SETTINGS, PING, WINDOW = 0, 1, 3, 4, 6, 8
END_STREAM = ACK = 1
END_HEADERS = STREAM_WINDOW = 4


class Calling(Protocol):
    waiting: Mapping[object, float]

    def send(self, due: float) -> None: ...

    def receive(self, timeout: float) -> Iterator[tuple[bool, float]]: ...


def user_ids(directory: str) -> list[str]:
    """Some of the users that a data directory's active snapshot knows."""
    repository = Workspace(directory).snapshots
    return list(itertools.islice(repository.load(repository.activated()[0]).data.user_ids, 20_000))


def fresh_events(data: Dataset, count: int) -> tuple[list[str], list[dict[str, object]]]:
    """Some users at random, and for every other one from one to five events, just after the training's."""
    rng = np.random.default_rng(0)
    users = data.user_ids.take(rng.permutation(np.flatnonzero(np.diff(data.starts)))[:count])
    active = np.repeat(users[::2], rng.integers(1, 6, len(users[::2]))).tolist()
    items = data.catalogue.ids.take(rng.choice(data.events.items, len(active)))
    start = time.time() - len(active) if np.isnan(data.now) else data.now
    moments = enumerate(zip(active, items, strict=True))
    return users, [{"user": user, "item": item, "time": start + at} for at, (user, item) in moments]


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


class Caller:
    """One connection. A call was accepted if a message came back: a refusal has only headers."""

    def __init__(self, address: str, requests: Iterator[bytes], rpc: str = "Rank") -> None:
        host, port = address.split(":")
        self._socket = socket.create_connection((host, int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        wide_open = frame(WINDOW, 0, 0, struct.pack(">I", 2**31 - 2**16))
        settings = frame(SETTINGS, 0, 0, struct.pack(">HI", STREAM_WINDOW, 2**24))
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings + wide_open)
        headers = {":method": "POST", ":scheme": "http", ":path": RPCS[rpc].path, ":authority": address}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        self._headers = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items()).encode()
        self._requests, self._streams, self._unread = requests, itertools.count(1, 2), b""
        self._accepted: set[int] = set()
        self.waiting: dict[int, float] = {}

    def send(self, due: float) -> None:
        stream, request = next(self._streams), next(self._requests)
        self.waiting[stream] = due
        body = frame(DATA, END_STREAM, stream, struct.pack(">BI", 0, len(request)) + request)
        self._socket.sendall(frame(HEADERS, END_HEADERS, stream, self._headers) + body)

    def receive(self, timeout: float) -> Iterator[tuple[bool, float]]:
        """For each call that has ended: whether it was accepted, and how long it took."""
        if select.select([self._socket], [], [], max(timeout, 0))[0]:
            self._unread += self._socket.recv(1 << 20)
        data, start, now = self._unread, 0, time.perf_counter()
        while start + 9 <= len(data):
            head, flags, stream = struct.unpack_from(">IBI", data, start)
            kind, end = head & 255, start + 9 + (head >> 8)
            if end > len(data):
                break
            if kind in (SETTINGS, PING) and not flags & ACK:
                self._socket.sendall(frame(kind, ACK, 0, data[start + 9 : end] if kind == PING else b""))
            elif kind == DATA:
                self._accepted.add(stream)
            elif stream in self.waiting and (kind == RESET or (kind == HEADERS and flags & END_STREAM)):
                yield stream in self._accepted, now - self.waiting.pop(stream)
                self._accepted.discard(stream)
            start = end
        self._unread = data[start:]


def calls(caller: Calling, seconds: float, in_flight: int) -> list[float]:
    """The time that each accepted call took, with so many always in flight."""
    end, times = time.perf_counter() + seconds, []
    while time.perf_counter() < end or caller.waiting:
        while len(caller.waiting) < in_flight and (now := time.perf_counter()) < end:
            caller.send(now)
        times += [took for accepted, took in caller.receive(1 if caller.waiting else 0) if accepted]
    return times


def capacity(caller: Calling, seconds: float, in_flight: int = 8) -> float:
    """Calls a second."""
    started = time.perf_counter()
    return len(calls(caller, seconds, in_flight)) / (time.perf_counter() - started)


def wave(caller: Caller, rate: float, seconds: float) -> list[tuple[bool, float]]:
    """Calls on a schedule, answered or not: whether each was accepted, and its time from when it was due."""
    started, total, sent = time.perf_counter(), int(rate * seconds), 0
    ended: list[tuple[bool, float]] = []
    while sent < total or caller.waiting:
        while sent < total and (due := started + sent / rate) <= time.perf_counter():
            caller.send(due)
            sent += 1
        ended += caller.receive(started + sent / rate - time.perf_counter() if sent < total else 1)
    return ended
