"""Two waves of five times a worker's capacity: the latency of accepted calls, memory, and recovery.

python -m benchmarks.overload DATA_DIRECTORY [--seconds 60]

Calls are sent on a schedule, whether or not earlier ones have been answered, and timed from when they were
due. They are written as bare HTTP/2 frames, since grpcio's client would cost more CPU than the server.
"""

import argparse
import itertools
import select
import socket
import struct
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.running import running
from shortlist.rpcs import RPCS
from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine.workspace import Workspace

TIMES_CAPACITY = 5
DATA, HEADERS, RESET, SETTINGS, PING, WINDOW = 0, 1, 3, 4, 6, 8
END_STREAM = ACK = 1
END_HEADERS = 4


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


class Caller:
    """One connection. A call was accepted if a message came back: a refusal has only headers."""

    def __init__(self, address: str, requests: Iterator[bytes]) -> None:
        host, port = address.split(":")
        self._socket = socket.create_connection((host, int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        wide_open = frame(WINDOW, 0, 0, struct.pack(">I", 2**31 - 2**16))
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0) + wide_open)
        headers = {":method": "POST", ":scheme": "http", ":path": RPCS["Rank"].path, ":authority": address}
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


def capacity(caller: Caller, seconds: float) -> float:
    """Calls a second with eight always in flight."""
    started, answered = time.perf_counter(), 0
    while time.perf_counter() < started + seconds or caller.waiting:
        while len(caller.waiting) < 8 and time.perf_counter() < started + seconds:
            caller.send(started)
        answered += sum(accepted for accepted, _ in caller.receive(1))
    return answered / (time.perf_counter() - started)


def wave(caller: Caller, rate: float, seconds: float) -> str:
    started, total, sent = time.perf_counter(), int(rate * seconds), 0
    ended: list[tuple[bool, float]] = []
    while sent < total or caller.waiting:
        while sent < total and (due := started + sent / rate) <= time.perf_counter():
            caller.send(due)
            sent += 1
        ended += caller.receive(started + sent / rate - time.perf_counter() if sent < total else 1)
    accepted, refused = ([took * 1000 for ok, took in ended if ok is wanted] for wanted in (True, False))
    p50, p99, refusal = *np.percentile(accepted, [50, 99]), np.percentile(refused or [0], 99)
    return f"{rate:9.0f}{len(accepted) / seconds:11.0f}{p50:8.1f}{p99:8.1f}{len(refused):9}{refusal:8.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    shelf = Workspace(options.directory).shelf
    users = itertools.islice(shelf.load(shelf.activated()[0]).data.user_ids, 20_000)
    requests = [pb.RankRequest(query=pb.Query(user=user)).SerializeToString() for user in users]
    with running(options.directory) as server:
        caller = Caller(server.address, itertools.cycle(requests))
        calm = options.seconds / 6
        most = capacity(caller, calm)
        print(f"Capacity: {most:.0f} calls/s in {server.resident_mb():.0f} MB. Target: p99 < 100 ms.")
        print("offered/s accepted/s  p50 ms  p99 ms  refused  p99 ms    MB")
        for share, seconds in [(TIMES_CAPACITY, options.seconds), (0.5, calm)] * 2:
            print(f"{wave(caller, share * most, seconds)}{server.resident_mb():6.0f}", flush=True)


if __name__ == "__main__":
    main()
