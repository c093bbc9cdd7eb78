"""What the server and the SDK add to a call, beside an empty RPC in bare grpcio.

python -m benchmarks.overhead [--calls 2000]

The engine's work is left out: Rank hands back one ready answer of ten items.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

import grpc

from shortlist import Client
from shortlist.v1 import recommender_pb2 as pb
from shortlist.v1 import recommender_pb2_grpc as stubs
from shortlist_engine.pipeline.request import Request
from shortlist_engine.pipeline.results import Provenance, Slate
from shortlist_engine.serving.engine import Engine
from shortlist_engine.transport import serve_in_thread
from shortlist_engine.workspace import Workspace

ROUNDS = 7
ANSWER = Slate([f"item{n}" for n in range(10)], [1.0] * 10, [["wmf"]] * 10, None, None, Provenance())


class Idle(Engine):
    def rank(self, request: Request, live: object = None) -> Slate:
        return ANSWER


class Empty(stubs.RecommenderServicer):
    def Rank(self, request: pb.RankRequest, context: object) -> pb.RankResponse:
        return pb.RankResponse()


def serve_both(pipe: Connection) -> None:
    """Sends the two addresses, and then its CPU time whenever it is asked."""
    bare = grpc.server(ThreadPoolExecutor(4))
    stubs.add_RecommenderServicer_to_server(Empty(), bare)
    port = bare.add_insecure_port("127.0.0.1:0")
    bare.start()
    with tempfile.TemporaryDirectory() as directory, serve_in_thread(Idle(Workspace(directory))) as address:
        pipe.send((f"127.0.0.1:{port}", address))
        while pipe.recv():
            pipe.send(time.process_time())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2000)
    calls = parser.parse_args().calls
    pipe, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve_both, args=(theirs,)).start()

    def clocks() -> tuple[float, ...]:
        pipe.send(True)
        return time.perf_counter(), pipe.recv(), time.process_time()

    def cost(call: Callable[[], object]) -> list[float]:
        before = clocks()
        for _ in range(calls):
            call()
        return [(end - start) / calls * 1e6 for start, end in zip(before, clocks(), strict=True)]

    bare_address, address = pipe.recv()
    bare, ours = (stubs.RecommenderStub(grpc.insecure_channel(each)) for each in (bare_address, address))
    client, request = Client(address), pb.RankRequest()
    ways = {
        "empty RPC, bare grpcio": lambda: bare.Rank(request, timeout=10),
        "Shortlist's server, bare stub": lambda: ours.Rank(request, timeout=10),
        "Shortlist's server, SDK": lambda: client.rank(user="42", k=10).ids,
    }
    rounds = [[cost(call) for call in ways.values()] for _ in range(ROUNDS)]
    pipe.send(False)
    print(f"{f'µs a call, median of {ROUNDS} rounds':34}{'latency':>12}{'server CPU':>12}{'client CPU':>12}")
    for name, costs in zip(ways, zip(*rounds, strict=True), strict=True):
        print(
            f"{name:34}" + "".join(f"{sorted(each)[ROUNDS // 2]:12.0f}" for each in zip(*costs, strict=True))
        )


if __name__ == "__main__":
    main()
