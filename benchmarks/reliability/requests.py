"""Generated requests for every RPC, against a server with every built-in and numba's bounds checks on.

python -m benchmarks.reliability.requests [--count 100000] [--seed 0] [--kernels FOLDER]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import grpc

from benchmarks.commands import shortlist
from benchmarks.reliability.inventing import Inventor
from benchmarks.reliability.judging import AnswerChecker
from benchmarks.reliability.shop import stock
from benchmarks.running import running
from shortlist import Client
from shortlist.rpcs import RPCS, Rpc
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.store import open_store

_REFUSALS = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND, grpc.StatusCode.FAILED_PRECONDITION)
_HANG_SECONDS = 120
_BETWEEN_TRAININGS = 25_000
_AFTER_TRAINING = 400  # requests after the last one
# How often each RPC is drawn, where that is not 1. The rare ones start a process or load a snapshot.
_SHARES = {"Rank": 35, "Generate": 10, "Explain": 10, "BatchRank": 2, "PredictRatings": 4, "RecordEvents": 8}
_SHARES |= {"Page": 8, "FindAudience": 3, "DeleteEvents": 0.3}
_SHARES |= {"FindSimilarUsers": 4, "DeleteItems": 0.2, "DeleteUsers": 0.1, "MergeGuest": 0.3}
_SHARES |= dict.fromkeys(("ForgetUser", "ListPlugins", "ActivateSnapshot", "RollBackSnapshot"), 0.03)
_SHARES |= {"PruneSnapshots": 0.03, "StartTraining": 0}


def run(directory: Path, count: int, kernels: Path, seed: int = 0) -> tuple[Counter[str], list[str]]:
    """How many calls ended in each status, and the faults. `kernels` caches code with bounds checks."""
    inventor = Inventor(stock(directory, only=()), seed)
    everything = [name for name, plugin in PluginRegistry().plugins.items() if plugin.role != "rule"]
    names = inventor.random.choices(list(RPCS), [_SHARES.get(name, 1) for name in RPCS], k=count - len(RPCS))
    # A training of the request's choice comes last, since it may leave few components to call.
    names += sorted(RPCS, key=lambda name: name == "StartTraining")
    # The components are trained before the first request, now and then, and after all the writes.
    trainings = {*range(0, count - _AFTER_TRAINING, _BETWEEN_TRAININGS), count - _AFTER_TRAINING}
    checks = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(kernels)}
    statuses, faults = Counter[str](), []

    def note(fault: str) -> None:
        faults.append(fault)
        print(fault, flush=True)

    with (
        running(directory, **checks) as server,
        Client(server.address, timeout=900) as client,
        grpc.insecure_channel(server.address) as channel,
        open_store(directory) as store,
    ):
        judge = AnswerChecker(store)
        judge.note_items(inventor.items)
        for number, name in enumerate(names):
            if number in trainings:
                shortlist("train", f"--dir={directory}", f"--only={','.join(everything)}", **checks)
                inventor.snapshots.append(client.activate(client.snapshots()[0].id).id)
            rpc = RPCS[name]
            requests = [inventor.request(rpc.request) for _ in range(1 + rpc.streams)]
            try:
                response = _send(channel, rpc, requests)
                statuses["OK"] += 1
                if rpc.service == "Recommender":
                    judge.check(name, requests[0], response)
                if token := getattr(response, "next_page_token", ""):
                    inventor.tokens = [*inventor.tokens[-20:], token]
            except grpc.RpcError as error:
                statuses[error.code().name] += 1
                if error.code() not in _REFUSALS:
                    note(f"{number} {name}: {error.code().name} {error.details()}\n{requests}")
            except AssertionError as error:
                note(f"{number} {name}: {error}\n{requests}")
            if name.endswith(("Events", "Items", "Links")):
                judge.note_items(inventor.items)
    return statuses, faults


def _send(channel: grpc.Channel, rpc: Rpc, requests: list[Any]) -> Any:
    method = channel.stream_unary if rpc.streams else channel.unary_unary
    call = method(rpc.path, rpc.request.SerializeToString, rpc.response.FromString)
    return call(iter(requests) if rpc.streams else requests[0], timeout=_HANG_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kernels", type=Path, help="keeps the kernels with bounds checks between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        kernels = options.kernels or Path(folder, "kernels")
        statuses, faults = run(Path(folder, "data"), options.count, kernels, options.seed)
    print(f"{statuses.total():,} requests: {dict(statuses)}; {len(faults)} faults")
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
