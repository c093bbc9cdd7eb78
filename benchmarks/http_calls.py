"""Rank over gRPC and over HTTP, on one worker: calls a second, and the server's CPU time for each.

python -m benchmarks.http_calls DATA_DIRECTORY [--seconds 3] [--pipeline default]

All callers write bare frames to a socket, so that no client library is measured.
"""

import argparse
import itertools
import json
import re
import select
import socket
import statistics
import time
from collections.abc import Iterator

from benchmarks.load import Caller, capacity, user_ids
from benchmarks.running import copied, running
from shortlist.rpcs import RPCS

ROUNDS = 5


class HttpCaller:
    """A connection for each call in flight, with the interface of `Caller`."""

    def __init__(self, port: int, kind: str, requests: Iterator[bytes], rpc: str = "Rank") -> None:
        self._port, self._requests = port, requests
        self._head = f"POST {RPCS[rpc].path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: {kind}\r\n".encode()
        self._idle: list[socket.socket] = []
        self.waiting: dict[socket.socket, float] = {}

    def send(self, due: float) -> None:
        connection = self._idle.pop() if self._idle else socket.create_connection(("127.0.0.1", self._port))
        body = next(self._requests)
        connection.sendall(b"%scontent-length: %d\r\n\r\n%s" % (self._head, len(body), body))
        self.waiting[connection] = due

    def receive(self, timeout: float) -> Iterator[tuple[bool, float]]:
        for connection in select.select(self.waiting, [], [], max(timeout, 0))[0]:
            head, _, body = connection.recv(1 << 16).partition(b"\r\n\r\n")
            length = int(re.findall(rb"content-length: (\d+)", head)[0])
            if len(body) < length:
                connection.recv(length - len(body), socket.MSG_WAITALL)
            self._idle.append(connection)
            yield head.startswith(b"HTTP/1.1 200"), time.perf_counter() - self.waiting.pop(connection)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--pipeline", default="default")
    options = parser.parse_args()
    asked = [
        {"query": {"user": id}, "pipeline": {"name": options.pipeline}} for id in user_ids(options.directory)
    ]
    binary = [RPCS["Rank"].request(**request).SerializeToString() for request in asked]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with copied(options.directory) as directory, running(directory, f"--http-port={port}") as server:
        callers = {
            "gRPC": Caller(server.address, itertools.cycle(binary)),
            "HTTP, JSON": HttpCaller(
                port, "application/json", itertools.cycle(json.dumps(r).encode() for r in asked)
            ),
            "HTTP, binary": HttpCaller(port, "application/proto", itertools.cycle(binary)),
        }
        print(f"{f'median of {ROUNDS} rounds':20}{'in flight':>10}{'calls/s':>10}{'server µs':>11}")
        for in_flight in (1, 8):
            rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in callers}
            for _, (name, caller) in itertools.product(range(ROUNDS), callers.items()):
                before, started = server.cpu_seconds(), time.perf_counter()
                rate = capacity(caller, options.seconds, in_flight)
                calls = rate * (time.perf_counter() - started)
                rounds[name].append((rate, (server.cpu_seconds() - before) / calls * 1e6))
            for name, figures in rounds.items():
                rate, cost = map(statistics.median, zip(*figures, strict=True))
                print(f"{name:20}{in_flight:10}{rate:10.0f}{cost:11.0f}", flush=True)


if __name__ == "__main__":
    main()
