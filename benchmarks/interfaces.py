"""The median time of each feature over gRPC, over HTTP, through the SDK, and as a command.

    python -m benchmarks.interfaces DATA_DIRECTORY...

gRPC and HTTP are sent the SDK's own requests, one at a time and as bare frames. A command is timed once, from
its start to its exit. It works on a copy of each directory.
"""

import itertools
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from google.protobuf.json_format import MessageToJson

from benchmarks.commands import shortlist
from benchmarks.components import copy_of
from benchmarks.http_calls import HttpCaller
from benchmarks.load import Caller, calls
from benchmarks.running import running
from benchmarks.serving_peer import data_of
from shortlist import Client
from shortlist_engine.api import Dataset

SECONDS, USERS = 0.2, 30


class Feature(NamedTuple):
    call: Callable[[str], object]  # through the SDK, for a user
    command: str = ""


def features(client: Client, data: Dataset, user: str, scratch: Path) -> dict[str, Feature]:
    row = int(data.catalogue.popularity.argmax())
    item, texts = data.catalogue.ids[row], data.catalogue.attributes.row(row).values()
    word = next((text.split()[-1] for text in texts if isinstance(text, str)), item)
    rows = [{"pipeline": "buy_again"}, {}, {"pipeline": "trending"}]

    def ranked(pipeline: str, *history: str) -> Feature:
        command = f"recommend {user} --pipeline {pipeline}" + "".join(f" --history {id}" for id in history)
        return Feature(lambda user: client.rank(user, pipeline=pipeline, history=history), command)

    return {
        **{name: ranked(name) for name in ("default", "home", "trending", "new_in", "buy_again")},
        **{name: ranked(name, item) for name in ("similar_items", "bought_together")},
        "a search": Feature(lambda user: client.rank(user, text=word), f"recommend {user} --text {word}"),
        "a page": Feature(lambda user: client.page(user, rows), f"page {user}"),
        "Explain": Feature(client.explain, f"explain {user} {item}"),
        "an audience": Feature(
            lambda _: client.audience(item, k=500), f"export audience {scratch}/to.csv --item {item} -k 500"
        ),
        "results": Feature(lambda _: client.results(), "results"),
        "status": Feature(lambda _: client.status(), "status"),
        "a user's data": Feature(client.user_data, f"user-data {user}"),
        "an event": Feature(lambda user: client.record([{"user": user, "item": item}])),
    }


def timed(call: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def measure(directory: Path) -> None:
    data = data_of(directory)
    users = data.user_ids.take(np.random.default_rng(0).permutation(data.n_users)[:USERS])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    print(f"{f'{directory.name}, {data.n_items:,} items':32}  gRPC ms  HTTP ms   SDK ms  command s")
    with (
        copy_of(directory) as copy,
        running(copy, f"--http-port={port}") as server,
        Client(server.address, timeout=120) as client,
    ):
        for name, (call, command) in features(client, data, users[0], copy).items():
            with patch.object(client._transport, "send", wraps=client._transport.send) as send:
                few = users if timed(call, users[0]) < SECONDS else users[:3]
                list(map(call, few))
            rpc, requests = send.call_args.args[0].name, [each.args[1] for each in send.call_args_list]
            binary = itertools.cycle([each.SerializeToString() for each in requests])
            text = itertools.cycle([MessageToJson(each).encode() for each in requests])
            callers = Caller(server.address, binary, rpc), HttpCaller(port, "application/json", text, rpc)
            times = [*(calls(each, SECONDS, 1) for each in callers), [timed(call, user) for user in few]]
            whole = f"{timed(shortlist, *command.split(), '--dir', copy):.1f}" if command else "-"
            print(f"{name:32}" + "".join(f"{np.median(each) * 1000:9.2f}" for each in times) + f"{whole:>11}")


if __name__ == "__main__":
    for each in sys.argv[1:]:
        measure(Path(each))
